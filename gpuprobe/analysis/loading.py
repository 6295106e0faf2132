"""How one build loads on one host: the link maps that every other analysis starts from."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from gpuprobe.analysis.entries import Entries
from gpuprobe.analysis.entry import Entry
from gpuprobe.analysis.opened_by_name import opened_by_name
from gpuprobe.analysis.processes import Processes
from gpuprobe.analysis.session import Session
from gpuprobe.analysis.variants import mark_variants
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.root import Root
from gpuprobe.folders import innermost
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Found, Loaded, Missing, Refused
from gpuprobe.loader.system import is_system_path
from gpuprobe.model.build import Build, Distribution, Origin
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.python.records import EntryKind, Need, Role
from gpuprobe.scan.origins import Origins, Records


class _OriginsBySites(dict[tuple[str, ...], Origins]):
    pass


class Loading:
    def __init__(self, session: Session, build: Build, host: Host, options: Options) -> None:
        self.session, self.build, self.host, self.options = session, build, host, options
        origins = Origins(build.sites, session.shared(Records))
        self.origins = session.shared(_OriginsBySites).setdefault(build.sites, origins)
        self.processes = Processes(session, build, host, Root(options.sysroot))
        self.system = self.processes.system
        self._own = tuple(f"{each}/" for each in (*build.outputs, *build.inputs, *build.sites))
        self.entry_points = Entries(session, build, self.processes, self.origins)
        self.gone = self.entry_points.gone
        if options.imports:
            self.entry_points.find_imported(options.imports)
        else:
            self.entry_points.find_all()
        self.entry_points.all += opened_by_name(self.entry_points, self.processes, self.owns)
        mark_variants(self.entry_points)
        self.entries = tuple(self.entry_points.all)

    @cached_property
    def files(self) -> dict[ElfFile, list[tuple[Entry, Loaded]]]:
        """Every file in some link map, with the entry points that load it."""
        files: dict[ElfFile, list[tuple[Entry, Loaded]]] = {}
        for entry in self.entries:
            for loaded in entry.load.link_map:
                if loaded.elf:
                    files.setdefault(loaded.elf, []).append((entry, loaded))
        return files

    def role(self, entry: Entry) -> Role:
        """This may follow Python sources: ask only when there is something to report."""
        role = self.entry_points.role(entry)
        if role.need is Need.OPTIONAL and entry.kind is EntryKind.EXTENSION and entry.package:
            only = len(self._modules[entry.package]) == 1 and not self.options.imports
            return role._replace(need=Need.ATTEMPTED) if only else role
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

    def most_needed(self, entries: Sequence[Entry]) -> Entry:
        """A role may cost parsing sources, so those that are known are tried first."""
        best = entries[0]
        for entry in sorted(entries, key=lambda each: each.role is None):
            if self.role(entry).need is Need.REQUIRED:
                return entry
            if self.role(entry).need > self.role(best).need:
                best = entry
        return best

    def chain(self, entry: Entry, loaded: Loaded | None) -> tuple[str, ...]:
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
        return (*self.role(entry).chain, self.short(entry.path), *reversed(names))

    def short(self, path: str) -> str:
        """A path as its package or its build names it."""
        top = innermost((*self.build.sites, *self.build.outputs), path)
        return path[len(top) + 1 :] if top else path

    def open_by_name(self, loaded: Loaded, name: str) -> Found | Missing | Refused:
        """What `dlopen(name)` finds when that file calls it."""
        assert loaded.elf
        entry = next(entry for entry, each in self.files[loaded.elf] if each is loaded)
        return self.process_of(entry).find(name, loaded)

    def process_of(self, entry: Entry) -> Process:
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
        if path.startswith(self._own):
            return True
        return (
            path.startswith("/") and not is_system_path(path) and not self.system.root.holds(path)
        )
