"""Joins real imports with the static check, so that each failure is told once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.import_failed import account_of, judge_import
from gpuprobe.checks.loading.import_symptoms import explains, missing_libraries
from gpuprobe.checks.registry import RULES
from gpuprobe.checks.settling import settle, without_doubt
from gpuprobe.gpu.nvidia.driver_names import is_driver_library
from gpuprobe.import_run.records import Fault, ImportAttempt, Signalled
from gpuprobe.model import replaced
from gpuprobe.model.crash import CrashSite
from gpuprobe.model.finding import Finding, NotChecked, Severity
from gpuprobe.model.report import ModuleImport, Report, Verdict, in_order

_LOCAL = "local"
_BETWEEN_PACKAGES = {spec.rule for spec in RULES if spec.family == "packages"}


def judge_imports(
    static: Report,
    diagnostics: Sequence[Diagnostic],
    attempts: Sequence[ImportAttempt],
    sites: Mapping[Fault, CrashSite],
    *,
    excuse_driver: bool,
    ignored: Callable[[Finding], bool],
) -> Report:
    """`diagnostics` are those of `static`. `excuse_driver`: this machine has no driver,
    and none was demanded.

    An ignored finding explains nothing: to ignore a prediction must not hide a real failure.
    """
    static = settle(static, diagnostics, attempts)
    findings, gaps, imports = list(static.findings), list(static.not_checked), []
    confirmations: dict[int, list[object]] = defaultdict(list)
    for attempt in attempts:
        verdict = Verdict.FAIL if attempt.failure else Verdict.PASS
        fault = attempt.failure.fault if isinstance(attempt.failure, Signalled) else None
        site = sites[fault] if fault else None
        absent = missing_libraries(attempt)
        if excuse_driver and absent and all(map(is_driver_library, absent)):
            verdict = Verdict.UNCHECKED
            why = f"it needs {absent[0]}, and this machine has no driver; try --driver-stubs"
            gaps.append(NotChecked(f"the real import of {attempt.module}", why))
        elif causes := _causes(findings, diagnostics, attempt, ignored):
            for index in causes:
                finding = without_doubt(findings[index], diagnostics)
                if finding.rule in _BETWEEN_PACKAGES:
                    finding = _in_place_of(
                        finding, judge_import(attempt, attempt.module or "", site)
                    )
                findings[index] = _confirmed(finding, attempt, site, confirmations[index])
        elif attempt.failure:
            worked = ", ".join(each.module or "" for each in attempts if not each.failure)
            finding = judge_import(attempt, attempt.module or worked, site).finding()
            findings.append(replace(finding, path=static.paths[0].path if static.paths else ""))
        if attempt.module:
            cost = () if verdict is Verdict.UNCHECKED else (attempt.seconds, attempt.peak_memory)
            imports.append(ModuleImport(attempt.module, verdict, *cost))
    hosts = static.hosts
    if _LOCAL not in hosts and any(each.host == _LOCAL for each in findings):
        hosts = (*hosts, _LOCAL)
    return replace(
        static,
        findings=in_order(findings),
        not_checked=tuple(gaps),
        hosts=hosts,
        imports=tuple(imports),
    )


def _causes(
    findings: Sequence[Finding],
    diagnostics: Sequence[Diagnostic],
    attempt: ImportAttempt,
    ignored: Callable[[Finding], bool],
) -> list[int]:
    """The errors that explain it; failing those, one lesser finding about this machine."""
    if attempt.failure is None:
        return []
    typed: dict[tuple[str, str, str], list[Diagnostic]] = defaultdict(list)
    for each in diagnostics:
        typed[each.rule, each.file, each.subject].append(each)

    def explained_by(finding: Finding) -> bool:
        """Its own severity counts, which differs by host and which an earlier import may raise."""
        alike = typed[finding.rule, finding.file, finding.subject]
        return any(explains(each._replace(severity=finding.severity), attempt) for each in alike)

    causes = [at for at, each in enumerate(findings) if explained_by(each) and not ignored(each)]
    errors = [index for index in causes if findings[index].severity is Severity.ERROR]
    return errors or [index for index in causes if findings[index].host == _LOCAL][:1]


def _in_place_of(finding: Finding, failure: Diagnostic) -> Finding:
    """Stored baselines and ignores may know this cause as `import-failed`."""
    parts = [*finding.details.get(replaced.KEY, ()), replaced.summary(failure.finding())]
    return replace(finding, details={**finding.details, replaced.KEY: parts})


def _confirmed(
    finding: Finding, attempt: ImportAttempt, site: CrashSite | None, imports: list[object]
) -> Finding:
    """What the static check thought optional or only likely has now happened: it is an error.
    `imports` gathers the details of each import that has confirmed it."""
    account = account_of(attempt, site)
    imports.append({"module": attempt.module, **account.details, "output": attempt.output})
    ending = account.ending.partition("\n")[0]
    told = f"import {attempt.module} {ending}" if attempt.module else f"at exit, Python {ending}"
    details = {**finding.details, "imports": list(imports)}
    if finding.severity is not Severity.ERROR and replaced.KEY in details:
        graver = {"severity": Severity.ERROR.value}
        details[replaced.KEY] = [each | graver for each in details[replaced.KEY]]
    return replace(
        finding,
        severity=Severity.ERROR,
        details=details,
        evidence=(*(finding.evidence or (("cause", finding.message),)), ("really", told)),
    )
