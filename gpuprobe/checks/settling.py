"""Settles warnings of doubt by what real imports did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fs.local import LOCAL
from gpuprobe.import_run.records import ImportAttempt
from gpuprobe.model.finding import Finding
from gpuprobe.model.report import Report


def undecided_modules(finding: Finding) -> Sequence[str]:
    """A real import says nothing of another host."""
    return finding.details.get("undecided", ()) if finding.host == "local" else ()


def settle(
    static: Report, diagnostics: Sequence[Diagnostic], attempts: Sequence[ImportAttempt]
) -> Report:
    """A file that was loaded after all loses its warning. One that the imports work without keeps
    it, as any optional file does. An import that failed is left to `judge_imports`."""
    findings, passed = [], list(static.passed)
    for finding in static.findings:
        modules = undecided_modules(finding)
        made = [each for each in attempts if each.module in modules]
        statement = f"import {', '.join(modules)}"
        if made and len(made) == len(modules):
            if _was_loaded(finding, made):
                passed.append(f"{statement} loads what was in doubt: {finding.subject}")
                continue
            if not any(each.failure for each in made):
                finding = without_doubt(finding, diagnostics)
                really = ("really", f"{statement} works without it")
                evidence = finding.evidence or (("cause", finding.message),)
                finding = replace(finding, evidence=(*evidence, really))
        findings.append(finding)
    return replace(static, findings=tuple(findings), passed=tuple(dict.fromkeys(passed)))


def without_doubt(finding: Finding, diagnostics: Sequence[Diagnostic]) -> Finding:
    if not undecided_modules(finding):
        return finding
    cause = finding.rule, finding.file, finding.subject
    own = next(e for e in diagnostics if e.undecided and (e.rule, e.file, e.subject) == cause)
    plain = own.undoubted or own
    plain = plain._replace(severity=finding.severity, undecided=(), replaces=own.replaces)
    return replace(plain.finding(), host=finding.host, path=finding.path)


def _was_loaded(finding: Finding, attempts: Sequence[ImportAttempt]) -> bool:
    """Its file, or else all that need it: they may have been given another copy."""
    mapped = {path for each in attempts for path in each.mapped}
    file = LOCAL.real(finding.file)
    users = set(map(LOCAL.real, finding.details.get("files", ()))) - {file}
    return file in mapped or (bool(users) and users <= mapped)
