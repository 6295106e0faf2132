"""Failures of the loader, each with the entry point that met it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from gpuprobe.loader.records import Loaded, Via
from gpuprobe.model.build import Origin
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.checks.diagnostic import Diagnostic
    from gpuprobe.model.problems import Use


F = TypeVar("F")
K = TypeVar("K", bound=Hashable)


class Problem(Protocol):
    """A rule's record of one root cause, with its evidence."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic: ...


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


class Case(NamedTuple, Generic[F]):
    """One failure of one entry point."""

    entry: EntryPoint
    failure: F
    requester: Loaded | None
    level: Importance

    @property
    def file(self) -> str:
        return self.requester.path if self.requester else self.entry.path


def grouped(cases: Iterable[Case[F]], key: Callable[[Case[F]], K]) -> dict[K, list[Case[F]]]:
    """In each group, the case that matters most comes first."""
    groups: dict[K, list[Case[F]]] = {}
    for case in sorted(cases, key=lambda each: each.level.rank):
        groups.setdefault(key(case), []).append(case)
    return groups


def use_of(resolution: Resolution, cases: Sequence[Case[F]]) -> Use:
    from gpuprobe.model.problems import Use

    first = cases[0]
    entry = first.entry
    files = (path for case in cases for path in (case.file, case.entry.path))
    return Use(
        first.file,
        resolution.origin(first.file),
        resolution.chain(entry, first.requester if entry.load.root else None),
        required=first.level is Importance.REQUIRED,
        spare=first.level <= Importance.VARIANT,
        program=entry.kind is EntryKind.PROGRAM,
        feature=entry.feature,
        back_end=any(case.entry.back_end and case.level > Importance.VARIANT for case in cases),
        files=tuple(dict.fromkeys(files)),
    )


def library_of(resolution: Resolution, entry: EntryPoint, loaded: Loaded) -> Library:
    """A library that was in the process before the entry point was not searched for."""
    origin = resolution.origin(loaded.path)
    earlier = entry.before is not None and entry.before.holds(loaded)
    if earlier and loaded.via not in (Via.PRELOAD, Via.PROFILE, Via.LIBRARY_PATH):
        first = list(loaded.lineage())[-1]
        return Library(loaded.path, origin, loaded_by=resolution.short(first.path))
    return Library(loaded.path, origin, loaded.via)
