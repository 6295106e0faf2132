"""From the loader's failures to their root causes.

A healthy build comes through here too, so what only a problem needs is imported when there is one.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from gpuprobe.checks.causes.cases import Case
from gpuprobe.checks.causes.flavours import cpu_builds, missing_flavours
from gpuprobe.checks.causes.load_order import fixed_order, possible_orders
from gpuprobe.checks.causes.packages import file_conflicts, kept_alive
from gpuprobe.checks.causes.static_tls import static_tls
from gpuprobe.loader import records
from gpuprobe.loader.verdict import lacks_only_driver
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.model.problems import LoadOrder, Problem

F = TypeVar("F")


def diagnose(resolution: Resolution) -> list[Problem]:
    orders: dict[str, LoadOrder] = {}
    cases: list[Case[records.Failure]] = []
    for entry in resolution.entries:
        if entry.out_of_order and (order := fixed_order(resolution, entry)):
            orders.setdefault(order.soname, order)
            continue
        for failure in entry.load.failures:
            if not lacks_only_driver(failure):
                cases.append(
                    Case(entry, failure, failure.requester, resolution.importance(entry).level)
                )
    used, unused = _by_use(cases)
    problems = list(_root_causes(resolution, used)) if used else []
    lost = _lost_names(problems) if problems else set()
    problems += [
        *orders.values(),
        *possible_orders(resolution, set(orders)),
        *static_tls(resolution),
        *cpu_builds(resolution),
        *file_conflicts(resolution, {p for p in resolution.gone if p.rpartition("/")[2] in lost}),
        *kept_alive(resolution),
    ]
    if unused or resolution.build.oddities:
        from gpuprobe.checks.causes.unused import unused_failures

        problems += unused_failures(resolution, unused)
    return problems


def _by_use(cases: list[Case[Any]]) -> tuple[list[Case[Any]], list[Case[Any]]]:
    """Those of files that are loaded, and those of other files that tell something new."""
    used = [case for case in cases if case.level is not Importance.UNUSED]
    told = {_symptom(case) for case in used}
    for failure in (case.failure for case in used):
        if isinstance(failure, records.Missing):
            told.update(path for path, _ in failure.passed_over)
            told.update(f"{place.folder}/{failure.name}" for place in failure.searched)
    unused = [case for case in cases if case.level is Importance.UNUSED]
    strays = {case.entry for case in unused if _symptom(case) in told}
    return used, [case for case in unused if case.entry not in strays]


def _lost_names(problems: list[Problem]) -> set[str]:
    from gpuprobe.model.problems import MissingLibrary

    missing = (p for p in problems if isinstance(p, MissingLibrary) and not p.use.spare)
    return {name.rpartition("/")[2] for each in missing for name in each.names}


def _root_causes(resolution: Resolution, cases: list[Case[Any]]) -> Iterator[Problem]:
    from gpuprobe.checks.causes import refusals
    from gpuprobe.checks.causes.copies import Copies
    from gpuprobe.checks.causes.missing import as_gone, missing_libraries
    from gpuprobe.checks.causes.undefined import undefined_symbols

    def of(kind: type[F]) -> list[Case[F]]:
        return [case for case in cases if isinstance(case.failure, kind)]

    copies = Copies(resolution)
    cases = [as_gone(resolution, case) for case in cases]
    flavours, explained = missing_flavours(resolution, copies, of(records.Missing))
    cases = [case for case in cases if case.entry not in explained]
    yield from flavours
    yield from missing_libraries(resolution, copies, of(records.Missing))
    yield from undefined_symbols(resolution, copies, of(records.Undefined))
    yield from refusals.missing_versions(resolution, copies, of(records.MissingVersion))
    yield from refusals.bad_files(resolution, copies, of(records.Refused))
    yield from refusals.foreign_files(resolution, of(records.WrongArchitecture))
    yield from refusals.foreign_pythons(resolution, of(records.OtherPython))
    yield from refusals.executable_stacks(resolution, of(records.ExecutableStack))


def _symptom(case: Case[records.Failure]) -> object:
    """The same for one failure, whichever entry point meets it."""
    failure = case.failure
    if isinstance(failure, records.Missing):
        return failure.name
    if isinstance(failure, records.Refused | records.WrongArchitecture):
        return failure.path
    return type(failure), case.requester.elf if case.requester else case.entry.path
