"""Traces Python imports, for the entry points that cannot be judged without them."""

from __future__ import annotations

import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

from gpuprobe.elf import soname
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Failure, Load, Missing, MissingVersion, Refused, Undefined
from gpuprobe.loader.verdict import is_clean, is_refused
from gpuprobe.model.build import Layout, NativeFile
from gpuprobe.model.chain import ImportStep
from gpuprobe.model.importance import Answer, Caveat, Doubt, Importance, Unseen
from gpuprobe.pyimport.effects import Effects
from gpuprobe.pyimport.finder import Finder, is_named_like_a_module, module_name
from gpuprobe.pyimport.importer import Importer
from gpuprobe.pyimport.sources import is_test
from gpuprobe.pyimport.state import Startup
from gpuprobe.pyimport.trace import Attempt, Lapse, Trace
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.kinds import exports
from gpuprobe.resolve.processes import Processes
from gpuprobe.resolve.supplier_table import is_add_on

if TYPE_CHECKING:
    from gpuprobe.pyimport.version_guards import VersionGuard

_MOST_IMPORTERS = 12
_UNDECIDED = "loads it under a condition that gpuprobe cannot decide"
_MAY_PRELOAD = "preloads what it needs under a condition that gpuprobe cannot decide"
_NATIVE = "is native code that can open libraries itself"


class ImportTracer:
    """Turns traces of imports into entry points and answers. Each trace is made once."""

    def __init__(self, processes: Processes, gone: Collection[str]) -> None:
        build, caches = processes.build, processes.caches
        self._build, self._processes = build, processes
        self._fs, self._sources = caches.fs, caches.sources
        python = build.interpreter
        at_hand = python and not python.assumed and not processes.system.described
        self._effects = Effects(
            Finder(caches.fs, processes.suffixes, gone),
            self._sources,
            processes.open,
            build.inside,
            [f"{python.stdlib}/lib-dynload"] if python and python.stdlib and at_hand else [],
            self._damaged_packages(gone),
        )
        self._gone = frozenset(map(os.path.basename, gone))
        self._dependencies = caches.dependencies
        self._importers: dict[tuple[str, ...], Importer] = {}
        self._forks: dict[tuple[tuple[str, ...], str, str], Importer] = {}
        self._answers: dict[Attempt, Answer] = {}
        self._naming: dict[Hashable, dict[str, list[str]]] = {}
        """For each file name, the sources that may load it, under each folder that holds them."""

    def root_of(self, entry: EntryPoint) -> str:
        """What a user imports first: the outermost package on the way that is not a namespace."""
        assert entry.site and entry.package
        parts = entry.path[len(entry.site) + 1 :].split("/")[:-1]
        for depth in range(1, len(parts) + 1):
            if self._fs.is_file("/".join([entry.site, *parts[:depth], "__init__.py"])):
                return ".".join(parts[:depth])
        return entry.package

    def trace(self, modules: tuple[str, ...]) -> Trace:
        return self._imported(modules).trace

    def entries_of(self, modules: tuple[str, ...], *, whole_package: bool) -> Iterator[EntryPoint]:
        """What importing `modules` in one process loads."""
        by_file: dict[Hashable, dict[Attempt, Answer]] = {}
        for each in self.trace(modules).attempts:
            answer = self._for_package(each) if whole_package else self._answers[each]
            by_file.setdefault(self._identity(each.path), {})[each] = answer
        for attempt, answer in map(_decisive, by_file.values()):
            answer = self._with_doubts(attempt, answer, self._imported(modules), modules)
            # Packages probe for libraries by name: only a miss that may be fatal is worth a word.
            exists = self._processes.system.open(attempt.path) if "/" in attempt.path else None
            raised = any(each.kind is Unseen.RAISE for each in attempt.handlers)
            if exists or attempt.imported or raised or answer.level is Importance.REQUIRED:
                yield self._entry(attempt, answer, modules)
            if answer.level is Importance.REQUIRED and is_clean(attempt.load):
                entry = self._entry(attempt, answer, modules)
                yield from filter(None, [self._without_preload(entry, modules, attempt)])

    def _without_preload(
        self, entry: EntryPoint, modules: tuple[str, ...], attempt: Attempt | None = None
    ) -> EntryPoint | None:
        """A file that loads, at an attempt or else at the end of an import, as it fails without
        a preload that may be skipped. None if it needs no such preload."""
        importer, answer = self._imported(modules), entry.answer or Answer(Importance.OPTIONAL)
        trace = importer.trace
        earlier = trace.attempts[: trace.attempts.index(attempt) if attempt else None]
        processes = [*(a.before for a in earlier), attempt.before if attempt else trace.process]
        for preload, after in zip(earlier, processes[1:], strict=True):
            if preload.conditional and not any(a.sure and a.path == preload.path for a in earlier):
                without = self._loaded_in(preload.before, entry)
                left = self._loaded_in(after, entry).load.failures
                if is_refused(without.load) and len(left) < len(without.load.failures):
                    lapse = Lapse(Unseen.SKIP, preload.place, preload.module, _MAY_PRELOAD)
                    excuses = tuple(importer.lapses.doubts([lapse]))
                    answer = answer._replace(excuses=excuses, undecided=modules)
                    return replace(without, answer=answer)
        return None

    def failures_of(self, module: str) -> list[EntryPoint]:
        entries = self.entries_of((module,), whole_package=True)
        return [entry for entry in entries if not is_clean(entry.load)]

    def out_of_sight(
        self, modules: tuple[str, ...], known: Sequence[EntryPoint]
    ) -> Iterator[EntryPoint]:
        """The files that cannot load, of packages in which the trace has lost an import."""
        trace, doubts = self.trace(modules), self.lost_imports(modules)
        seen = {self._identity(each.path) for each in trace.attempts}
        seen.update(self._identity(each.path) for each in known)
        loaded = {file.elf for each in trace.attempts for file in each.load.link_map if file.elf}
        for package in dict.fromkeys(name for each in doubts for name in each.packages):
            site = next((s for s in self._build.sites if self._fs.is_dir(f"{s}/{package}")), None)
            for path in self._sources.contents(site, package).libraries if site else ():
                assert site
                elf = self._processes.system.open(path)
                if is_test(path, site) or (elf or path) in seen or elf in loaded:
                    continue
                init = f"PyInit_{os.path.basename(path).partition('.')[0]}".encode()
                imported = exports(elf, [init])
                if reaching := [
                    each for each in doubts if _may_reach(each, package, path, imported)
                ]:
                    load = self._processes.open(trace.process, path, imported)[0]
                    kind = EntryKind.EXTENSION if imported else EntryKind.LIBRARY
                    entry = EntryPoint(path, site, kind, load, trace.process, imports=modules)
                    failing = entry if is_refused(load) else self._without_preload(entry, modules)
                    if failing and (answer := self._lost(failing, reaching, modules)):
                        yield replace(failing, answer=answer.unproved())

    def lost_imports(self, modules: tuple[str, ...]) -> list[Doubt]:
        """Where importing these may load native code that the trace does not show."""
        importer = self._imported(modules)
        doubts = importer.lapses.doubts(importer.trace.lapses)
        return [each for each in doubts if each.kind not in (Unseen.CATCH, Unseen.TRIED_IMPORT)]

    def _lost(
        self, entry: EntryPoint, doubts: Sequence[Doubt], modules: tuple[str, ...]
    ) -> Answer | None:
        """An import whose name is known is followed now, to see whether it leads to the file."""

        def reaches(fork: Importer) -> bool:
            new = fork.trace.lapses[len(self.trace(modules).lapses) :]
            unread = {each.place[0].top for each in new if each.place[0].path.endswith(".pyc")}
            attempts = self._attempts_at(entry, fork.trace)
            return entry.package in unread or any(is_refused(each.load) for each in attempts)

        def leads(doubt: Doubt) -> bool:
            return any(reaches(self._fork(modules, n)) for n in doubt.names[:_MOST_IMPORTERS])

        kept = tuple(d for d in doubts if d.kind is not Unseen.NAMED_IMPORT or leads(d))
        chain = tuple(map(ImportStep.of, modules[:1]))
        return Answer(Importance.OPTIONAL, chain, doubts=kept, undecided=modules) if kept else None

    def _with_doubts(
        self, attempt: Attempt, answer: Answer, importer: Importer, modules: tuple[str, ...]
    ) -> Answer:
        """All that could change the outcome of a failed attempt. `doubts` weighs it."""
        if not is_refused(attempt.load):
            return answer
        trace, required = importer.trace, answer.level is Importance.REQUIRED
        catching = [each for each in attempt.handlers if required and each.kind is Unseen.CATCH]
        raising = [each for each in attempt.handlers if not required and each.kind is Unseen.RAISE]
        if required and trace.roles([attempt])[attempt].level is not Importance.REQUIRED:
            modules = (attempt.importer.name,)  # It is required by that module alone.
            catching = [each for each in catching if each.importing is attempt.importer]
        elif attempt.fatal and not required:
            raising = [Lapse(Unseen.SKIP, attempt.place, attempt.module, _UNDECIDED)]
        doubts, excuses = (tuple(importer.lapses.doubts(each)) for each in (raising, catching))
        if required or _breaks_abi(attempt.load):
            excuses += self._preloading(importer, attempt.module.top, attempt)
        undecided = modules if doubts or excuses else ()
        return answer._replace(doubts=doubts, excuses=excuses, undecided=undecided)

    def _preloading(
        self, importer: Importer, package: str, attempt: Attempt | None
    ) -> tuple[Doubt, ...]:
        """What may have loaded a library unseen, before an attempt or else by the trace's end."""
        trace = importer.trace
        before = trace.attempts[: trace.attempts.index(attempt) if attempt else None]
        own = (each for each in before if each.module.top == package and is_clean(each.load))
        doubts = importer.lapses.doubts(trace.lapses[: attempt.earlier if attempt else None])
        native = (Doubt(Unseen.NATIVE, each.path, 0, _NATIVE) for each in own)
        return (*native, *filter(self._could_matter, doubts))

    def _could_matter(self, doubt: Doubt) -> bool:
        """Before a load, an import that was passed over matters if its module loads something."""
        if doubt.kind not in (Unseen.NAMED_IMPORT, Unseen.TRIED_IMPORT):
            return True
        for name in doubt.names:
            folders: Sequence[str] = self._build.sites
            for part in name.split("."):
                if not (file := self._effects.finder.find(part, folders)):
                    break
                if file.path.endswith(".py") and self._sources.outline(file.path).has_opener:
                    return True
                folders = file.folders
        return False

    def after_preloads(self, entry: EntryPoint, library: str) -> Trace:
        """The import that loads the entry point, and then whatever its package has for
        preloading that library: a plugin's host calls such functions."""
        root = self.root_of(entry)
        fork = self._imported(entry.imports or (root,)).fork()
        fork.follow_functions(root, f"{soname.stem(library)}.so")
        return fork.trace

    def version_guard(
        self, name: str, versions: Mapping[str, str], *, fails: bool
    ) -> VersionGuard | None:
        """Where the package `fails` already, a guard changes no verdict. Then all that it
        imports is followed a second time only if a first look finds one."""
        if fails and not self._imported((name,)).before(name).version_guard(name, versions):
            return None
        return self._new_importer().version_guard(name, versions)

    def importance(self, entry: EntryPoint) -> Answer:
        return self._examine(entry)[1]

    def as_imported(self, entry: EntryPoint) -> EntryPoint:
        """An entry point that fails alone, with its importance and the load that it really gets."""
        attempt, answer, process = self._examine(entry)
        if attempt:
            entry = replace(entry, load=attempt.load, before=attempt.before, answer=answer)
        else:
            entry = replace(self._loaded_in(process, entry), answer=answer)
        if is_refused(entry.load):
            return entry
        root = (self.root_of(entry),)
        seen = self._attempts_at(entry, self.trace(root))
        failing = None if seen else self._without_preload(entry, root)
        if failing and (lost := self._lost(failing, self._reaching(entry, root), root)):
            return replace(failing, answer=lost.unproved())
        return replace(entry, answer=answer._replace(doubts=(), excuses=(), undecided=()))

    def _reaching(self, entry: EntryPoint, modules: tuple[str, ...]) -> list[Doubt]:
        """What importing these has lost, and may be the load of this file."""
        file = entry.package or "", entry.path, entry.kind is EntryKind.EXTENSION
        return [each for each in self.lost_imports(modules) if _may_reach(each, *file)]

    def _examine(self, entry: EntryPoint) -> tuple[Attempt | None, Answer, Process]:
        """Its package is imported. Unless that decides it, so are the modules that name it."""
        assert entry.site and entry.package
        root = self.root_of(entry)
        trace = self.trace((root,))
        caveats, importer = set(trace.caveats), self._imported((root,))
        forks: dict[Attempt, tuple[Importer, tuple[str, ...]]] = {}
        answers = {each: self._for_package(each) for each in self._attempts_at(entry, trace)}
        if not any(is_clean(a.load) or answers[a].level is Importance.REQUIRED for a in answers):
            for name in self._importers_of(entry):
                fork = self._fork((root,), name)
                if not self._attempts_at(entry, fork.trace):
                    stem = os.path.basename(entry.path).partition(".")[0]
                    fork = self._fork((root,), name, stem)
                trace = fork.trace
                found = trace.roles(self._attempts_at(entry, trace))
                for each, answer in found.items():
                    answers[each] = self._for_package(each, self._in_module(name, each, answer))
                    forks[each] = fork, (name,)
                caveats.update(trace.caveats)
                if any(each.direct and each.importer.path for each in found):
                    break
            caveats.update(self._sources.search_caveats(entry.site, entry.package))
        attempt, answer = _decisive(answers) if answers else (None, Answer(Importance.OPTIONAL))
        if attempt and (attempt not in forks or answer.level is Importance.REQUIRED):
            answer = self._with_doubts(attempt, answer, *forks.get(attempt, (importer, (root,))))
        elif is_refused(load := attempt.load if attempt else entry.load):
            if lost := self._lost(entry, self._reaching(entry, (root,)), (root,)):
                answer = answer._replace(doubts=lost.doubts, undecided=lost.undecided)
            last, modules = forks[attempt] if attempt else (importer, (root,))
            if _breaks_abi(load) and (excuses := self._preloading(last, entry.package, attempt)):
                answer = answer._replace(excuses=excuses, undecided=answer.undecided or modules)
        answer = answer._replace(level=Importance.REQUIRED) if entry.given else answer
        return attempt, answer.with_caveats(caveats), trace.process

    def _in_module(self, module: str, attempt: Attempt, answer: Answer) -> Answer:
        """Nothing says that this module is imported. If it catches the failure to raise an error
        of its own, it expects to be without something, though not to be damaged."""
        fails = answer.level is Importance.REQUIRED and attempt.importer.name == module
        if fails and any(map(self._is_damage, attempt.load.failures)):
            return answer._replace(chain=(f"import {module}",))
        return answer._replace(level=Importance.OPTIONAL)

    def _is_damage(self, failure: Failure) -> bool:
        gone = isinstance(failure, Missing) and os.path.basename(failure.name) in self._gone
        return gone or isinstance(failure, Refused)

    def preloaded(
        self, root: str, entries: Sequence[EntryPoint]
    ) -> tuple[dict[EntryPoint, EntryPoint], tuple[Caveat, ...]]:
        """Those that load after what `root` loads first, each as it loads then. The trace ends
        as soon as all do, which is early in a healthy package."""
        waiting = {entry: self._identity(entry.path) for entry in entries}
        loading: dict[EntryPoint, EntryPoint] = {}
        attempted = set()

        def enough(trace: Trace) -> bool:
            last, process = trace.attempts[-1], trace.process
            attempted.add(last_file := self._identity(last.path))
            for entry, file in list(waiting.items()):
                failures = entry.load.failures
                unmet = (isinstance(f, Missing) and not process.has(f.name) for f in failures)
                if file == last_file:
                    now = replace(entry, load=last.load, before=last.before)
                elif file in attempted or is_refused(last.load) or all(unmet):
                    continue
                else:
                    now = self._loaded_in(process, entry)
                fatal = (each.fatal and is_refused(each.load) for each in trace.attempts)
                skippable = (each.conditional and not each.sure for each in trace.attempts)
                if is_clean(now.load) and not any(fatal) and not any(skippable):
                    loading[entry] = now
                    del waiting[entry]
            return not waiting

        importer = self._new_importer()
        if not importer.follow([root], enough).stopped:
            self._keep((root,), importer)
        return loading, importer.trace.caveats

    def _loaded_in(self, process: Process, entry: EntryPoint) -> EntryPoint:
        load = self._processes.open(process, entry.path, entry.kind is EntryKind.EXTENSION)[0]
        return replace(entry, load=load, before=process)

    def _imported(self, modules: tuple[str, ...]) -> Importer:
        if modules not in self._importers:
            importer = self._new_importer()
            importer.follow(modules)
            self._keep(modules, importer)
        return self._importers[modules]

    def _fork(self, root: tuple[str, ...], module: str, word: str = "") -> Importer:
        """Once `module` is imported too, and its functions that speak of `word` are called."""
        if (root, module, word) not in self._forks:
            if word:
                fork = self._fork(root, module).fork()
                fork.follow_functions(module, word)
            else:
                fork = self._imported(root).fork()
                fork.follow([module])
            self._forks[root, module, word] = fork
        return self._forks[root, module, word]

    def _keep(self, modules: tuple[str, ...], importer: Importer) -> None:
        self._importers[modules] = importer
        trace, caveats = importer.trace, importer.trace.caveats
        for attempt, answer in trace.roles(trace.attempts).items():
            self._answers[attempt] = answer._replace(caveats=caveats)

    def _new_importer(self) -> Importer:
        processes, build, python = self._processes, self._build, self._build.interpreter
        own = python if python and not python.assumed else None
        prefix = build.root if build.layout in (Layout.VENV, Layout.CONDA) else None
        at_hand = own.stdlib if own and not processes.system.described else None
        base = os.path.dirname(os.path.dirname(at_hand)) if at_hand else None
        startup = Startup(
            processes.version,
            str(processes.python.search.runtime.architecture),
            processes.system.host.environment,
            build.sites,
            (*build.outputs, *build.inputs, *build.sites, *([f"{base}/lib"] if base else [])),
            [each for each in build.sites if each.endswith(("/site-packages", "/dist-packages"))],
            prefix,
            own.stdlib if own else None,
            base,
        )
        return Importer(self._effects, startup, processes.python, self._dependencies)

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
        key = (entry.site, entry.package, os.path.basename(entry.path), extension)
        if key not in self._naming:
            find = self._sources.importing if extension else self._sources.naming
            paths = find(entry.site, entry.package, entry.path)
            if not (paths or extension):
                paths = self._sources.composing(entry.site, entry.package, entry.path)
            self._naming[key] = _by_folder(paths)
        near = (p for top in _folders_of(entry.path) for p in self._naming[key].get(top, ()))
        paths = [*_first_distinct(near, _MOST_IMPORTERS), *([entry.path] if extension else [])]
        return [module_name(path, entry.site) for path in paths]

    def _attempts_at(self, entry: EntryPoint, trace: Trace) -> list[Attempt]:
        key = self._identity(entry.path)
        return [each for each in trace.attempts if self._identity(each.path) == key]

    def _for_package(self, attempt: Attempt, answer: Answer | None = None) -> Answer:
        """Any module of a package may be imported, so what one surely loads is required."""
        answer = answer or self._answers[attempt]
        importer, failures = attempt.importer, attempt.load.failures
        if failures and all(isinstance(f, Missing) and is_add_on(f.name) for f in failures):
            return answer  # Bindings for an add-on are imported only by those who install it.
        if not (attempt.direct and importer.path.startswith(self._build.inside)):
            return answer
        if is_test(importer.path, self._site_of(importer.path) or os.path.dirname(importer.path)):
            return answer
        chain = answer.chain if answer.level > Importance.OPTIONAL else (f"import {importer.name}",)
        return answer._replace(level=Importance.REQUIRED, chain=chain)

    def _entry(self, attempt: Attempt, answer: Answer, imports: tuple[str, ...]) -> EntryPoint:
        path, load = attempt.path, attempt.load
        kind = EntryKind.EXTENSION if attempt.imported else EntryKind.LIBRARY
        entry = EntryPoint(path, self._site_of(path), kind, load, attempt.before, answer, imports)
        if is_refused(load) and is_clean(self._loaded_in(self._processes.python, entry).load):
            return replace(entry, out_of_order=True)
        return entry

    def _site_of(self, path: str) -> str | None:
        return self._build.site_of(path)

    def _identity(self, path: str) -> Hashable:
        return (self._processes.system.open(path) if "/" in path else None) or path


def _folders_of(path: str) -> Iterator[str]:
    """From its own folder up to the root, which is ""."""
    while path:
        yield (path := path.rpartition("/")[0])


def _by_folder(paths: Iterable[str]) -> dict[str, list[str]]:
    under: dict[str, list[str]] = {}
    for path in paths:
        for folder in _folders_of(path):
            under.setdefault(folder, []).append(path)
    return under


def _first_distinct(paths: Iterable[str], most: int) -> list[str]:
    found: dict[str, None] = {}
    for path in paths:
        found[path] = None
        if len(found) == most:
            break
    return list(found)


def _breaks_abi(load: Load) -> bool:
    """That is an error even in an optional file, so it needs proof there too."""
    return all(isinstance(each, Undefined | MissingVersion) for each in load.failures)


def _may_reach(doubt: Doubt, package: str, path: str, imported: bool) -> bool:
    """Whether what was lost may be the load of this file."""
    if package not in doubt.packages:
        return False
    if doubt.kind is Unseen.OPEN:
        name = os.path.basename(path)
        return any(fnmatchcase(name, p) for p in doubt.names) if doubt.names else not imported
    if doubt.kind is Unseen.IMPORT and doubt.names:  # "package.part.*"
        return imported and f"/{doubt.names[0][:-1].replace('.', '/')}" in path
    return imported or doubt.kind is Unseen.CODE


def _decisive(answers: Mapping[Attempt, Answer]) -> tuple[Attempt, Answer]:
    """Of the attempts on one file. A failure that is swallowed and retried with success is none."""
    fatal = [a for a in answers if answers[a].level is Importance.REQUIRED and is_refused(a.load)]
    clean = [each for each in answers if is_clean(each.load)]
    attempt = max(
        fatal or clean or answers, key=lambda each: (answers[each].level, not each.handlers)
    )
    return attempt, answers[attempt]._replace(level=max(each.level for each in answers.values()))
