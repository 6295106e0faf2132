"""Which of a build's files are entry points, and how each loads."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.inventory.layout import top_modules
from gpuprobe.loader.assumed import is_c_runtime
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load, Missing, Undefined
from gpuprobe.loader.verdict import is_clean
from gpuprobe.model.build import Layout, NativeFile
from gpuprobe.model.importance import Answer, Caveat, Importance
from gpuprobe.model.nix_store import store_path
from gpuprobe.pyimport.finder import is_named_like_a_module
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.importance import Importances
from gpuprobe.resolve.kinds import exports, files_by_kind, uses_python
from gpuprobe.resolve.processes import Processes

if TYPE_CHECKING:
    from gpuprobe.pyimport.trace import Trace
    from gpuprobe.resolve.launchers import Launchers
    from gpuprobe.resolve.own_distribution import OwnDistribution


class EntryFinder:
    """One search for entry points. Each file is loaded alone, and traced only if that fails."""

    def __init__(self, processes: Processes, importances: Importances) -> None:
        self._processes, self._importances = processes, importances
        self._origins, self._gone = processes.origins, processes.gone
        self._build, self._system, self._fs = processes.build, processes.system, processes.fs
        self._sources = processes.caches.sources
        self._given = self._build.layout is Layout.FILE
        self.entries: list[EntryPoint] = []
        self.traces: dict[tuple[str, ...], Trace] = {}
        self.caveats: set[Caveat] = set()
        self._covered: set[ElfFile] = set()
        self._siblings: dict[str | None, Process] = {}

    def find(self, imports: Sequence[str]) -> EntryPoint | None:
        """Gathers what importing those modules loads; with none, all the entry points.
        Returns the interpreter's. `Resolution` describes what is gathered."""
        if imports:
            self._add(self._loaded_by(*imports))
        else:
            self._add_all()
        return self._add_interpreter()

    def _add_all(self) -> None:
        files = files_by_kind(self._processes, self._is_imported)
        programs = [self._program(file) for file in files[EntryKind.PROGRAM]]
        self._add(entry for entry in programs if not entry.unused)
        self._add_traced([self._extension(file) for file in files[EntryKind.EXTENSION]])
        self._add_dependencies()
        for module in self._build.editable:
            self._add_outside(module)
        self._add_traced(list(self._libraries(files[EntryKind.LIBRARY])))
        self._add_pure_bindings()
        self._add(entry for entry in programs if entry.unused)
        self._add_gone()

    def _program(self, file: NativeFile) -> EntryPoint:
        offered = os.path.dirname(file.path) in self._folders("bin", "sbin") and not file.site
        answer = Answer(Importance.REQUIRED if self._given or offered else Importance.UNUSED)
        return EntryPoint(*file, EntryKind.PROGRAM, self._processes.run(file.path), None, answer)

    def _extension(self, file: NativeFile) -> EntryPoint:
        python = self._processes.python
        load = self._processes.open(python, file.path, imported=True)[0]
        level = Importance.REQUIRED if self._given else Importance.OPTIONAL
        answer = None if file.site else Answer(level)
        return EntryPoint(*file, EntryKind.EXTENSION, load, python, answer, given=self._given)

    def _libraries(self, files: list[NativeFile]) -> Iterator[EntryPoint]:
        """Those that nothing loads. One that another needs waits, to be judged in its link map."""
        contents = {file: self._system.open(file.path) for file in files}
        needed = {n for elf in contents.values() if isinstance(elf, ElfFile) for n in elf.needed}

        def order(file: NativeFile) -> tuple[bool, bool]:
            elf = contents[file]
            name = (elf.soname if isinstance(elf, ElfFile) else None) or os.path.basename(file.path)
            unused = not file.site and self._standalone_importance(file) is Importance.UNUSED
            return unused, name in needed

        for file in sorted(files, key=order):
            if self._given or self._is_opened_at_start(file) or contents[file] not in self._covered:
                entry = self._in_package(file) if file.site else self._standalone(file)
                if not entry.unused or is_clean(entry.load):
                    self._cover(entry.load)
                yield entry

    def _is_opened_at_start(self, file: NativeFile) -> bool:
        """Its package may open it before the link map that it is otherwise judged in exists."""
        names = self._library_strings(file.site, file.package) if file.site and file.package else ()
        return os.path.basename(file.path) in names

    def _in_package(self, file: NativeFile) -> EntryPoint:
        python = self._processes.python
        load = self._processes.open(python, file.path)[0]
        entry = EntryPoint(*file, EntryKind.LIBRARY, load, python, given=self._given)
        if is_clean(load) or self._is_used(entry):
            return entry
        # A plugin may count on the rest of its package being loaded.
        beside = self._beside(file.package)
        if is_clean(load := self._processes.open(beside, file.path)[0]):
            entry = replace(entry, load=load, before=beside)
        return replace(entry, answer=self._importances.at_least(entry))

    def _beside(self, package: str | None) -> Process:
        if package not in self._siblings:
            process = self._processes.python
            for entry in self.entries:
                if entry.package == package and entry.before and is_clean(entry.load):
                    process = self._processes.open(process, entry.path, globally=True)[1]
            self._siblings[package] = process
        return self._siblings[package]

    def _standalone(self, file: NativeFile) -> EntryPoint:
        elf = self._system.open(file.path)
        embeds = isinstance(elf, ElfFile) and uses_python(elf)
        process = self._processes.python if embeds else self._processes.plain(file.path)
        level = self._standalone_importance(file)
        if isinstance(process, Load):
            return EntryPoint(*file, EntryKind.LIBRARY, process, None, Answer(level))
        load = self._processes.open(process, file.path)[0]
        if load.failures and self._has_conda_python():
            # conda's programs have lib/ in their RPATH, which what they open inherits.
            hosted = self._processes.open(self._processes.python, file.path)[0]
            if len(hosted.failures) <= len(load.failures):
                load, process = hosted, self._processes.python
        if level is Importance.OPTIONAL and load.failures and self._is_plugin(load, process):
            level = Importance.UNUSED
        entry = EntryPoint(*file, EntryKind.LIBRARY, load, process, Answer(level))
        return entry if is_clean(load) or entry.unused else self._launchers.hosted(entry)

    def _has_conda_python(self) -> bool:
        python = self._build.interpreter
        own = python is not None and python.path.startswith(self._build.inside)
        return own and self._build.layout is Layout.CONDA

    def _is_plugin(self, load: Load, before: Process) -> bool:
        """Symbols that a package's libraries lack among themselves, as MKL's layers do, are left
        for a program to choose: files that were built together are no ABI break."""
        undefined = [each for each in load.failures if isinstance(each, Undefined)]
        if len(undefined) < len(load.failures):
            return False
        if load.root and load.root.elf and not load.root.elf.soname:
            return True  # It was linked as a module, which nothing is meant to link to.
        new = (each for each in load.link_map if not before.holds(each))
        origins = [self._origins.origin(each.path) for each in new if not is_c_runtime(each.name)]
        names = [reference.name for each in undefined for reference in each.immediate[:1]]
        defining = (f for f in self._processes.files if exports(self._system.open(f.path), names))
        suppliers = ([self._origins.origin(file.path)] for file in defining)
        return len(set(origins)) == 1 or origins[:1] in suppliers

    def _standalone_importance(self, file: NativeFile) -> Importance:
        if self._given:
            return Importance.REQUIRED
        content = self._system.open(file.path)
        special = isinstance(content, BadElfError) and content.defect is Defect.SPECIAL
        dangling = content is None and not self._leads_to_absent_store_path(file.path)
        folder = re.sub(r"(?<=/lib)/\w+-linux-gnu\w*$", "", os.path.dirname(file.path))
        if special or dangling or folder not in self._folders("lib", "lib64"):
            return Importance.UNUSED
        # An environment's lib/ is many packages', with their optional back ends among them.
        return Importance.OPTIONAL if self._build.layout.is_environment else Importance.REQUIRED

    def _leads_to_absent_store_path(self, link: str) -> bool:
        target = store_path(self._fs.real(link))
        return target is not None and not self._fs.exists(target)

    def _folders(self, *names: str) -> list[str]:
        """Where a build offers its programs or libraries."""
        outputs = self._build.outputs
        return [*outputs, *(f"{output}/{name}" for output in outputs for name in names)]

    def _treat_assumed_as_missing(self, entries: list[EntryPoint]) -> Iterator[EntryPoint]:
        """A profile with no list of libraries is taken to have any. One that the build ships is
        more likely preloaded, so it counts as missing until the sources have been traced."""
        shipped = {os.path.basename(file.path) for file in self._processes.files}
        for entry in entries:
            guessed = (e for e in entry.load.link_map if e.stand_in and e.stand_in.guessed)
            doubted = (e for e in guessed if e.name in shipped and not is_c_runtime(e.name))
            missing = tuple(Missing(each.parent, each.name, ()) for each in doubted)
            if missing and not entry.answer and self._is_used(entry):
                load = entry.load._replace(failures=entry.load.failures + missing)
                entry = replace(entry, load=load)
            yield entry

    def _add_traced(self, entries: list[EntryPoint]) -> None:
        """Those of a package that fail alone are loaded again, after what it loads first."""
        if self._system.described:
            entries = list(self._treat_assumed_as_missing(entries))
        by_root: dict[str, list[EntryPoint]] = {}
        traced: dict[EntryPoint, EntryPoint] = {}
        for entry in (each for each in entries if not each.answer and not is_clean(each.load)):
            if imported := self._distribution.as_imported(entry):
                traced[entry] = imported
            else:
                by_root.setdefault(self._importances.tracer.root_of(entry), []).append(entry)
        others: list[EntryPoint] = []
        for root, failing in by_root.items():
            tracer = self._importances.tracer
            if (root,) not in self.traces:
                preloaded, caveats = tracer.preloaded(root, failing)
                traced.update(preloaded)
                self.caveats.update(caveats)
            if rest := [entry for entry in failing if entry not in traced]:
                later = self._distribution.after_another
                traced.update((entry, later(tracer.as_imported(entry))) for entry in rest)
                others += map(later, self._failures_of(root))
        self._add(traced.get(entry, entry) for entry in entries)
        known = {(entry.path, entry.load.failures) for entry in self.entries}
        self._add(entry for entry in others if (entry.path, entry.load.failures) not in known)

    @cached_property
    def _distribution(self) -> OwnDistribution:
        from gpuprobe.resolve.own_distribution import OwnDistribution

        return OwnDistribution(self._processes, self._importances.tracer, self._trace, self.caveats)

    @cached_property
    def _launchers(self) -> Launchers:
        from gpuprobe.resolve.launchers import Launchers

        return Launchers(self._processes, self.entries)

    def _add_dependencies(self) -> None:
        """What the build's own modules load of packages that lie outside it."""
        sites, own = self._build.sites, self._build.inside
        inside = [site for site in sites if f"{site}/".startswith(own)]
        for module in self._build.modules if self._given or len(inside) < len(sites) else ():
            if self._given:
                self._add(self._loaded_by(module))
                continue
            if self._sources.may_import_from(sites, own, module):
                self._add_outside(module)
            for site in inside:
                self.caveats.update(self._sources.search_caveats(site, module.partition(".")[0]))

    def _add_outside(self, module: str) -> None:
        self._add(e for e in self._loaded_by(module) if not e.path.startswith(self._build.inside))

    def _add_pure_bindings(self) -> None:
        """A package with no native file of its own may open the system's with `ctypes`."""
        build = self._build
        native = {file.package for file in self._processes.files}
        shared = build.layout.is_environment
        for site in build.main_sites:
            tops = top_modules(self._fs, site, self._fs.names(site)) if shared else build.modules
            for top in (each for each in tops if "." not in each and each not in native):
                names = self._library_strings(site, top)
                if shared:
                    self._add(self._failed_bindings(top, names))
                elif names:
                    known = {entry.path for entry in self.entries}
                    self._add(entry for entry in self._loaded_by(top) if entry.path not in known)

    def _failed_bindings(self, package: str, names: Iterable[str]) -> Iterator[EntryPoint]:
        """An environment holds many such packages that are never imported, so none is required."""
        python, libraries = self._processes.python, (n for n in names if n.startswith("lib"))
        lacking = {n for n in libraries if self._processes.open(python, n)[0].failures}
        for entry in self._loaded_by(package) if lacking else ():
            if os.path.basename(entry.path) in lacking and entry.load.failures:
                answer = self._importances.of(entry).at_most(Importance.ATTEMPTED)
                yield replace(entry, answer=answer)

    def _add_gone(self) -> None:
        """A recorded file that is gone fails the import that loads it."""
        for site in self._build.sites:
            for path in (each for each in self._gone if each.startswith(f"{site}/")):
                kind = EntryKind.EXTENSION if is_named_like_a_module(path) else EntryKind.LIBRARY
                python = self._processes.python
                entry = EntryPoint(path, site, kind, self._processes.open(python, path)[0], python)
                if self._is_used(entry) or self._sources.composing(site, entry.package or "", path):
                    self._trace(self._importances.tracer.root_of(entry))
                    entry = self._importances.tracer.as_imported(entry)
                answer = self._importances.of(entry)
                self.caveats.update(answer.caveats)
                required = answer.level is Importance.REQUIRED
                self._add([entry] if required else islice(self._failures_elsewhere(site, entry), 1))

    def _failures_elsewhere(self, site: str, gone: EntryPoint) -> Iterator[EntryPoint]:
        """jax imports modules of jaxlib that jaxlib itself never does, and soundfile keeps its
        library in a package of its own."""
        owner = self._gone[gone.path]
        for each in (owner, *self._origins.dependents(owner.name)):
            top = each.name.replace("-", "_")
            may_load = self._fs.is_dir(f"{site}/{top}")
            if each is owner:
                named = may_load or self._fs.is_file(f"{site}/{top}.py")
                may_load = named and top != (gone.package or "").lower()
            elif may_load:
                may_load = self._is_imported(site, top, gone.path, by_string=True)
            if may_load:
                yield from (entry for entry in self._failures_of(top) if entry.path == gone.path)

    def _add_interpreter(self) -> EntryPoint | None:
        """It is an entry point of its own only if it fails."""
        python, entries = self._build.interpreter, self.entries
        used = self._build.layout is Layout.VENV or any(e.before and e.site for e in entries)
        if not (python and used and (load := self._processes.interpreter)):
            return None
        answer = Answer(Importance.REQUIRED)
        entry = EntryPoint(python.path, None, EntryKind.PROGRAM, load, None, answer)
        if not (python.assumed or is_clean(load) or any(e.path == entry.path for e in entries)):
            entries.append(entry)
        return entry

    def _add(self, entries: Iterable[EntryPoint]) -> None:
        for entry in entries:
            self.entries.append(entry)
            if not entry.unused:
                self._cover(entry.load)

    def _cover(self, load: Load) -> None:
        self._covered.update(each.elf for each in load.link_map if each.elf)

    # Each question to the sources keeps its caveats, also where it finds no entry point.

    def _trace(self, *modules: str) -> Trace:
        self.traces[modules] = self._importances.tracer.trace(modules)
        return self.traces[modules]

    def _loaded_by(self, *modules: str) -> Iterator[EntryPoint]:
        self._trace(*modules)
        return self._importances.tracer.entries_of(modules, whole_package=False)

    def _failures_of(self, module: str) -> list[EntryPoint]:
        self._trace(module)
        return self._importances.tracer.failures_of(module)

    def _is_used(self, entry: EntryPoint) -> bool:
        answer = self._importances.at_least(entry)
        self.caveats.update(answer.caveats)
        return answer.level is not Importance.UNUSED

    def _is_imported(self, site: str, package: str, path: str, by_string: bool = False) -> bool:
        importers = self._sources.importing(site, package, path, by_string)
        self.caveats.update(self._sources.search_caveats(site, package))
        return bool(importers)

    def _library_strings(self, site: str, package: str) -> frozenset[str]:
        names = self._sources.library_strings(site, package)
        for path in (f"{site}/{package}/__init__.py", f"{site}/{package}.py"):
            self.caveats.update(self._sources.read_caveats(path))
        return names
