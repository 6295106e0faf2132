"""Which of a build's files are entry points, and how each loads."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.base import FileSystem
from gpuprobe.inventory.layout import top_modules
from gpuprobe.loader.assumed import is_c_runtime
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load, Missing, Undefined
from gpuprobe.loader.verdict import is_clean
from gpuprobe.model.build import Inventory, Layout, NativeFile
from gpuprobe.model.importance import Answer, Importance
from gpuprobe.model.nix_store import store_path
from gpuprobe.packages.origins import Origins
from gpuprobe.pyimport.finder import is_named_like_a_module
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.kinds import Kinds, exports, uses_python
from gpuprobe.resolve.processes import Processes

if TYPE_CHECKING:
    from gpuprobe.resolve.import_tracing import ImportTracer

_UNUSED, _OPTIONAL, _REQUIRED = (
    Answer(Importance.UNUSED),
    Answer(Importance.OPTIONAL),
    Answer(Importance.REQUIRED),
)


class Entries:
    """Each file is tried alone first. Sources are read only for those that fail so."""

    def __init__(
        self, caches: Caches, build: Inventory, processes: Processes, origins: Origins
    ) -> None:
        self._caches, self._build, self._processes = caches, build, processes
        self._origins = origins
        self.gone = origins.gone(build.inside)
        """Libraries that a distribution of the build records, and that are not there."""
        self._system = processes.system
        self._covered: set[ElfFile] = set()
        self._siblings: dict[str | None, Process] = {}
        self.all: list[EntryPoint] = []

    @cached_property
    def tracer(self) -> ImportTracer:
        from gpuprobe.resolve.import_tracing import ImportTracer

        return ImportTracer(self._caches, self._build, self._processes, self.gone)

    @property
    def followed(self) -> bool:
        return "tracer" in vars(self)

    def find_imported(self, modules: Collection[str]) -> None:
        self._add(self.tracer.entries_of(list(modules), whole_package=False))
        self._add_interpreter()

    def find_all(self) -> None:
        kinds = Kinds(self._caches, self._build, self._processes).sort()
        programs = [self._program(file) for file in kinds[EntryKind.PROGRAM]]
        self._add(entry for entry in programs if entry.role is not _UNUSED)
        self._add_settled([self._extension(file) for file in kinds[EntryKind.EXTENSION]])
        self._add_dependencies()
        self._add_editable()
        self._add_settled(list(self._libraries(kinds[EntryKind.LIBRARY])))
        self._add_pure_bindings()
        self.all += [entry for entry in programs if entry.role is _UNUSED]
        self._add_gone()
        self._add_interpreter()

    def interpreter(self) -> EntryPoint | None:
        """The build's own, where its packages are of no use without it."""
        python = self._build.interpreter
        used = self._build.layout is Layout.VENV or any(e.before and e.site for e in self.all)
        if python and used and (load := self._processes.interpreter):
            return EntryPoint(NativeFile(python.path), EntryKind.PROGRAM, load, None, _REQUIRED)
        return None

    def importance(self, entry: EntryPoint) -> Answer:
        if entry.role is None:
            if entry.kind is EntryKind.LIBRARY and not self._is_named(entry):
                entry.role = _UNUSED
            else:
                self.tracer.examine(entry)
        assert entry.role
        return entry.role

    def is_used(self, entry: EntryPoint) -> bool:
        """Whether it is at least optional, which is known without following any source."""
        if entry.role:
            return entry.role.level >= Importance.OPTIONAL
        return entry.kind is not EntryKind.LIBRARY or self._is_named(entry)

    def _program(self, file: NativeFile) -> EntryPoint:
        folder = os.path.dirname(file.path)
        given = self._build.layout is Layout.FILE
        offered = folder in self._folders("bin", "sbin") and not file.site
        role = _REQUIRED if given or offered else _UNUSED
        return EntryPoint(file, EntryKind.PROGRAM, self._processes.run(file.path), None, role)

    def _extension(self, file: NativeFile) -> EntryPoint:
        python = self._processes.python
        load = self._processes.open(python, file.path, imported=True)[0]
        entry = EntryPoint(
            file, EntryKind.EXTENSION, load, python, None if file.site else _OPTIONAL
        )
        entry.given = self._build.layout is Layout.FILE
        if entry.given and not file.site:
            entry.role = _REQUIRED
        return entry

    def _libraries(self, files: list[NativeFile]) -> Iterator[EntryPoint]:
        """Those that nothing loads. One that another needs waits, to be judged in its link map."""
        contents = {file: self._system.open(file.path) for file in files}
        needed = {n for elf in contents.values() if isinstance(elf, ElfFile) for n in elf.needed}

        def order(file: NativeFile) -> tuple[bool, bool]:
            elf = contents[file]
            name = (elf.soname if isinstance(elf, ElfFile) else None) or os.path.basename(file.path)
            return not file.site and self._standalone_role(file) is _UNUSED, name in needed

        for file in sorted(files, key=order):
            direct = self._build.layout is Layout.FILE or self._is_opened_at_start(file)
            if direct or contents[file] not in self._covered:
                entry = self._in_package(file) if file.site else self._standalone(file)
                if entry.role is not _UNUSED or is_clean(entry.load):
                    self._cover(entry.load)
                yield entry

    def _is_opened_at_start(self, file: NativeFile) -> bool:
        """Its package may open it before the link map that it is otherwise judged in exists."""
        if not file.site or not file.package:
            return False
        names = self._caches.sources.library_strings(file.site, file.package)
        return os.path.basename(file.path) in names

    def _in_package(self, file: NativeFile) -> EntryPoint:
        python = self._processes.python
        entry = EntryPoint(
            file, EntryKind.LIBRARY, self._processes.open(python, file.path)[0], python
        )
        entry.given = self._build.layout is Layout.FILE
        if is_clean(entry.load) or entry.given:
            return entry
        # A plugin that loads beside the rest of its package needs no look at the sources.
        beside = self._beside(file.package)
        if not self._is_named(entry):
            entry.role = _UNUSED
            if is_clean(load := self._processes.open(beside, file.path)[0]):
                entry.load, entry.before = load, beside
        return entry

    def _beside(self, package: str | None) -> Process:
        if package not in self._siblings:
            process = self._processes.python
            for entry in self.all:
                if entry.package == package and entry.before and is_clean(entry.load):
                    process = self._processes.open(process, entry.path, globally=True)[1]
            self._siblings[package] = process
        return self._siblings[package]

    def _standalone(self, file: NativeFile) -> EntryPoint:
        elf = self._system.open(file.path)
        embeds = isinstance(elf, ElfFile) and uses_python(elf)
        process = self._processes.python if embeds else self._processes.plain(file.path)
        role = self._standalone_role(file)
        if isinstance(process, Load):
            return EntryPoint(file, EntryKind.LIBRARY, process, None, role)
        load = self._processes.open(process, file.path)[0]
        if role is _OPTIONAL and load.failures and self._is_plugin(load, process):
            role = _UNUSED
        return EntryPoint(file, EntryKind.LIBRARY, load, process, role)

    def _is_plugin(self, load: Load, before: Process) -> bool:
        """Symbols that a package's libraries lack among themselves, as MKL's layers do, are left
        for a program to choose: files that were built together are no ABI break."""
        if not all(isinstance(each, Undefined) for each in load.failures):
            return False
        if load.root and load.root.elf and not load.root.elf.soname:
            return True  # It was linked as a module, which nothing is meant to link to.
        new = (each for each in load.link_map if not before.holds(each))
        paths = (each.path for each in new if not is_c_runtime(each.name))
        origins = [self._origins.origin(path) for path in paths]
        lacking = (f.immediate[:1] for f in load.failures if isinstance(f, Undefined))
        names = [reference.name for first in lacking for reference in first]
        defining = (
            file.path for file in self._build.files if exports(self._system.open(file.path), names)
        )
        return len(set(origins)) == 1 or origins[:1] in (
            [self._origins.origin(p)] for p in defining
        )

    def _standalone_role(self, file: NativeFile) -> Answer:
        layout, content = self._build.layout, self._system.open(file.path)
        if layout is Layout.FILE:
            return _REQUIRED
        special = isinstance(content, BadElfError) and content.defect is Defect.SPECIAL
        dangling = content is None and not _leads_to_store(self._caches.fs, file.path)
        folder = re.sub(r"(?<=/lib)/\w+-linux-gnu\w*$", "", os.path.dirname(file.path))
        if special or dangling or folder not in self._folders("lib", "lib64"):
            return _UNUSED
        # An environment's lib/ is many packages', with their optional back ends among them.
        return _OPTIONAL if layout is Layout.CONDA else _REQUIRED

    def _folders(self, *names: str) -> list[str]:
        """Where a build offers its programs or libraries."""
        outputs = self._build.outputs
        return [*outputs, *(f"{output}/{name}" for output in outputs for name in names)]

    def _is_named(self, entry: EntryPoint) -> bool:
        assert entry.site and entry.package
        sources = self._caches.sources
        return entry.given or sources.is_named(entry.site, entry.package, entry.path)

    def _doubt_guesses(self, entries: list[EntryPoint]) -> None:
        """A profile with no list of libraries is taken to have any. One that the build ships is
        more likely preloaded, so it counts as missing until the sources have been followed."""
        shipped = {os.path.basename(file.path) for file in self._build.files}
        for entry in entries:
            guessed = (e for e in entry.load.link_map if e.stand_in and e.stand_in.guessed)
            doubts = [
                Missing(e.parent, e.name, ())
                for e in guessed
                if e.name in shipped and not is_c_runtime(e.name)
            ]
            unsettled = doubts and entry.site and entry.role is None
            if unsettled and (entry.kind is EntryKind.EXTENSION or self._is_named(entry)):
                entry.load = entry.load._replace(failures=(*entry.load.failures, *doubts))

    def _add_settled(self, entries: list[EntryPoint]) -> None:
        if self._system.described:
            self._doubt_guesses(entries)
        failing = [e for e in entries if e.site and e.role is None and not is_clean(e.load)]
        others = self.tracer.settle(failing) if failing else []
        self._add(entries)
        known = {(entry.path, entry.load.failures) for entry in self.all}
        self._add(entry for entry in others if (entry.path, entry.load.failures) not in known)

    def _add_dependencies(self) -> None:
        """What the build's own modules load of packages that lie outside it."""
        build = self._build
        own = build.inside
        if (
            all(f"{site}/".startswith(own) for site in build.sites)
            and build.layout is not Layout.FILE
        ):
            return
        sources = self._caches.sources
        for module in build.modules:
            if build.layout is Layout.FILE or sources.may_import_from(build.sites, own, module):
                entries = self.tracer.entries_of([module], whole_package=False)
                outside = build.layout is Layout.FILE
                self._add(e for e in entries if outside or not e.path.startswith(own))

    def _add_editable(self) -> None:
        own = self._build.inside
        for module in self._build.editable:
            entries = self.tracer.entries_of([module], whole_package=False)
            self._add(entry for entry in entries if not entry.path.startswith(own))

    def _add_pure_bindings(self) -> None:
        """A package with no native file of its own may open the system's with `ctypes`."""
        build = self._build
        native = {file.package for file in build.files}
        shared = build.layout.is_environment
        for site in build.sites[:1]:
            tops = top_modules(site, self._caches.fs.names(site)) if shared else build.modules
            for top in (each for each in tops if "." not in each and each not in native):
                names = self._caches.sources.library_strings(site, top)
                if shared:
                    self._add(self._lacked_by(top, names))
                elif names:
                    known = {entry.path for entry in self.all}
                    entries = self.tracer.entries_of([top], whole_package=False)
                    self._add(entry for entry in entries if entry.path not in known)

    def _lacked_by(self, package: str, names: Collection[str]) -> Iterator[EntryPoint]:
        """An environment holds many such packages that are never imported, so none is required."""
        python, libraries = self._processes.python, (n for n in names if n.startswith("lib"))
        lacking = {n for n in libraries if self._processes.open(python, n)[0].failures}
        for entry in self.tracer.entries_of([package], whole_package=False) if lacking else ():
            if entry.role and os.path.basename(entry.path) in lacking and entry.load.failures:
                entry.role = entry.role._replace(level=min(entry.role.level, Importance.ATTEMPTED))
                yield entry

    def _add_gone(self) -> None:
        """A recorded file that is gone fails the import that loads it."""
        for site in self._build.sites:
            files = (NativeFile(path, site) for path in self.gone if path.startswith(f"{site}/"))
            for file in files:
                module = is_named_like_a_module(file.path)
                kind = EntryKind.EXTENSION if module else EntryKind.LIBRARY
                python = self._processes.python
                entry = EntryPoint(file, kind, self._processes.open(python, file.path)[0], python)
                if self.importance(entry).level is Importance.REQUIRED:
                    self.all.append(entry)
                else:
                    self.all += islice(self._failures_elsewhere(site, file), 1)

    def _failures_elsewhere(self, site: str, file: NativeFile) -> Iterator[EntryPoint]:
        """jax imports modules of jaxlib that jaxlib itself never does, and soundfile keeps its
        library in a package of its own."""
        owner, sources = self.gone[file.path], self._caches.sources
        for each in (owner, *self._origins.dependents(owner.name)):
            top = each.name.replace("-", "_")
            if each is owner:
                named = self._caches.fs.is_dir(f"{site}/{top}") or self._caches.fs.is_file(
                    f"{site}/{top}.py"
                )
                may_load = named and top != (file.package or "").lower()
            else:
                may_load = self._caches.fs.is_dir(f"{site}/{top}") and bool(
                    sources.importing(site, top, file.path)
                )
            if may_load:
                yield from (e for e in self.tracer.failures_of(top) if e.path == file.path)

    def _add_interpreter(self) -> None:
        python, entry = self._build.interpreter, self.interpreter()
        fails = python and entry and not python.assumed and not is_clean(entry.load)
        if entry and fails and all(each.path != entry.path for each in self.all):
            self.all.append(entry)

    def _add(self, entries: Iterable[EntryPoint]) -> None:
        for entry in entries:
            self.all.append(entry)
            if entry.role is not _UNUSED:
                self._cover(entry.load)

    def _cover(self, load: Load) -> None:
        self._covered.update(each.elf for each in load.link_map if each.elf)


def _leads_to_store(fs: FileSystem, link: str) -> bool:
    """Into a store path that is not there."""
    target = store_path(fs.real(link))
    return target is not None and not fs.exists(target)
