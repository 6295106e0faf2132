"""How one build loads on one host: the link maps that every other analysis starts from."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Found, Loaded, Missing, Refused, Via
from gpuprobe.model.build import Distribution, Inventory, Origin
from gpuprobe.model.importance import Answer, Caveat, Importance
from gpuprobe.resolve.entries import EntryFinder
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.importance import Importances
from gpuprobe.resolve.opened_by_name import opened_by_name
from gpuprobe.resolve.processes import Processes
from gpuprobe.resolve.target import Target
from gpuprobe.resolve.variants import with_variants

if TYPE_CHECKING:
    from gpuprobe.fs.base import FileSystem
    from gpuprobe.loader.system import System
    from gpuprobe.model.host import Host
    from gpuprobe.model.options import Options
    from gpuprobe.packages.origins import Origins
    from gpuprobe.pyimport.trace import Trace
    from gpuprobe.pyimport.version_guards import VersionGuard
    from gpuprobe.resolve.caches import Caches


def resolve(build: Inventory, target: Target) -> Resolution:
    """How a build loads on a target. It may be called any number of times."""
    processes = Processes(build, target)
    importances = Importances(processes)
    found = EntryFinder(processes, importances)
    interpreter, traces = found.find(target.options.imports), tuple(found.traces.values())
    opened = opened_by_name(found.entries, processes, importances)
    # A plugin that loads as its host opens it is in use, however it would fare by itself.
    hosted = {each.path for each in opened if each.load.root and not each.load.failures}
    alone = [each for each in found.entries if not (each.unused and each.path in hosted)]
    entries = with_variants([*importances.reconsidered(alone), *opened], target.host)
    if imports := tuple(target.options.imports):
        entries += tuple(importances.tracer.out_of_sight(imports, entries))
        if not entries:  # Only a trace that lost nothing shows that there is no native code.
            losses = importances.tracer.lost_imports(imports)[:1]
            found.caveats.update(Caveat(each.path, f"it {each.what}") for each in losses)
    if any(each.answer and each.answer.undecided for each in entries):
        from gpuprobe.resolve.doubts import weigh_doubts

        entries = weigh_doubts(entries, processes)
    unread = [t.caveats for t in traces] + [e.answer.caveats for e in entries if e.answer]
    return Resolution(
        build=build,
        target=target,
        host=target.host,
        options=target.options,
        fs=target.fs,
        caches=target.caches,
        system=processes.system,
        processes=processes,
        origins=processes.origins,
        gone=processes.gone,
        entries=entries,
        interpreter=interpreter,
        traces=traces,
        caveats=frozenset(found.caveats).union(*unread),
        _importances=importances,
    )


@dataclass(frozen=True, eq=False, repr=False)
class Resolution:
    """A build's entry points on a target. Every method is a pure query."""

    build: Inventory
    target: Target
    host: Host
    options: Options
    fs: FileSystem
    caches: Caches
    system: System
    processes: Processes
    origins: Origins
    gone: Mapping[str, Distribution]
    """Libraries that a distribution of the build records, and that are not there."""
    entries: tuple[EntryPoint, ...]
    interpreter: EntryPoint | None
    """The build's own, where its packages are of no use without it."""
    traces: tuple[Trace, ...]
    """The imports that were traced to find the entry points."""
    caveats: frozenset[Caveat]
    """What was not read on the way to the entry points, their loads and their `answer`s."""
    _importances: Importances

    @cached_property
    def files(self) -> Mapping[ElfFile, Sequence[tuple[EntryPoint, Loaded]]]:
        """Every file in some link map, with the entry points that load it."""
        files: dict[ElfFile, list[tuple[EntryPoint, Loaded]]] = {}
        for entry in self.entries:
            for loaded in entry.load.link_map:
                if loaded.elf:
                    files.setdefault(loaded.elf, []).append((entry, loaded))
        return files

    def path_of(self, elf: ElfFile) -> str:
        """As this build first loads it. `elf.path` is whichever name the run met first."""
        return self.files[elf][0][1].path

    def failures_of(self, module: str) -> list[EntryPoint]:
        """The entry points that fail when a module is imported."""
        return self._importances.tracer.failures_of(module)

    def version_guard(
        self, module: str, versions: Mapping[str, str], *, fails: bool = False
    ) -> VersionGuard | None:
        """Where importing a package raises for the version of another. This traces the import."""
        return self._importances.tracer.version_guard(module, versions, fails=fails)

    def importance(self, entry: EntryPoint) -> Answer:
        """This may trace an import: ask only when there is something to report."""
        answer = self._importances.of(entry)
        # A package is installed for the sake of its only extension module.
        optional = answer.level is Importance.OPTIONAL and entry.kind is EntryKind.EXTENSION
        if optional and entry.package and not self.options.imports:
            modules = (e for e in self.entries if e.kind is EntryKind.EXTENSION)
            if all(e.path == entry.path for e in modules if e.package == entry.package):
                return answer._replace(level=Importance.ATTEMPTED)
        return answer

    def least_importance(self, entry: EntryPoint) -> Answer:
        """A lower bound of `importance` that traces no import."""
        return self._importances.at_least(entry)

    @cached_property
    def gone_by_name(self) -> dict[str, str]:
        return {os.path.basename(path): path for path in reversed([*self.gone])}

    def most_needed(self, entries: Sequence[EntryPoint]) -> EntryPoint:
        """Those that need no tracing are asked first."""
        best = entries[0]
        for entry in sorted(entries, key=lambda each: not each.answer):
            if self.importance(entry).level is Importance.REQUIRED:
                return entry
            if self.importance(entry).level > self.importance(best).level:
                best = entry
        return best

    def chain(self, entry: EntryPoint, loaded: Loaded | None) -> tuple[str, ...]:
        """("import torch", "torch/_C.so", "libtorch_python.so")"""
        root = entry.load.root
        parents: dict[Loaded | None, Loaded | None] = {root: None}
        for each in entry.load.link_map:
            for needed in entry.load.edges.get(each, {}).values():
                parents.setdefault(needed, each)
        names = []
        while loaded is not None and loaded is not root:
            names.append(os.path.basename(loaded.path))
            loaded = parents.get(loaded)
        return (*self.importance(entry).chain, self.short(entry.path), *reversed(names))

    def short(self, path: str) -> str:
        """A path as its package or its build names it."""
        folders = (*self.build.sites, *self.build.outputs)
        top = max((each for each in folders if path.startswith(f"{each}/")), key=len, default=None)
        return path[len(top) + 1 :] if top else path

    def open_by_name(self, loaded: Loaded, name: str) -> Found | Missing | Refused:
        """What `dlopen(name)` finds when that file calls it."""
        return self._process_with(loaded).find(name, loaded)

    def own_search_path(self, loaded: Loaded) -> list[tuple[str, Via]]:
        """The folders of the RUNPATH or RPATHs that serve a file, in the loader's order."""
        process = self._process_with(loaded)
        places = process.search.own_paths(loaded, process.program)
        return [(os.path.normpath(place.folder), place.via) for place in places]

    def _process_with(self, loaded: Loaded) -> Process:
        assert loaded.elf
        return self.process_of(next(e for e, each in self.files[loaded.elf] if each is loaded))

    def process_of(self, entry: EntryPoint) -> Process:
        """The process once the entry point is loaded."""
        return self.processes.after(entry)

    def origin(self, path: str) -> Origin:
        return self.origins.origin(path)

    def distribution(self, path: str) -> Distribution | None:
        return self.origins.distribution(path)

    @property
    def distributions(self) -> tuple[Distribution, ...]:
        return self.origins.distributions

    def owns(self, path: str) -> bool:
        return self.processes.owns(path)
