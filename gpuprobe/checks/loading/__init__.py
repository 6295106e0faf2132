"""The rules of loading, one module each, and the way from the loader's failures to their causes.

A healthy build comes through here too, so what only a problem needs is imported when there is one.
"""

from __future__ import annotations

from typing import Any

from gpuprobe.checks.loading.cases import Case, Diagnosis, Problem
from gpuprobe.checks.loading.load_order import fixed_order
from gpuprobe.checks.registry import Stage, functions
from gpuprobe.loader import records
from gpuprobe.loader.verdict import lacks_only_driver
from gpuprobe.model.build import Layout
from gpuprobe.model.host import AARCH64
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.resolution import Resolution


def diagnose(resolution: Resolution) -> list[Problem]:
    cases = [
        Case(entry, failure, failure.requester, resolution.importance(entry).level)
        for entry in resolution.entries
        if not fixed_order(resolution, entry) and not _dangles(resolution, entry.path)
        for failure in entry.load.failures
        if not lacks_only_driver(failure)
    ]
    used, unused = _by_use(cases)
    diagnosis = Diagnosis(resolution, used)
    python, host = resolution.build.interpreter, resolution.host
    reached = {
        Stage.ENVIRONMENT: bool(resolution.build.other_python or resolution.build.dangling),
        Stage.PAGES: bool(host.page_size) or host.machine in (AARCH64, None),
        Stage.FAILURES: bool(used),
        Stage.BUILD: True,
        Stage.STORE: resolution.build.layout is Layout.NIX,
        Stage.TAGS: resolution.build.layout is Layout.WHEEL
        or bool(python and python.free_threaded),
    }
    rules = (rule for stage in reached if reached[stage] for rule in functions(stage))
    problems: list[Problem] = [problem for rule in rules for problem in rule(diagnosis)]
    if unused or resolution.build.oddities:
        from gpuprobe.checks.loading.unused import unused_failures

        problems += unused_failures(resolution, unused)
    return problems


def _dangles(resolution: Resolution, path: str) -> bool:
    """Where whole packages are links to nothing, one finding speaks for all their files."""
    dangling = resolution.build.dangling
    packages = tuple(each.removesuffix("__init__.py") for each in dangling if each.endswith(".py"))
    return path.startswith(packages) and not resolution.fs.exists(path)


def _by_use(cases: list[Case[Any]]) -> tuple[list[Case[Any]], list[Case[Any]]]:
    """Those of files that are loaded, and those of other files that tell something new."""
    used = [case for case in cases if case.level is not Importance.UNUSED]
    told = {_identity(case) for case in used}
    for failure in (case.failure for case in used):
        if isinstance(failure, records.Missing):
            told.update(path for path, _ in failure.passed_over)
            told.update(f"{place.folder}/{failure.name}" for place in failure.searched)
    unused = [case for case in cases if case.level is Importance.UNUSED]
    strays = {case.entry for case in unused if _identity(case) in told}
    return used, [case for case in unused if case.entry not in strays]


def _identity(case: Case[records.Failure]) -> object:
    """The same for one failure, whichever entry point meets it."""
    failure = case.failure
    if isinstance(failure, records.Missing):
        return failure.name
    if isinstance(failure, records.Refused | records.WrongArchitecture):
        return failure.path
    return type(failure), case.requester.elf if case.requester else case.entry.path
