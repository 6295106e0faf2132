"""Files that do not load by themselves, judged after what their own distribution loads first."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuprobe.loader.records import WrongArchitecture
from gpuprobe.loader.verdict import is_clean, is_refused
from gpuprobe.model.chain import ImportStep
from gpuprobe.model.importance import Answer, Caveat, Importance
from gpuprobe.packages.metadata import top_level_sources
from gpuprobe.pyimport.finder import module_name
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.processes import Processes

if TYPE_CHECKING:
    from gpuprobe.pyimport.trace import Trace
    from gpuprobe.resolve.import_tracing import ImportTracer

_MOST_PACKAGES, _MOST_IMPORTERS = 6, 4
_NOT_THE_PRODUCT = ("test", "tests", "example", "examples", "benchmarks", "docs", "setup")


class OwnDistribution:
    """Asks the other top-level packages of a file's distribution.

    `trace` follows imports, and `caveats` gathers what could not be read.
    """

    def __init__(
        self,
        processes: Processes,
        tracer: ImportTracer,
        trace: Callable[..., Trace],
        caveats: set[Caveat],
    ) -> None:
        self._processes, self._tracer, self._trace = processes, tracer, trace
        self._sources = processes.caches.sources
        self._caveats = caveats

    def as_imported(self, entry: EntryPoint) -> EntryPoint | None:
        """A top-level extension module, where a package beside it imports it: flash_attn does so
        after torch. None where nothing does, or where that changes nothing."""
        if entry.kind is not EntryKind.EXTENSION or os.path.dirname(entry.path) != entry.site:
            return None
        failing = None
        for module in self._importers(entry):
            loading, caveats = self._tracer.preloaded(module, [entry])
            self._caveats.update(caveats)
            if entry in loading:
                return loading[entry]
            trace = self._trace(module)
            there = self._loaded_in(trace, entry, module)
            if is_clean(there.load):
                return there
            attempts = (each for each in trace.attempts if each.path == entry.path)
            if any(each.fatal and each.sure for each in attempts):
                return there
            if there.load.failures != entry.load.failures:
                failing = failing or there
        return failing

    def after_another(self, entry: EntryPoint) -> EntryPoint:
        """A package that loads once another of its distribution has, as torch's nvfuser does,
        is not surely broken."""
        answer = entry.answer
        required = answer is not None and answer.level is Importance.REQUIRED
        if not (answer and required and entry.site and is_refused(entry.load)):
            return entry
        foreign = entry.load.root is None and isinstance(entry.load.failures[0], WrongArchitecture)
        for other in () if entry.given or entry.out_of_order or foreign else self._others(entry):
            trace = self._trace(other, self._tracer.root_of(entry))
            roles = trace.roles(each for each in trace.attempts if is_refused(each.load))
            works = all(each.level is not Importance.REQUIRED for each in roles.values())
            if works and is_clean(self._loaded_in(trace, entry, other).load):
                return replace(entry, answer=answer.at_most(Importance.OPTIONAL), after=other)
        return entry

    def _others(self, entry: EntryPoint) -> list[str]:
        """The one that is named after the distribution comes first."""
        distribution = self._processes.origins.distribution(entry.path)
        if distribution is None:
            return []
        names = top_level_sources(distribution, self._processes.fs)
        others = (each for each in names if each not in (entry.package, *_NOT_THE_PRODUCT))
        main = distribution.name.replace("-", "_")
        return sorted(others, key=lambda each: each.lower() != main)[:_MOST_PACKAGES]

    def _importers(self, entry: EntryPoint) -> Iterator[str]:
        """Each package that has an import of it, and then the modules that do."""
        assert entry.site
        for top in self._others(entry):
            own = (f"{entry.site}/{top}/", f"{entry.site}/{top}.py")
            found = self._sources.importing(entry.site, top, entry.path)
            self._caveats.update(self._sources.search_caveats(entry.site, top))
            paths = sorted((p for p in found if p.startswith(own)), key=lambda p: p.count("/"))
            modules = [module_name(path, entry.site) for path in paths[:_MOST_IMPORTERS]]
            names = (each.removesuffix(".__init__") for each in (top, *modules))
            yield from dict.fromkeys(names) if paths else ()

    def _loaded_in(self, trace: Trace, entry: EntryPoint, module: str) -> EntryPoint:
        """As that import leaves it: by its last attempt, or else opened at its end."""
        answer = Answer(Importance.REQUIRED, (ImportStep.of(module),))
        if attempts := [each for each in trace.attempts if each.path == entry.path]:
            last = next((each for each in attempts if is_clean(each.load)), attempts[-1])
            answer = trace.roles([last])[last]._replace(level=Importance.REQUIRED)
            load, before = last.load, last.before
        else:
            before = trace.process
            load = self._processes.open(before, entry.path, entry.kind is EntryKind.EXTENSION)[0]
        return replace(entry, load=load, before=before, answer=answer.with_caveats(trace.caveats))
