"""Each format is given to a real reader of it."""

import json
import os
import re
from importlib import resources
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt
from sarif_pydantic import Sarif

from gpuprobe.model.finding import NotChecked
from gpuprobe.model.report import CheckedPath, ModuleImport, Verdict
from gpuprobe.report.formats import FORMATS, render
from tests.support.reports import SITE, finding, report

SCHEMA = json.loads(resources.files("gpuprobe.report").joinpath("report.schema.json").read_text())
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
FLEET = report(
    finding(host="old", details={"files": [f"{SITE}/pkg/libtop.so"]}),
    finding(host="older"),
    finding("static-tls", "warning", host="new", message="little TLS is left"),
    finding("driver-missing", "note", host="new", file="", subject="libcuda.so.1"),
    hosts=("old", "new", "older"),
    paths=(CheckedPath("env", (SITE,), 42, "CUDA 13.0"), CheckedPath("gone", error="no such file")),
    not_checked=(NotChecked("GPU architectures", "no GPU", hosts=("new",)),),
    imports=(ModuleImport("pkg", Verdict.PASS, 0.5, 1 << 20),),
)


def closed(schema):
    """The schema, refusing fields that it does not describe."""
    if not isinstance(schema, dict):
        return schema
    inner = {key: value if key == "details" else closed(value) for key, value in schema.items()}
    return {**inner, "additionalProperties": False} if "required" in schema else inner


def markup(text):
    """The kinds of element that a Markdown reader sees."""
    blocks = MARKDOWN.parse(text)
    inline = [child for block in blocks for child in block.children or ()]
    return [token.type for token in blocks + inline if token.type != "text"]


def test_json_is_as_its_schema_says():
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    document = json.loads(render(FLEET, "json"))

    jsonschema.validate(document, closed(SCHEMA))
    assert [(host["name"], host["verdict"]) for host in document["hosts"]] == [
        ("old", "fail"),
        ("new", "unchecked"),
        ("older", "fail"),
    ]
    assert [each["host"] for each in document["findings"]] == ["old", "older", "new", "new"]
    assert document["summary"]["errors"] == 1
    assert document["paths"][0]["summary"] == "CUDA 13.0"
    assert document["imports"] == [
        {"module": "pkg", "verdict": "pass", "seconds": 0.5, "peak_memory": 1 << 20}
    ]


def test_json_keeps_unicode_and_spells_out_other_bytes():
    text = render(report(finding(file=os.fsdecode("é😀".encode() + b"\xff.so"))), "json")

    assert text.isascii()
    assert json.loads(text)["findings"][0]["file"] == r"é😀\xff.so"


def test_sarif():
    (run,) = Sarif.model_validate_json(render(FLEET, "sarif")).runs

    assert [(each.rule_id, each.level.value) for each in run.results] == [
        ("missing-library", "error"),
        ("static-tls", "warning"),
        ("driver-missing", "note"),
    ]
    assert all(run.tool.driver.rules[each.rule_index].id == each.rule_id for each in run.results)
    assert run.results[0].message.text == (
        "libleaf.so was not found\npath: env\nhosts: old, older\nfix: install it"
    )
    assert not run.invocations[0].execution_successful


def test_sarif_names_files_from_the_checkout_and_knows_them_after_a_move(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def result(folder):
        paths = (CheckedPath("env", (folder,)),)
        text = render(report(finding(file=f"{folder}/lib a.so"), paths=paths), "sarif")
        (found,) = json.loads(text)["runs"][0]["results"]
        uri = found["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
        return uri, found["partialFingerprints"]

    inside, outside = result(f"{tmp_path}/out"), result("/opt")

    assert (inside[0], outside[0]) == ("out/lib%20a.so", "file:///opt/lib%20a.so")
    assert inside[1] == outside[1]


def _results(*findings):
    return json.loads(render(report(*findings), "sarif"))["runs"][0]["results"]


def test_sarif_gives_github_a_location_without_lines_and_a_hash_for_each_cause():
    results = _results(finding(file="", path=""), finding(subject="a"), finding(subject="b"))
    places = [each["locations"][0]["physicalLocation"] for each in results]

    assert all(place["artifactLocation"]["uri"] and "region" not in place for place in places)
    assert len({each["partialFingerprints"]["primaryLocationLineHash"] for each in results}) == 3


@pytest.mark.parametrize(
    ("file", "uri"),
    [
        (
            f"/nix/store/{'a' * 32}-python3.13-torch-2.9.1-lib/a.so",
            "nix/store/python3.13-torch-lib/a.so",
        ),
        (f"/nix/store/{'a' * 32}-tool/bin/tool", "nix/store/tool/bin/tool"),
        (
            "dist/pkg-1.2.dev3+g1-cp313-abi3-linux_x86_64.whl/a.so",
            "dist/pkg-cp313-abi3-linux_x86_64.whl/a.so",
        ),
        ("dist/pkg-1.2-7-py3-none-any.whl", "dist/pkg-py3-none-any.whl"),
        ("build-1.2/a.so", "build-1.2/a.so"),
    ],
)
def test_sarif_names_a_file_alike_in_every_build(file, uri):
    (result,) = _results(finding(file=file))

    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == uri
    assert result["properties"]["file"] == file


def test_junits_root_has_only_what_jenkins_allows():
    root = ElementTree.fromstring(render(FLEET, "junit"))

    assert set(root.attrib) == {"name", "time", "tests", "failures", "errors"}


def test_junit():
    xml = JUnitXml.fromstring(render(FLEET, "junit").encode())
    results = {(c.classname, c.name): [type(r) for r in c.result] for suite in xml for c in suite}

    assert results["env", "on old"] == [Failure]
    assert results["env", "on new"] == results["imports", "import pkg"] == []
    assert results["gone", "on new"] == [Error]
    assert (xml.tests, xml.failures, xml.errors, xml.skipped) == (8, 2, 3, 1)


@pytest.mark.parametrize("strict", [False, True])
def test_junit_fails_on_a_warning_only_under_strict(strict):
    text = render(report(finding(severity="warning"), strict=strict), "junit")

    assert JUnitXml.fromstring(text.encode()).failures == strict
    assert "libleaf.so was not found" in text


def test_annotations(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    odd = finding(file=f"{tmp_path}/a,b:c.so", message="100%0A sure")
    paths = (CheckedPath("env", (str(tmp_path),), 1),)

    assert render(report(odd, paths=paths), "github").splitlines() == [
        "::error file=a%2Cb%3Ac.so,title=missing-library%3A a%2Cb%3Ac.so"
        "::100%250A sure%0Afix: install it",
        "FAIL  1 error in 1 file, 0.3 s",
    ]


def test_markdown_has_both_tables_and_folds_notes_away():
    html = MARKDOWN.render(render(FLEET, "markdown"))

    assert html.count("<table>") == 2
    assert "<td><code>old, older</code></td>" in html
    assert html.index("error[missing") < html.index("<details>") < html.index("note[driver")


def test_markdown_fits_into_a_comment():
    findings = (finding(subject=f"lib{number}.so") for number in range(2000))

    text = render(report(*findings), "markdown")

    assert len(text) < 65_536
    assert f"{2000 - text.count('error[missing-library]'):,} more findings did not fit" in text


def everywhere(name):
    """A report with `name` in every place that a scanned or typed text can reach."""
    texts = dict.fromkeys(("file", "subject", "message", "fix", "host", "path"), name)
    return report(
        finding(**texts, evidence=(("needs", name), ("", name)), details={name: [name]}),
        hosts=(name, "second host"),
        paths=(CheckedPath(name, (), 1, name), CheckedPath(f"{name}.2", error=name)),
        not_checked=(NotChecked(name, name, (name,)),),
        imports=(ModuleImport(name, Verdict.FAIL),),
        passed=(name,),
    )


PIECES = [
    *"\n\r\t\0\x1b\x7f\x85\x9b\u2028\u202e\ufffe\udcff|`\\*_~&<>\"'#%-é x",
    *("```", "::error::", "##[error]", "[a](b)", "![a](b)", "<img src=x>", "]]>", "1. ", "<a@b.c>"),
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join))
def test_names_stay_text_in_every_format(name):
    tame = {format: render(everywhere("name"), format) for format in FORMATS}
    texts = {format: render(everywhere(name), format) for format in FORMATS}

    for format, text in texts.items():
        assert text.replace("\n", "").isprintable()
        assert "##[" not in text
        commands = [len(re.findall(r"(?m)^\s*::", each)) for each in (text, tame[format])]
        assert commands[0] == commands[1]
        assert text.count("\n") == tame[format].count("\n")
    assert markup(texts["markdown"]) == markup(tame["markdown"])
    assert JUnitXml.fromstring(texts["junit"].encode()).tests == 7
    assert len(Sarif.model_validate_json(texts["sarif"]).runs[0].results) == 1
    jsonschema.validate(json.loads(texts["json"]), SCHEMA)


def test_markdown_mentions_nobody():
    text = render(report(not_checked=(NotChecked("@team", "#12 at https://a.b"),)), "markdown")

    assert not re.search(r"@\w|#\d|://", re.sub("&#8203;", " ", text))
