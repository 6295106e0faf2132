"""SARIF 2.1.0, for code scanning."""

import hashlib
import os
import re
from typing import Any
from urllib.parse import quote

from gpuprobe import __version__
from gpuprobe.explanations.tables import explanations
from gpuprobe.model.explanation import Explanation
from gpuprobe.model.finding import Rule
from gpuprobe.model.report import Report, Verdict
from gpuprobe.policy.baseline import portable
from gpuprobe.report.causes import FindingGroup, causes_of, in_workspace
from gpuprobe.report.escape import plain
from gpuprobe.report.json import json_text
from gpuprobe.report.rules import rule_markdown, rule_text
from gpuprobe.report.summary import gap_text

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_NO_FILE = "host"
_STORE_PATH = re.compile(r"^.*/[0-9a-z]{32}-([^/]+?)(?:-[0-9][^/]*?(-[a-z]+)?)?(?=/|$)")
_WHEEL_VERSION = re.compile(r"-[0-9][^-/]*(?:-[0-9][^-/]*)?(?=(?:-[^-/]+){3}\.whl(?![^/]))")


def render(report: Report) -> str:
    causes = causes_of(report)
    rules = sorted({cause.first.rule for cause in causes})
    notices = [("error", path.error) for path in report.paths if path.error]
    notices += [("note", f"not checked: {gap_text(gap, report)}") for gap in report.not_checked]
    run = {
        "tool": {
            "driver": {
                "name": "gpuprobe",
                "version": __version__,
                "rules": [_descriptor(explanations()[rule]) for rule in rules],
            }
        },
        "invocations": [
            {
                "executionSuccessful": report.verdict is not Verdict.UNCHECKED,
                "exitCode": report.verdict.exit_code,
                "toolExecutionNotifications": [
                    {"level": level, "message": _message([text])} for level, text in notices
                ],
            }
        ],
        "results": [_result(cause, report, rules) for cause in causes],
    }
    return json_text({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _descriptor(rule: Explanation) -> dict[str, Any]:
    return {
        "id": rule.rule,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": rule.meaning},
        "help": {"text": _braced(rule_text(rule)), "markdown": _braced(rule_markdown(rule))},
    }


def _result(cause: FindingGroup, report: Report, rules: list[Rule]) -> dict[str, Any]:
    finding = cause.first
    file, fingerprint = finding.file or finding.path, _fingerprint(cause)
    # GitHub rejects the whole file for one result with no location. There is no region, since a
    # binary has no lines, and upload-sarif would hash all of it to find the first.
    place = {"artifactLocation": {"uri": _uri(file) if file else _NO_FILE}}
    return {
        "ruleId": finding.rule,
        "ruleIndex": rules.index(finding.rule),
        "level": finding.severity,
        "message": _message(cause.sentences(report)),
        "partialFingerprints": {
            "gpuprobeCause/v1": fingerprint,
            "primaryLocationLineHash": fingerprint,
        },
        "locations": [{"physicalLocation": place}],
        "properties": {
            "subject": finding.subject,
            "path": finding.path,
            "file": file,
            "hosts": cause.hosts,
        },
    }


def _fingerprint(cause: FindingGroup) -> str:
    """The same after a rebuild into another folder."""
    known = portable(cause.first, cause.folders)
    return hashlib.sha256(
        ascii((str(known.rule), known.subject, sorted(known.files))).encode()
    ).hexdigest()


def _uri(path: str) -> str:
    """Without what each build changes: to GitHub, a result at a new path is a new alert."""
    path = _WHEEL_VERSION.sub("", _STORE_PATH.sub(r"nix/store/\1\2", path))
    path = in_workspace(path) or path
    return ("file://" if path.startswith("/") else "") + quote(os.fsencode(path))


def _message(lines: list[str]) -> dict[str, str]:
    # In SARIF's plain text, `[text](target)` is a link.
    text = "\n".join(map(plain, lines))
    if "](" in text:
        text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": _braced(text)}


def _braced(text: str) -> str:
    """`{0}` would be a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")
