"""JUnit XML: a suite for each path, with a case for each host, and a case for each import."""

from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from gpuprobe.model.finding import Finding
from gpuprobe.model.report import CheckedPath, Report, Verdict
from gpuprobe.report.causes import causes_of
from gpuprobe.report.escape import plain
from gpuprobe.report.summary import import_text
from gpuprobe.report.text import cause_text

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report) -> str:
    root = Element("testsuites", name="gpuprobe", time=f"{report.seconds:.3f}")
    root.extend(_suites(report))
    for element in (root, *root):
        for attribute, tag in _COUNTS.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    del root.attrib["skipped"]  # junit-10.xsd, which Jenkins validates by, has none on the root.
    indent(root)
    # ASCII, with character references, is right in whatever encoding the output has.
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, "us-ascii").decode()}\n'


def _suites(report: Report) -> Iterator[Element]:
    grouped: dict[tuple[str, str], list[Finding]] = {}
    for finding in report.findings:
        grouped.setdefault((finding.path, finding.host), []).append(finding)
    # A finding about the host or an import may belong to no path.
    paths = {path.path: path for path in report.paths}
    paths |= {path: CheckedPath(path) for path, _ in grouped if path not in paths}
    hosts = dict.fromkeys([*report.hosts, *(host for _, host in grouped)])
    for path in paths.values() or [CheckedPath("")]:
        suite = _suite(path.path or "gpuprobe")
        for host in hosts:
            case = _case(suite, f"on {host}")
            if path.error:
                SubElement(case, "error", message=plain(path.error), type="unchecked")
            else:
                findings = tuple(grouped.get((path.path, host), ()))
                _fill(case, replace(report, findings=findings, hosts=(host,), paths=(path,)))
        yield suite
    if report.imports:
        yield _imports(report)
    if report.passed:
        suite = _suite("passed")
        for what in report.passed:
            _case(suite, what)
        yield suite
    if report.not_checked:
        suite = _suite("not checked")
        for gap in report.not_checked:
            SubElement(_case(suite, gap.what), "skipped", message=plain(gap.why))
        yield suite


def _fill(case: Element, part: Report) -> None:
    causes = causes_of(part)
    failing = [each for each in causes if part.verdict_of(each.findings) is Verdict.FAIL]
    if failing:
        first = failing[0].first
        failure = SubElement(case, "failure", message=plain(first.message), type=first.rule)
        failure.text = "\n\n".join(cause_text(each, part) for each in failing)
    if others := causes[len(failing) :]:
        SubElement(case, "system-out").text = "\n\n".join(cause_text(e, part) for e in others)


def _imports(report: Report) -> Element:
    suite = _suite("imports")
    for done in report.imports:
        case = _case(suite, f"import {done.module}")
        case.set("time", f"{done.seconds or 0:.3f}")
        if done.verdict is Verdict.UNCHECKED:
            SubElement(case, "skipped", message=import_text(done))
        elif done.verdict is Verdict.FAIL and report.verdict is not Verdict.PASS:
            SubElement(case, "failure", message=import_text(done))
        else:
            SubElement(case, "system-out").text = import_text(done)
    return suite


def _suite(name: str) -> Element:
    return Element("testsuite", name=plain(name))


def _case(suite: Element, name: str) -> Element:
    return SubElement(suite, "testcase", classname=suite.attrib["name"], name=plain(name))
