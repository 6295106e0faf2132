"""Failures of files that nothing loads: plugins, test programs and strays."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpuprobe.checks.causes.cases import Case, grouped
from gpuprobe.loader import records
from gpuprobe.model.finding import Rule
from gpuprobe.model.problems import UnusedFailures
from gpuprobe.resolve.resolution import Resolution


def unused_failures(
    resolution: Resolution, cases: list[Case[records.Failure]]
) -> Iterator[UnusedFailures]:
    def package(case: Case[records.Failure]) -> str:
        top, folder, _ = resolution.short(case.entry.path).partition("/")
        return case.entry.package or (top if folder else "")

    for name, group in grouped(cases, package).items():
        first = {case.entry.path: case.failure for case in reversed(group)}
        yield UnusedFailures(
            name, tuple((path, *_told(path, first[path])) for path in sorted(first))
        )
    if oddities := resolution.build.oddities:
        listed = (
            (path, Rule.BAD_ELF.value, os.path.basename(path), f"is {what}")
            for path, what, _ in oddities
        )
        yield UnusedFailures("", tuple(listed))


def _told(path: str, failure: records.Failure) -> tuple[str, str, str]:
    name = os.path.basename(path)
    match failure:
        case records.Missing() if failure.name == path:
            return Rule.BAD_ELF, name, "is a link to nothing, or to itself"
        case records.Missing():
            return Rule.MISSING_LIBRARY, failure.name, f"needs {failure.name}, which is not found"
        case records.Refused():
            other = "" if failure.path == path else f"needs {failure.name}, which "
            return Rule.BAD_ELF, os.path.basename(failure.path), other + failure.reason
        case records.WrongArchitecture():
            return Rule.WRONG_ARCHITECTURE, failure.found, f"is for {failure.found}"
        case records.OtherPython():
            return Rule.PYTHON_ABI, name, "is for another Python"
        case records.ExecutableStack():
            return Rule.EXEC_STACK, name, "asks for an executable stack"
        case records.MissingVersion():
            node = failure.nodes[0]
            return Rule.MISSING_VERSION, node, f"needs {node}, which {failure.library.name} lacks"
        case records.Undefined():
            symbols = (*failure.immediate, *failure.lazy)
            counted = f"{len(symbols)} symbols" if len(symbols) > 1 else "a symbol"
            return (
                Rule.UNDEFINED_SYMBOL,
                os.fsdecode(symbols[0].name),
                f"needs {counted} from whatever loads it",
            )
