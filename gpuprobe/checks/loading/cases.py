"""Failures of the loader, each with the entry point that met it."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from gpuprobe.loader.records import Loaded, Via
from gpuprobe.model.build import Origin
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.checks.diagnostic import Diagnostic
    from gpuprobe.checks.loading.copies import Copies
    from gpuprobe.model.problems import Use

F = TypeVar("F")
K = TypeVar("K", bound=Hashable)


class Problem(Protocol):
    """A rule's record of one root cause, with its evidence."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic: ...


def is_of_unused_files(problem: Problem) -> bool:
    """Healthy builds have such problems too, and by themselves they have no cause to look for."""
    return getattr(problem, "of_unused_files", False)


class Library(NamedTuple):
    """A copy of a library."""

    path: str
    origin: Origin
    via: Via | None = None
    """The search step that leads to it, if any does."""
    loaded_by: str = ""
    """The file that brought it into the process earlier, so that it was not searched for."""

    def __str__(self) -> str:
        return f"{self.path} ({self.origin})" if self.origin.name else self.path

    def short(self) -> str:
        return str(self._replace(path=os.path.basename(self.path)))

    def how_found(self) -> str:
        return f"loaded earlier by {self.loaded_by}" if self.loaded_by else str(self.via or "")

    def with_route(self) -> str:
        """The copy, with what led to it."""
        how = f"found through {self.via}" if self.via else self.how_found()
        return f"{self}, {how}" if how else str(self)


class Case(NamedTuple, Generic[F]):
    """One failure of one entry point."""

    entry: EntryPoint
    failure: F
    requester: Loaded | None
    level: Importance

    @property
    def file(self) -> str:
        return self.requester.path if self.requester else self.entry.path


class Diagnosis:
    """What the rules are given, in the registry's order: a resolution and its failures."""

    def __init__(self, resolution: Resolution, cases: list[Case[Any]]) -> None:
        self.resolution = resolution
        self.cases = cases
        """A rule that accounts for failures of another's kind takes them out."""
        self.reported_missing: set[str] = set()
        """The names of files whose absence a finding has told of."""

    def of(self, kind: type[F]) -> list[Case[F]]:
        return [case for case in self.cases if isinstance(case.failure, kind)]

    def broken_requirement(self, file: str, library: str) -> str | None:
        """The requirement to install, where a file and a library of another package do not fit."""
        python = self.resolution.processes.version
        return self.resolution.origins.broken_requirement(file, library, python)

    @cached_property
    def copies(self) -> Copies:
        from gpuprobe.checks.loading.copies import Copies

        return Copies(self.resolution)


def grouped(cases: Iterable[Case[F]], key: Callable[[Case[F]], K]) -> dict[K, list[Case[F]]]:
    """In each group, the case that matters most comes first."""
    groups: dict[K, list[Case[F]]] = {}
    for case in sorted(cases, key=lambda each: each.level.rank):
        groups.setdefault(key(case), []).append(case)
    return groups


def use_of(resolution: Resolution, cases: Sequence[Case[F]]) -> Use:
    from gpuprobe.checks.loading.doubt import undecided_of
    from gpuprobe.model.problems import Use

    first = cases[0]
    entry, required = first.entry, first.level is Importance.REQUIRED
    files = (path for case in cases for path in (case.file, case.entry.path))
    return Use(
        first.file,
        resolution.origin(first.file),
        resolution.chain(entry, first.requester if entry.load.root else None),
        required=required,
        spare=first.level <= Importance.VARIANT,
        program=entry.kind is EntryKind.PROGRAM,
        feature=entry.feature,
        back_end=any(case.entry.back_end and case.level > Importance.VARIANT for case in cases),
        files=tuple(dict.fromkeys(files)),
        after=entry.after if all(case.entry.after for case in cases) else "",
        undecided=None if required else undecided_of(resolution, [c.entry for c in cases]),
    )


def library_of(resolution: Resolution, entry: EntryPoint, loaded: Loaded) -> Library:
    """A library that was in the process before the entry point was not searched for."""
    origin = resolution.origin(loaded.path)
    earlier = entry.before is not None and entry.before.holds(loaded)
    if earlier and loaded.via not in (Via.PRELOAD, Via.PROFILE, Via.LIBRARY_PATH):
        first = list(loaded.lineage())[-1]
        return Library(loaded.path, origin, loaded_by=resolution.short(first.path))
    return Library(loaded.path, origin, loaded.via)
