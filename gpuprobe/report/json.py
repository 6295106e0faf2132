"""A report as JSON. `report.schema.json` describes it."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from gpuprobe import __version__
from gpuprobe.model.finding import Finding, NotChecked, Severity
from gpuprobe.model.report import Report
from gpuprobe.report.escape import spelled
from gpuprobe.report.summary import (
    by_host,
    by_path,
    host_verdict,
    path_summary,
    path_verdict,
    tally,
)

SCHEMA = 1
# Python indents in Python, and some ten times slower than it writes one line in C.
_MOST_INDENTED = 200


def render(report: Report) -> str:
    return json_text(document(report), indent=len(report.findings) <= _MOST_INDENTED)


def document(report: Report) -> dict[str, Any]:
    counts = tally(report.findings)
    of_host, of_path = by_host(report), by_path(report)
    return {
        "schema": SCHEMA,
        "gpuprobe": __version__,
        "verdict": report.verdict,
        "findings": [finding_document(each) for each in report.findings],
        "hosts": [
            {"name": host, "verdict": host_verdict(report, of_host[host])} for host in report.hosts
        ],
        "not_checked": [_gap(each, report) for each in report.not_checked],
        "paths": [
            {
                "path": path.path,
                "verdict": path_verdict(report, path, of_path[path.path]),
                "files": path.files,
                "summary": path_summary(path),
                "error": path.error,
            }
            for path in report.paths
        ],
        "imports": list(map(asdict, report.imports)),
        "passed": list(report.passed),
        "summary": {
            **{f"{severity}s": counts[severity] for severity in Severity},
            "ignored": report.ignored,
            "baselined": report.baselined,
            "strict": report.strict,
        },
    }


def finding_document(finding: Finding) -> dict[str, Any]:
    return {
        "rule": finding.rule,
        "severity": finding.severity,
        "host": finding.host,
        "path": finding.path,
        "file": finding.file,
        "subject": finding.subject,
        "message": finding.message,
        "fix": finding.fix,
        "actions": list(finding.actions),
        "details": dict(finding.details),
    }


def _gap(gap: NotChecked, report: Report) -> dict[str, Any]:
    on_some = 0 < len(gap.hosts) < len(report.hosts)
    return {"what": gap.what, "why": gap.why, **({"hosts": list(gap.hosts)} if on_some else {})}


def enveloped(key: str, records: Any) -> dict[str, Any]:
    """The document for one record, or for a sequence of them."""
    value = list(map(asdict, records)) if isinstance(records, Sequence) else asdict(records)
    return {"schema": SCHEMA, key: value}


def json_text(value: object, indent: bool = True) -> str:
    """ASCII JSON that strict parsers accept: a byte that is not UTF-8 becomes the text `\\xff`."""
    text = json.dumps(value, indent=2 if indent else None, ensure_ascii=False)
    if not text.isascii() or "\x7f" in text:
        text = re.sub(r"[^\x00-\x7e]", _escaped, text)
    # In a CI log, these would start a command.
    return text.replace("##[", r"##\u005b").replace("##vso[", r"##vso\u005b") + "\n"


def _escaped(match: re.Match[str]) -> str:
    char = match[0]
    return json.dumps(spelled(char) if "\ud800" <= char <= "\udfff" else char)[1:-1]
