"""Verdicts and counts: of a whole report, and of each of its paths and hosts."""

from collections import Counter
from collections.abc import Iterable

from gpuprobe.model.finding import Finding, NotChecked, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.report import CheckedPath, ModuleImport, Report, Verdict


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def cause_key(finding: Finding) -> tuple[str, ...]:
    """Equal for the findings that one cause gives on several hosts."""
    return finding.path, finding.rule, finding.severity, finding.file, finding.subject


def tally(findings: Iterable[Finding]) -> Counter[Severity]:
    """Causes by severity: one that affects many hosts counts once."""
    return Counter({cause_key(each): each.severity for each in findings}.values())


def tally_text(findings: Iterable[Finding]) -> str:
    counts = tally(findings)
    return ", ".join(
        counted(counts[severity], severity) for severity in Severity if counts[severity]
    )


def by_host(report: Report) -> dict[str, list[Finding]]:
    grouped: dict[str, list[Finding]] = {host: [] for host in report.hosts}
    for finding in report.findings:
        grouped.setdefault(finding.host, []).append(finding)
    return grouped


def by_path(report: Report) -> dict[str, list[Finding]]:
    grouped: dict[str, list[Finding]] = {path.path: [] for path in report.paths}
    for finding in report.findings:
        grouped.setdefault(finding.path, []).append(finding)
    return grouped


def host_verdict(report: Report, findings: Iterable[Finding]) -> Verdict:
    """A host has not passed while a path is unchecked."""
    verdict = report.verdict_of(findings)
    incomplete = verdict is Verdict.PASS and any(path.error for path in report.paths)
    return Verdict.UNCHECKED if incomplete else verdict


def path_verdict(report: Report, path: CheckedPath, findings: Iterable[Finding]) -> Verdict:
    return Verdict.UNCHECKED if path.error else report.verdict_of(findings)


def path_summary(path: CheckedPath) -> str:
    return path.summary or ("" if path.files or path.error else "no native code")


def import_text(done: ModuleImport) -> str:
    words = {Verdict.PASS: "ok", Verdict.FAIL: "failed", Verdict.UNCHECKED: "not run"}
    parts = [words[done.verdict]]
    if done.seconds is not None:
        parts.append(f"{done.seconds:.2f} s")
    if done.peak_memory is not None:
        parts.append(f"peak memory {done.peak_memory / 2**20:,.0f} MiB")
    return ", ".join(parts)


def gap_text(gap: NotChecked, report: Report) -> str:
    hosts = gap.hosts
    where = f" on {some(hosts)}" if 0 < len(hosts) < len(report.hosts) else ""
    return f"{gap.what}{where} ({gap.why})"


def summary_text(report: Report, count_gaps: bool = False) -> str:
    """What follows the verdict: "1 error in 42 files, 0.3 s"."""
    text = tally_text(report.findings)
    if not report.errors:
        text = f"no errors, {text}" if text else "no errors"
    files = sum(path.files for path in report.paths)
    unchecked = sum(1 for path in report.paths if path.error)
    if files:
        text += f" in {counted(files, 'file')}"
    elif len(report.paths) > unchecked and not (report.findings or report.not_checked):
        text += ": it loads no native code"
    parts = [text]
    if unchecked:
        parts.insert(0, f"{unchecked} of {counted(len(report.paths), 'path')} could not be checked")
    if len(report.hosts) > 1:
        failing = sum(report.verdict_of(each) is Verdict.FAIL for each in by_host(report).values())
        hosts = counted(len(report.hosts), "host")
        parts.append(f"fails on {failing:,} of {hosts}" if failing else f"on {hosts}")
    if report.strict and report.warnings and not report.errors:
        parts.append("warnings fail under --strict")
    if report.ignored:
        parts.append(f"{report.ignored:,} ignored")
    if report.baselined:
        parts.append(f"{report.baselined:,} in the baseline")
    if count_gaps and report.not_checked:
        parts.append(f"{counted(len(report.not_checked), 'thing')} not checked")
    return ", ".join([*parts, f"{report.seconds:.1f} s"])
