"""`load-order`: two entry points resolve one SONAME to different files, and one order fails."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import permutations
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Case, Diagnosis, Library, use_of
from gpuprobe.loader.records import Load, Loaded, MissingVersion, Undefined
from gpuprobe.loader.verdict import is_clean
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.phrases import some
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.model.problems import Use

_MOST_RIVALS = 8


class LoadOrder(NamedTuple):
    """Two modules or libraries that fail when they are loaded in one order."""

    use: Use
    """Of the file that fails when it comes second."""
    soname: str
    first: str
    second: str
    """What to import or open, in the order that fails."""
    winner: Library
    wanted: Library
    lacks: tuple[str, ...]
    other_order_works: bool
    fixed_by: str | None
    """The import that always takes that order."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        from gpuprobe.checks.loading.wording import diagnostic_of, library_details
        from gpuprobe.elf.demangle import Demangler
        from gpuprobe.fixes.actions import Manual

        use, first, second = self.use, self.first, self.second
        lacks = some(list(map(Demangler(), self.lacks)), 2) or "what it needs"
        state = f"after {first}, {self.soname} is already {self.winner}, which lacks {lacks}"
        when = f"only when {first} comes first"
        if self.fixed_by:
            when = f"{self.fixed_by} always takes that order"
        one_copy = f"make both use one {self.soname}"
        if self.other_order_works:
            fixes = [Manual(f"import {second} before {first}"), Manual(one_copy, separator="; or ")]
        else:
            apart = Manual("keep them in separate processes")
            fixes = [Manual(f"neither order works: {one_copy}"), apart]
        return diagnostic_of(
            self,
            Rule.LOAD_ORDER,
            Severity.ERROR if self.fixed_by and not use.spare else Severity.WARNING,
            self.soname,
            f"{second} fails to load: {state}",
            fixes,
            [("needs", str(self.wanted)), ("but", state), ("fails", when)],
            Symptoms(not_found=(self.soname,), undefined=self.lacks),
            failing_order=[first, second],
            working_order=[second, first] if self.other_order_works else None,
            library=library_details(self.winner),
            working_copy=library_details(self.wanted),
            lacks=list(self.lacks),
        )


class Displaced(NamedTuple):
    """The copy that a file gets alone, and the one that it gets after another, with its lacks."""

    wanted: Loaded
    winner: Loaded
    lacks: tuple[str, ...]


def detect(diagnosis: Diagnosis) -> Iterator[LoadOrder]:
    """The orders that imports take, then those that a user may take."""
    resolution = diagnosis.resolution
    known: set[str] = set()
    for entry in resolution.entries:
        if (order := fixed_order(resolution, entry)) and order.soname not in known:
            known.add(order.soname)
            yield order
    users: dict[str, dict[object, list[EntryPoint]]] = {}
    for entry in resolution.entries:
        if entry.site and entry.before and is_clean(entry.load):
            for loaded in entry.load.link_map:
                if loaded.elf and loaded.elf.soname:
                    users.setdefault(loaded.elf.soname, {}).setdefault(loaded.elf, []).append(entry)
    for soname, copies in users.items():
        sides = list(copies.values())[:_MOST_RIVALS] if soname not in known else []
        if len(sides) > 1 and (problem := _failing_order(resolution, sides)):
            known.add(problem.soname)
            yield problem


def fixed_order(resolution: Resolution, entry: EntryPoint) -> LoadOrder | None:
    """For an entry point that loads alone, and fails where an import really loads it."""
    if not entry.out_of_order:
        return None
    processes = resolution.processes
    alone, after = processes.open(processes.python, entry.path)
    if not (displaced := _displaced(resolution, alone, entry.load)):
        return None
    rival = list(displaced.winner.lineage())[-1]
    chain = resolution.importance(entry).chain
    works = is_clean(processes.open(after, rival.path)[0])
    return _problem(resolution, entry, displaced, works, chain[0] if chain else None)


def _failing_order(resolution: Resolution, sides: list[list[EntryPoint]]) -> LoadOrder | None:
    processes, importance = resolution.processes, resolution.importance
    pairs = ((side, second) for side, other in permutations(sides, 2) for second in other)
    for side, second in pairs:
        load = processes.open(resolution.process_of(side[0]), second.path)[0]
        displaced = _displaced(resolution, second.load, load)
        if displaced is None or importance(second).level <= Importance.VARIANT:
            continue
        first = next((each for each in side if importance(each).level > Importance.VARIANT), None)
        if first is None:
            continue
        for root in _packages_of_both(resolution, first, second):
            for entry in resolution.failures_of(root):
                if problem := fixed_order(resolution, entry):
                    return problem
        if first.package == second.package and importance(second).chain and importance(first).chain:
            continue  # Its own imports load both, and in the order that works.
        works = is_clean(processes.open(resolution.process_of(second), first.path)[0])
        return _problem(resolution, second, displaced, works, None)
    return None


def _packages_of_both(
    resolution: Resolution, first: EntryPoint, second: EntryPoint
) -> Iterator[str]:
    """Their own packages, and any other whose `__init__.py` imports the two."""
    names = [name for name in dict.fromkeys((first.package, second.package)) if name]
    yield from names
    imports = [re.compile(rf"(?m)^[ \t]*(?:from|import) .*\b{re.escape(name)}\b") for name in names]
    fs, build = resolution.fs, resolution.build
    for site in (each for each in build.sites if f"{each}/".startswith(build.inside)):
        for name in fs.names(site):
            text = fs.read_text(f"{site}/{name}" + ("" if name.endswith(".py") else "/__init__.py"))
            if text and name not in names and all(each.search(text) for each in imports):
                yield name.removesuffix(".py")


def _displaced(resolution: Resolution, alone: Load, later: Load) -> Displaced | None:
    """A library that the file gets alone, where the copy that it gets later lacks something."""
    got = {each.elf.soname: each for each in later.link_map if each.elf and each.elf.soname}
    nodes = [n for f in later.failures if isinstance(f, MissingVersion) for n in f.nodes]
    symbols = [r for f in later.failures if isinstance(f, Undefined) for r in f.immediate]
    for wanted in alone.link_map:
        winner = got.get(wanted.elf.soname) if wanted.elf and wanted.elf.soname else None
        if wanted.elf and winner and winner.elf is not wanted.elf:
            supplied = resolution.caches.binder.supplied(wanted.elf, symbols)
            lacks = [node for node in nodes if node in wanted.elf.symbols.nodes.values()]
            if lacks := lacks + sorted(os.fsdecode(each.name) for each in supplied):
                return Displaced(wanted, winner, tuple(lacks))
    return None


def _problem(
    resolution: Resolution,
    second: EntryPoint,
    displaced: Displaced,
    other_works: bool,
    fixed_by: str | None,
) -> LoadOrder:
    wanted, winner, lacks = displaced
    first = list(winner.lineage())[-1].path
    names = [resolution.short(path) for path in (first, second.path)]
    packages = [name.partition("/")[0].partition(".")[0] for name in names]
    names = packages if packages[0] != packages[1] and all(packages) else names
    assert wanted.elf
    case = Case(second, None, second.load.root, resolution.importance(second).level)
    use, soname = use_of(resolution, [case]), wanted.elf.soname or wanted.name
    got, own = (Library(each.path, resolution.origin(each.path)) for each in (winner, wanted))
    return LoadOrder(use, soname, names[0], names[1], got, own, lacks, other_works, fixed_by)
