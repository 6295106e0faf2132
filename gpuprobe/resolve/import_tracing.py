"""Follows Python packages' sources, for the entry points that cannot be judged without them."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence

from gpuprobe.folders import innermost
from gpuprobe.fs.base import FileSystem
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Failure, Missing, Refused
from gpuprobe.loader.verdict import is_clean, is_refused
from gpuprobe.model.build import Inventory, NativeFile
from gpuprobe.model.importance import Answer, Importance
from gpuprobe.pyimport.finder import Finder, is_named_like_a_module, module_name
from gpuprobe.pyimport.importer import Importer
from gpuprobe.pyimport.native import Setting
from gpuprobe.pyimport.sources import is_test
from gpuprobe.pyimport.standard import Standard
from gpuprobe.pyimport.trace import Attempt, Trace
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.processes import Processes
from gpuprobe.resolve.supplier_table import is_add_on

_MOST_IMPORTERS = 12


class ImportTracer:
    def __init__(
        self, caches: Caches, build: Inventory, processes: Processes, gone: Collection[str]
    ) -> None:
        self._build, self._processes = build, processes
        self._fs, self._sources = caches.fs, caches.sources
        python = build.interpreter
        at_hand = python and not python.assumed and not processes.system.described
        self._setting = Setting(
            Finder(caches.fs, processes.suffixes, gone),
            self._sources,
            processes.open,
            build.inside,
            f"{python.stdlib}/lib-dynload" if python and python.stdlib and at_hand else None,
            self._damaged_packages(gone),
        )
        self._gone = frozenset(map(os.path.basename, gone))
        self._dependencies = caches.dependencies
        self._importers: dict[tuple[str, ...], Importer] = {}
        self._forks: dict[tuple[str, str, str], Importer] = {}
        self._roles: dict[Attempt, Answer] = {}

    @property
    def traces(self) -> list[Trace]:
        return [importer.trace for importer in self._importers.values()]

    @property
    def unread_folders(self) -> set[str]:
        return self._setting.finder.unread

    def entries_of(self, modules: Sequence[str], *, whole_package: bool) -> Iterator[EntryPoint]:
        """What importing `modules` in one process loads."""
        by_file: dict[Hashable, list[Attempt]] = {}
        for attempt in self._imported(tuple(modules)).trace.attempts:
            by_file.setdefault(self._identity(attempt.path), []).append(attempt)
        for attempts in by_file.values():
            attempt, role = self._outcome(attempts, whole_package)
            # Packages probe for libraries by name: only a miss that is fatal is worth a word.
            exists = self._processes.system.open(attempt.path) if "/" in attempt.path else None
            if exists or attempt.imported or role.level is Importance.REQUIRED:
                yield self._entry(attempt, role)

    def settle(self, entries: Sequence[EntryPoint]) -> list[EntryPoint]:
        """Load each again, after what its package loads first. Returns other failures seen."""
        by_root: dict[str, list[EntryPoint]] = {}
        for entry in entries:
            by_root.setdefault(_root_of(self._fs, entry), []).append(entry)
        others: list[EntryPoint] = []
        for root, failing in by_root.items():
            unsettled = failing if (root,) in self._importers else self._try_preloads(root, failing)
            for entry in unsettled:
                self.examine(entry)
            if unsettled:
                others += self.failures_of(root)
        return others

    def process_after(self, entry: EntryPoint, library: str) -> Process:
        """Once the import that loads the entry point is over, and its package has run what it
        has for preloading that library: a plugin's host calls such functions."""
        root = _root_of(self._fs, entry)
        known = self._importers.values()
        loaders = (i for i in known if any(a.load is entry.load for a in i.trace.attempts))
        fork = (next(loaders, None) or self._imported((root,))).fork()
        fork.follow_functions(root, os.path.basename(library).partition(".so")[0] + ".so")
        return fork.trace.process

    def failures_of(self, root: str) -> list[EntryPoint]:
        entries = self.entries_of([root], whole_package=True)
        return [entry for entry in entries if not is_clean(entry.load)]

    def examine(self, entry: EntryPoint) -> None:
        """Find its role and, unless it is known to load, how it really loads."""
        assert entry.site
        root = _root_of(self._fs, entry)
        base = self._imported((root,))
        attempts = self._attempts_at(entry, base.trace)
        settled = (
            is_clean(a.load) or self._role(a, True).level is Importance.REQUIRED for a in attempts
        )
        process = base.trace.process
        for name in () if any(settled) else self._importers_of(entry):
            fork = self._fork(root, name)
            if not self._attempts_at(entry, fork.trace):
                fork = self._fork(root, name, os.path.basename(entry.path).partition(".")[0])
            found = self._attempts_at(entry, fork.trace)
            for attempt, role in fork.trace.roles(found).items():
                self._roles[attempt] = self._role_in(name, attempt, role)
            attempts += found
            process = fork.trace.process
            if any(each.direct and each.importer.path for each in found):
                break
        if attempts:
            attempt, role = self._outcome(attempts, True)
            load, before = attempt.load, attempt.before
        else:
            imported = entry.kind is EntryKind.EXTENSION
            load, before = self._processes.open(process, entry.path, imported)[0], process
            role = Answer(Importance.OPTIONAL)
        if not is_clean(entry.load):
            entry.load, entry.before = load, before
        entry.role = role._replace(level=Importance.REQUIRED) if entry.given else role

    def _role_in(self, module: str, attempt: Attempt, role: Answer) -> Answer:
        """Nothing says that this module is imported. If it catches the failure to raise an error
        of its own, it expects to be without something, though not to be damaged."""
        fails = role.level is Importance.REQUIRED and attempt.importer.name == module
        if fails and any(map(self._is_damage, attempt.load.failures)):
            return role._replace(chain=(f"import {module}",))
        return role._replace(level=Importance.OPTIONAL)

    def _is_damage(self, failure: Failure) -> bool:
        gone = isinstance(failure, Missing) and os.path.basename(failure.name) in self._gone
        return gone or isinstance(failure, Refused)

    def _try_preloads(self, root: str, entries: list[EntryPoint]) -> list[EntryPoint]:
        """Follow the import only until all of them load, which is early in a healthy package."""
        waiting = {self._identity(entry.path): entry for entry in entries}
        tried = set()

        def enough(trace: Trace) -> bool:
            last = trace.attempts[-1]
            for key, entry in list(waiting.items()):
                load, before = last.load, last.before
                if key != self._identity(last.path):
                    unmet = (
                        isinstance(f, Missing) and not trace.process.has(f.name)
                        for f in entry.load.failures
                    )
                    if key in tried or is_refused(last.load) or all(unmet):
                        continue
                    before = trace.process
                    load = self._processes.open(
                        before, entry.path, entry.kind is EntryKind.EXTENSION
                    )[0]
                else:
                    tried.add(key)
                if is_clean(load) and not any(
                    a.fatal and is_refused(a.load) for a in trace.attempts
                ):
                    entry.load, entry.before = load, before
                    del waiting[key]
            return not waiting

        importer = self._new_importer()
        if not importer.follow([root], enough).stopped:
            self._keep((root,), importer)
        return list(waiting.values())

    def _imported(self, modules: tuple[str, ...]) -> Importer:
        if modules not in self._importers:
            importer = self._new_importer()
            importer.follow(modules)
            self._keep(modules, importer)
        return self._importers[modules]

    def _fork(self, root: str, module: str, word: str = "") -> Importer:
        """Once `module` is imported too, and its functions that speak of `word` are called."""
        if (root, module, word) not in self._forks:
            if word:
                fork = self._fork(root, module).fork()
                fork.follow_functions(module, word)
            else:
                fork = self._imported((root,)).fork()
                fork.follow([module])
            self._forks[root, module, word] = fork
        return self._forks[root, module, word]

    def _keep(self, modules: tuple[str, ...], importer: Importer) -> None:
        self._importers[modules] = importer
        self._roles.update(importer.trace.roles(importer.trace.attempts))

    def _new_importer(self) -> Importer:
        processes, build = self._processes, self._build
        standard = Standard(
            self._setting.finder.fs,
            processes.version,
            str(processes.python.search.runtime.architecture),
            processes.system.host.environment,
            build.sites,
            (*build.outputs, *build.inputs, *build.sites),
        )
        return Importer(self._setting, standard, processes.python, self._dependencies)

    def _damaged_packages(self, gone: Collection[str]) -> dict[str, set[str]]:
        modules: dict[str, set[str]] = {}
        for file in (NativeFile(path, self._site_of(path)) for path in gone):
            package = file.package or ""
            if file.site and package.isidentifier() and is_named_like_a_module(file.path):
                if package not in modules:
                    present = self._sources.contents(file.site, package).libraries
                    modules[package] = {module_name(path, file.site) for path in present}
                modules[package].add(module_name(file.path, file.site))
        return modules

    def _importers_of(self, entry: EntryPoint) -> list[str]:
        """The modules that may load it, nearest first, and last an extension module itself."""
        assert entry.site and entry.package
        extension = entry.kind is EntryKind.EXTENSION
        find = self._sources.importing if extension else self._sources.naming
        paths = find(entry.site, entry.package, entry.path)
        paths.sort(key=lambda path: -len(os.path.commonpath([path, entry.path])))
        paths = [*paths[:_MOST_IMPORTERS], *([entry.path] if extension else [])]
        return [module_name(path, entry.site) for path in paths]

    def _attempts_at(self, entry: EntryPoint, trace: Trace) -> list[Attempt]:
        key = self._identity(entry.path)
        return [each for each in trace.attempts if self._identity(each.path) == key]

    def _outcome(self, attempts: Iterable[Attempt], whole_package: bool) -> tuple[Attempt, Answer]:
        """A failure that is swallowed and then retried with success is no failure."""
        roles = {each: self._role(each, whole_package) for each in attempts}
        fatal = [
            a
            for a, role in roles.items()
            if role.level is Importance.REQUIRED and is_refused(a.load)
        ]
        clean = [each for each in roles if is_clean(each.load)]
        attempt = max(fatal or clean or roles, key=lambda each: roles[each].level)
        return attempt, roles[attempt]._replace(level=max(role.level for role in roles.values()))

    def _role(self, attempt: Attempt, whole_package: bool) -> Answer:
        role = self._roles[attempt]
        importer, failures = attempt.importer, attempt.load.failures
        if failures and all(isinstance(f, Missing) and is_add_on(f.name) for f in failures):
            return role  # Bindings for an add-on are imported only by those who install it.
        if whole_package and attempt.direct and importer.path and not self._is_test(importer.path):
            chain = role.chain if role.level > Importance.OPTIONAL else (f"import {importer.name}",)
            owned = importer.path.startswith(self._setting.own)
            return Answer(Importance.REQUIRED, chain, role.lazy) if owned else role
        return role

    def _is_test(self, path: str) -> bool:
        return is_test(path, self._site_of(path) or os.path.dirname(path))

    def _entry(self, attempt: Attempt, role: Answer) -> EntryPoint:
        kind = EntryKind.EXTENSION if attempt.imported else EntryKind.LIBRARY
        file = NativeFile(attempt.path, self._site_of(attempt.path))
        entry = EntryPoint(file, kind, attempt.load, attempt.before, role)
        if is_refused(attempt.load):
            alone = self._processes.open(self._processes.python, attempt.path, attempt.imported)
            entry.out_of_order = is_clean(alone[0])
        return entry

    def _site_of(self, path: str) -> str | None:
        return innermost(self._build.sites, path)

    def _identity(self, path: str) -> Hashable:
        return (self._processes.system.open(path) if "/" in path else None) or path


def _root_of(fs: FileSystem, entry: EntryPoint) -> str:
    """What a user imports first: the outermost package on the way that is not a namespace."""
    assert entry.site and entry.package
    parts = entry.path[len(entry.site) + 1 :].split("/")[:-1]
    for depth in range(1, len(parts) + 1):
        if fs.is_file("/".join([entry.site, *parts[:depth], "__init__.py"])):
            return ".".join(parts[:depth])
    return entry.package
