"""The findings that another stands for, kept in its `details` so that they are saved with it.

Where findings are merged or renamed, what accepted all of them accepts the one in their place.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from gpuprobe.model.finding import Finding, Rule, Severity

KEY = "replaces"
_LISTS = ("files", "libraries", "symbols")


def symbols_of(finding: Finding) -> list[str]:
    """Mangled."""
    symbols = finding.details.get("symbols", ())
    return [each if isinstance(each, str) else each["mangled"] for each in symbols]


def summary(finding: Finding) -> dict[str, Any]:
    """All that a baseline or `--ignore` knows a finding by, as JSON values."""
    lists = {**finding.details, "symbols": symbols_of(finding)}
    return {
        "rule": finding.rule.value,
        "severity": finding.severity.value,
        "file": finding.file,
        "subject": finding.subject,
        **{key: list(lists[key]) for key in (*_LISTS, KEY) if lists.get(key)},
    }


def all_accepted(finding: Finding, accepts: Callable[[Finding], bool]) -> bool:
    """Whether it replaces findings, all of which are accepted. Notes among them failed nothing."""
    parts = _replaced_by(finding)
    grave = [each for each in parts if each.severity is not Severity.NOTE]
    return bool(parts) and all(map(accepts, grave or parts))


def _replaced_by(finding: Finding) -> list[Finding]:
    """On its host and path, without their words. None where a saved file has them malformed."""
    with suppress(KeyError, TypeError, ValueError):
        return list(_read(finding))
    return []


def _read(finding: Finding) -> Iterator[Finding]:
    for each in finding.details.get(KEY, ()):
        details = {key: list(map(str, each[key])) for key in _LISTS if key in each}
        yield replace(
            finding,
            rule=Rule(each["rule"]),
            severity=Severity(each["severity"]),
            file=str(each["file"]),
            subject=str(each["subject"]),
            details={**details, KEY: each.get(KEY, ())},
        )
