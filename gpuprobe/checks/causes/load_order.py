"""Two entry points that resolve one SONAME to different files, where one order fails."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.causes.cases import Case, use_of
from gpuprobe.folders import names_in
from gpuprobe.inventory.text import read_text
from gpuprobe.loader.records import Load, Loaded, MissingVersion, Undefined
from gpuprobe.loader.verdict import is_clean
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.model.problems import LoadOrder

_MOST_RIVALS = 8


class Displaced(NamedTuple):
    wanted: Loaded
    winner: Loaded
    lacks: tuple[str, ...]


def fixed_order(resolution: Resolution, entry: EntryPoint) -> LoadOrder | None:
    """For an entry point that loads alone, and fails where an import really loads it."""
    processes = resolution.processes
    alone, after = processes.open(processes.python, entry.path)
    for displaced in _displaced(resolution, alone, entry.load):
        rival = list(displaced.winner.lineage())[-1]
        chain = resolution.importance(entry).chain
        works = is_clean(processes.open(after, rival.path)[0])
        return _problem(resolution, entry, displaced, works, chain[0] if chain else None)
    return None


def possible_orders(resolution: Resolution, known: set[str]) -> Iterator[LoadOrder]:
    """`known` are the SONAMEs already reported. Nothing is parsed unless an order fails."""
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


def _failing_order(resolution: Resolution, sides: list[list[EntryPoint]]) -> LoadOrder | None:
    processes = resolution.processes
    pairs = (
        (side, second) for side in sides for other in sides if other is not side for second in other
    )
    for side, second in pairs:
        load = processes.open(resolution.process_of(side[0]), second.path)[0]
        displaced = next(_displaced(resolution, second.load, load), None)
        if displaced is None or resolution.importance(second).level <= Importance.VARIANT:
            continue
        first = next(
            (each for each in side if resolution.importance(each).level > Importance.VARIANT), None
        )
        if first is None:
            continue
        for root in _packages_of_both(resolution, first, second):
            for entry in resolution.failures_of(root):
                if entry.out_of_order and (problem := fixed_order(resolution, entry)):
                    return problem
        if (
            first.package == second.package
            and resolution.importance(second).chain
            and resolution.importance(first).chain
        ):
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
    for site in filter(
        lambda each: f"{each}/".startswith(resolution.build.inside),
        resolution.build.sites,
    ):
        for name in names_in(site):
            text = read_text(
                f"{site}/{name}" if name.endswith(".py") else f"{site}/{name}/__init__.py"
            )
            if text and name not in names and all(each.search(text) for each in imports):
                yield name.removesuffix(".py")


def _displaced(resolution: Resolution, alone: Load, later: Load) -> Iterator[Displaced]:
    """Each library that the file gets alone, where the copy that it gets later lacks something."""
    got = {each.elf.soname: each for each in later.link_map if each.elf and each.elf.soname}
    nodes = [n for f in later.failures if isinstance(f, MissingVersion) for n in f.nodes]
    symbols = [r for f in later.failures if isinstance(f, Undefined) for r in f.immediate]
    for wanted in alone.link_map:
        winner = got.get(wanted.elf.soname) if wanted.elf and wanted.elf.soname else None
        if wanted.elf and winner and winner.elf is not wanted.elf:
            supplied = resolution.caches.binder.supplied(wanted.elf, symbols)
            lacks = [node for node in nodes if node in wanted.elf.symbols.nodes.values()]
            if lacks := lacks + sorted(os.fsdecode(each.name) for each in supplied):
                yield Displaced(wanted, winner, tuple(lacks))


def _problem(
    resolution: Resolution,
    second: EntryPoint,
    displaced: Displaced,
    other_order_works: bool,
    fixed_by: str | None,
) -> LoadOrder:
    from gpuprobe.model.problems import Library, LoadOrder

    wanted, winner, lacks = displaced
    first = list(winner.lineage())[-1].path
    names = [resolution.short(path) for path in (first, second.path)]
    packages = [name.partition("/")[0].partition(".")[0] for name in names]
    names = packages if packages[0] != packages[1] and all(packages) else names
    assert wanted.elf
    return LoadOrder(
        use_of(
            resolution, [Case(second, None, second.load.root, resolution.importance(second).level)]
        ),
        wanted.elf.soname or wanted.name,
        names[0],
        names[1],
        Library(winner.path, resolution.origin(winner.path)),
        Library(wanted.path, resolution.origin(wanted.path)),
        lacks,
        other_order_works,
        fixed_by,
    )
