"""How much an entry point matters. Sources are read on demand, and no query changes another."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from gpuprobe.loader.records import WrongArchitecture
from gpuprobe.loader.verdict import is_refused
from gpuprobe.model.importance import Answer, Importance
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.processes import Processes

if TYPE_CHECKING:
    from gpuprobe.resolve.import_tracing import ImportTracer


class Importances:
    """Memoised queries of a build's Python sources: a text search, or a trace of an import."""

    def __init__(self, processes: Processes) -> None:
        self._processes = processes
        self._sources = processes.caches.sources
        self._traced: dict[EntryPoint, Answer] = {}

    @cached_property
    def tracer(self) -> ImportTracer:
        from gpuprobe.resolve.import_tracing import ImportTracer

        return ImportTracer(self._processes, self._processes.gone)

    def reconsidered(self, entries: list[EntryPoint]) -> list[EntryPoint]:
        """A failing library that no source names may be opened by a name that is put together."""
        python = self._processes.interpreter if any(each.site for each in entries) else None
        if python and any(isinstance(each, WrongArchitecture) for each in python.failures):
            return entries  # Nothing runs here, and one finding has all the files.
        in_use = {each.package for each in entries if not each.unused}
        return [self._reconsidered(each, each.package not in in_use) for each in entries]

    def _reconsidered(self, entry: EntryPoint, alone: bool) -> EntryPoint:
        """`alone`: its package has no other native code that its sources could be opening."""
        if not (entry.unused and entry.kind is EntryKind.LIBRARY and is_refused(entry.load)):
            return entry
        if not (entry.site and entry.package and entry.before):
            return entry
        named = self._sources.composing(entry.site, entry.package, entry.path)
        if not (named or (alone and self._sources.has_imports(entry.site, entry.package))):
            return entry
        traced = self.tracer.as_imported(entry)
        assert traced.answer
        if traced.answer.level is Importance.REQUIRED:
            return traced
        return replace(traced, answer=traced.answer.unproved()) if traced.answer.doubts else entry

    def at_least(self, entry: EntryPoint) -> Answer:
        """A lower bound that needs no tracing. It is exact for an unused entry point."""
        if entry.answer or entry.kind is not EntryKind.LIBRARY or entry.given:
            return entry.answer or Answer(Importance.OPTIONAL)
        assert entry.site and entry.package
        named = self._sources.is_named(entry.site, entry.package, entry.path)
        level = Importance.OPTIONAL if named else Importance.UNUSED
        return Answer(level, caveats=self._sources.search_caveats(entry.site, entry.package))

    def of(self, entry: EntryPoint) -> Answer:
        bound = self.at_least(entry)
        if entry.answer or bound.level is Importance.UNUSED:
            return bound
        if entry not in self._traced:
            self._traced[entry] = self.tracer.importance(entry).with_caveats(bound.caveats)
        return self._traced[entry]
