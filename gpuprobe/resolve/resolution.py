"""How one build loads on one host: the link maps that every other analysis starts from."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from gpuprobe.elf.file import ElfFile
from gpuprobe.folders import innermost
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Found, Loaded, Missing, Refused
from gpuprobe.model.build import Distribution, Inventory, Origin
from gpuprobe.model.importance import Answer, Importance
from gpuprobe.resolve.entries import Entries
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.opened_by_name import opened_by_name
from gpuprobe.resolve.processes import Processes
from gpuprobe.resolve.target import Target
from gpuprobe.resolve.variants import mark_variants

if TYPE_CHECKING:
    from gpuprobe.pyimport.trace import Trace


class Resolution:
    def __init__(self, build: Inventory, target: Target) -> None:
        self.build, self.target, self.fs = build, target, target.fs
        self.host, self.options = target.host, target.options
        caches, options = target.caches, target.options
        self.caches, self.origins = caches, caches.origins(build.sites)
        self.processes = Processes(build, target)
        self.system = self.processes.system
        self._own = tuple(f"{each}/" for each in (*build.outputs, *build.inputs, *build.sites))
        self.entry_points = Entries(caches, build, self.processes, self.origins)
        self.gone = self.entry_points.gone
        if options.imports:
            self.entry_points.find_imported(options.imports)
        else:
            self.entry_points.find_all()
        self.entry_points.all += opened_by_name(self.entry_points, self.processes, self.owns)
        mark_variants(self.entry_points)
        self.entries = tuple(self.entry_points.all)

    @cached_property
    def files(self) -> dict[ElfFile, list[tuple[EntryPoint, Loaded]]]:
        """Every file in some link map, with the entry points that load it."""
        files: dict[ElfFile, list[tuple[EntryPoint, Loaded]]] = {}
        for entry in self.entries:
            for loaded in entry.load.link_map:
                if loaded.elf:
                    files.setdefault(loaded.elf, []).append((entry, loaded))
        return files

    @property
    def traces(self) -> Sequence[Trace]:
        """The imports that were followed to find the entry points."""
        return self.entry_points.tracer.traces if self.entry_points.followed else ()

    @property
    def interpreter(self) -> EntryPoint | None:
        """The build's own, where its packages are of no use without it."""
        return self.entry_points.interpreter()

    def failures_of(self, module: str) -> list[EntryPoint]:
        """The entry points that fail when a module is imported."""
        return self.entry_points.tracer.failures_of(module)

    def importance(self, entry: EntryPoint) -> Answer:
        """This may follow Python sources: ask only when there is something to report."""
        role = self.entry_points.importance(entry)
        if (
            role.level is Importance.OPTIONAL
            and entry.kind is EntryKind.EXTENSION
            and entry.package
        ):
            only = len(self._modules[entry.package]) == 1 and not self.options.imports
            return role._replace(level=Importance.ATTEMPTED) if only else role
        return role

    @cached_property
    def _modules(self) -> dict[str | None, set[str]]:
        """Each package's extension modules."""
        modules: dict[str | None, set[str]] = defaultdict(set)
        for entry in self.entries:
            if entry.kind is EntryKind.EXTENSION:
                modules[entry.package].add(entry.path)
        return modules

    @cached_property
    def gone_by_name(self) -> dict[str, str]:
        return {os.path.basename(path): path for path in reversed(self.gone)}

    def most_needed(self, entries: Sequence[EntryPoint]) -> EntryPoint:
        """A role may cost parsing sources, so those that are known are tried first."""
        best = entries[0]
        for entry in sorted(entries, key=lambda each: each.role is None):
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
        top = innermost((*self.build.sites, *self.build.outputs), path)
        return path[len(top) + 1 :] if top else path

    def open_by_name(self, loaded: Loaded, name: str) -> Found | Missing | Refused:
        """What `dlopen(name)` finds when that file calls it."""
        assert loaded.elf
        entry = next(entry for entry, each in self.files[loaded.elf] if each is loaded)
        return self.process_of(entry).find(name, loaded)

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
        """Whether a file ships with the build or its inputs, rather than with the host."""
        return path.startswith(self._own) or not self.target.provides(path)


def resolve(build: Inventory, target: Target) -> Resolution:
    """How a build loads on a target. It may be called any number of times."""
    return Resolution(build, target)
