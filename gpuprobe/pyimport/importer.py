"""Follows `import` through sources: which modules run, in what order, and how surely."""

from __future__ import annotations

import ast
import dataclasses
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple

from gpuprobe.loader.process import Process
from gpuprobe.loader.verdict import is_refused
from gpuprobe.model.importance import Caveat
from gpuprobe.pyimport.budget import ExhaustedError
from gpuprobe.pyimport.finder import ModuleFile
from gpuprobe.pyimport.native import NativeLoads, Setting, Stopped
from gpuprobe.pyimport.operators import items_of
from gpuprobe.pyimport.raising import Kind, Raised
from gpuprobe.pyimport.standard import Standard
from gpuprobe.pyimport.trace import EXHAUSTED, Attempt, Trace
from gpuprobe.pyimport.values import (
    UNKNOWN,
    Class,
    Frame,
    Function,
    Instance,
    Items,
    Module,
    Outside,
    Value,
    words_of,
)

_ON_WINDOWS = {"_overlapped", "_winapi", "_wmi", "msilib", "msvcrt", "nt", "winreg", "winsound"}
_REMOVED = {"cgi", "distutils", "imghdr", "imp", "pipes"}
_STANDARD = (sys.stdlib_module_names | _REMOVED | {"__main__"}) - _ON_WINDOWS
# Standard modules that cannot do without a library of the system's, and their extension modules.
_LINKED = {
    **{
        name: f"_{name}"
        for name in ("bz2", "ctypes", "curses", "lzma", "sqlite3", "ssl", "tkinter")
    },
    "gzip": "zlib",
    "readline": "readline",
    "zlib": "zlib",
}
_DEEPEST_IMPORT, _MOST_RETRIES, _RECURSION = 120, 3, 6000


class Dependency(NamedTuple):
    """What importing a package from outside the build did, for other builds to reuse."""

    modules: dict[str, Module]
    attempts: tuple[Attempt, ...]
    process: Process
    flags: int


class Importer(NativeLoads):
    def __init__(
        self,
        setting: Setting,
        standard: Standard,
        process: Process,
        dependencies: dict[Hashable, Dependency],
    ) -> None:
        super().__init__(setting, standard, process)
        self._dependencies = dependencies
        self._modules: dict[str, Module] = {}
        self._failed: dict[str, int] = {}
        self._replaced: set[str] = set()
        self._sound: set[str] = set()
        self._history: Hashable = tuple(s for s in self._sites() if not self._owns(s + "/"))

    def follow(self, names: Iterable[str], enough: Callable[[Trace], bool] | None = None) -> Trace:
        """Import these in order. `enough` is asked after each load, and may end it early."""
        self._enough = enough
        try:
            with _deep_recursion():
                for name in names:
                    self._import(name)
        except Stopped:
            self.trace.stopped = True
        except ExhaustedError:
            self.trace.noted.add(EXHAUSTED)
        for module in self._modules.values():
            if module.outline and module.outline.doubt:
                self.trace.noted.add(Caveat(module.path, f"the source {module.outline.doubt}"))
        return self.trace

    def fork(self) -> Importer:
        """One that goes on from here and leaves this one as it is."""
        fork = Importer(self._setting, self.standard, self.trace.process, self._dependencies)
        fork._modules, fork._flags, fork._history = dict(self._modules), self._flags, object()
        fork._broken, fork._replaced = dict(self._broken), set(self._replaced)
        fork.trace.noted = set(self.trace.noted)
        return fork

    def follow_functions(self, name: str, word: str) -> None:
        """Call those of an imported module's functions and methods that speak of `word`."""
        module = self._modules.get(name)
        if module is None or module.outline is None:
            return
        frame, outline = Frame(module, None, module.names), module.outline
        with _deep_recursion(), suppress(ExhaustedError, RecursionError):
            for value in list(module.names.values()):
                if type(value) in (Function, Class) and outline.mentions(value.node, word):
                    for function in self.functions_of(value):
                        self.perhaps(frame, partial(self.call, function, [], {"": UNKNOWN}, frame))

    def effects(self) -> int:
        return len(self._modules) + len(self.trace.attempts)

    def import_names(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            module, top = self._import(alias.name), alias.name.partition(".")[0]
            if alias.asname:
                self.bind(alias.asname, module, frame)
            else:
                self.bind(top, self._modules.get(top) or Outside(top), frame)

    def import_from(self, node: ast.ImportFrom, frame: Frame) -> None:
        name = _absolute("." * node.level + (node.module or ""), frame.module.package)
        module = self._import(name)
        for alias in node.names:
            if alias.name == "*":
                exported = module.names if type(module) is Module else {}
                self._import_parts(module, exported.get("__all__"))
                frame.names.update({k: v for k, v in exported.items() if not k.startswith("_")})
                continue
            if type(module) is Module and module.folders:
                bound = module.names.get(alias.name)
                if bound is None:
                    self._ask_package(module, alias.name, frame)
                if bound is None or type(bound) is Module:
                    # What a package asks of itself, and has not bound, can only be a file.
                    own = module is frame.module and "__getattr__" not in module.names
                    self._import(f"{name}.{alias.name}", needed=own and bound is None)
            self.bind(alias.asname or alias.name, self.attribute(module, alias.name), frame)

    def member(self, owner: Module | Class | Instance, name: str) -> Value:
        if isinstance(owner, Module) and name not in owner.names:
            dotted = f"{owner.name}.{name}"
            # A package with `__getattr__` imports its parts on first use, as NumPy does.
            if "__getattr__" in owner.names and self.sure and not self.depth:
                self._import(dotted, needed=False)
            return self._modules.get(dotted, UNKNOWN)
        return super().member(owner, name)

    def find_spec(self, name: str) -> Value:
        package, _, part = name.rpartition(".")
        if name.partition(".")[0] in _STANDARD or not all(map(str.isidentifier, name.split("."))):
            return UNKNOWN
        parent = self._import(package) if package else None
        if package and type(parent) is not Module:
            return UNKNOWN
        file = self._setting.finder.find(part, parent.folders if parent else self._sites())
        if file is None or not self._setting.finder.is_visible(file):
            return UNKNOWN  # An import hook may know it.
        spec = Module("<spec>", "", [], None)
        places = Items(file.folders) if file.folders else None
        spec.names = {"origin": file.path or None, "submodule_search_locations": places}
        return spec

    def replace_module(self, name: str) -> None:
        if self.sure:
            self._replaced.add(name)

    def _import_parts(self, package: Value, names: Value) -> None:
        """Those of a list of names that are modules, as for `__all__` and `fromlist`."""
        if type(package) is Module and package.folders and (listed := items_of(names)).exact:
            for name in listed.values:
                dotted = f"{package.name}.{name}"
                if type(name) is str and name not in package.names and dotted not in self._failed:
                    self._import(dotted, needed=False)

    def _ask_package(self, package: Module, name: str, frame: Frame) -> None:
        """`from` calls a package's `__getattr__` first, which may preload for an extension."""
        hook = package.names.get("__getattr__")
        file = self._setting.finder.find(name, package.folders) if type(hook) is Function else None
        if file and file.native and f"{package.name}.{name}" not in self._modules:
            self.perhaps(frame, partial(self.call, hook, [name], {}, frame))

    def _import(self, name: str, needed: bool = True) -> Value:
        """Each package on the way, and then the module."""
        parts = name.split(".")
        if parts[0] in _LINKED:
            self._try_standard(_LINKED[parts[0]])
        if parts[0] in _STANDARD or not all(parts) or len(self._stack) > _DEEPEST_IMPORT:
            return Outside(name)
        module = None
        for depth, part in enumerate(parts[:32], 1):
            dotted = ".".join(parts[:depth])
            known = self._modules.get(dotted)
            fresh = known is None or known.path in self._broken
            module = self._first_import(dotted, part, module) if fresh else known
            if module is None:
                if depth == 1 and self.sure and Kind.ABSENT not in self.guards:
                    self.trace.absent.add(part)
                # Other packages' parts may be made up as they run; a module's siblings are files.
                sibling = dotted == f"{self._stack[-1].package}.{part}"
                if needed and (depth == 1 or sibling) and Kind.ABSENT in self.guards:
                    raise Raised(Kind.ABSENT)
                return Outside(name)
            self._link(module)
        return module

    def _try_standard(self, name: str) -> None:
        """The standard library is not followed, and its modules count only where they fail."""
        setting, process = self._setting, self.trace.process
        if name in self._sound or setting.standard_modules is None:
            return
        if file := setting.finder.find(name, [setting.standard_modules]):
            if is_refused(setting.opener(process, file.path, True, False, False)[0]):
                self._load_any([file.path], True, self._flags)
            else:
                self._sound.add(name)

    def _link(self, module: Module) -> None:
        imports = self._stack[-1].imports
        if not imports.setdefault(module, False):
            self._perhaps_sure(module.name, lambda: imports.__setitem__(module, True))

    def _first_import(self, name: str, part: str, parent: Module | None) -> Module | None:
        folders = parent.folders if parent else self._sites()
        file = self._setting.finder.find(part, folders, self.trace.noted)
        if file is None:
            return None
        if file.native and name in self._replaced:
            file = ModuleFile("", file.folders)
        root = parent.root if parent and (parent.path or parent.root != parent.name) else name
        if not file.path or self._owns(file.path) or not self._owns(self._stack[-1].path):
            return self._execute(name, root, file)
        # A dependency does the same for every build that gets to it by the same steps.
        catching = (self.guards, self.may_swallow)
        key = self._history = (self._history, file, self.trace.process, self._flags, catching)
        known = self._dependencies.get(key)
        if known is None:
            before, start = set(self._modules), len(self.trace.attempts)
            module = self._execute(name, root, file)
            modules = {each: self._modules[each] for each in self._modules.keys() - before}
            if not any(self._owns(each.path) for each in modules.values()):
                for each in modules.values():
                    each.shared = True
                skip = len(self._chain())
                attempts = [_rechained(a, a.chain[skip:]) for a in self.trace.attempts[start:]]
                known = Dependency(modules, tuple(attempts), self.trace.process, self._flags)
                self._dependencies[key] = known
            return module
        self._modules.update(known.modules)
        self.trace.attempts += [_rechained(a, self._chain() + a.chain) for a in known.attempts]
        self.trace.process, self._flags = known.process, known.flags
        return known.modules[name]

    def _execute(self, name: str, root: str, file: ModuleFile) -> Module:
        outline = self._setting.sources.outline(file.path) if file.path.endswith(".py") else None
        module = self._modules[name] = Module(name, file.path, list(file.folders), outline)
        module.root = root
        if outline:
            self.trace.noted.update(self._setting.sources.read_caveats(file.path))
            if outline.doubt:
                self.trace.noted.add(Caveat(file.path, f"the source {outline.doubt}"))
        if self._failed.get(name, 0) >= _MOST_RETRIES and Kind.IMPORT in self.guards:
            del self._modules[name]
            raise Raised(Kind.IMPORT)
        self._link(module)
        direct = self._is_direct()
        try:
            with self._inside(module):
                if file.native:
                    self._load_any([file.path], True, self._flags, direct)
                    self._import_from_compiled(module)
                elif outline:
                    self._run_module(outline.body, Frame(module, None, module.names))
        except Raised:
            del self._modules[name]
            self._failed[name] = self._failed.get(name, 0) + 1
            raise
        return module

    @contextmanager
    def _inside(self, module: Module) -> Iterator[None]:
        """How surely a module gets anywhere is told apart from how surely it is imported."""
        place = self.reached, self.depth, self.undecided, self.guarding
        outer = self._outer_guards, self._swallowed, self._branches
        self.reached, self.depth, self.undecided, self.guarding = True, 0, 0, []
        self._outer_guards, self._swallowed, self._branches = self.guards, [], []
        self._stack.append(module)
        try:
            yield
        finally:
            self._stack.pop()
            self.reached, self.depth, self.undecided, self.guarding = place
            self._outer_guards, self._swallowed, self._branches = outer

    def _run_module(self, body: list[ast.stmt], frame: Frame) -> None:
        """It goes on past an exception that nothing catches, to find the other causes too."""
        for statement in body:
            try:
                self.run([statement], frame)
            except RecursionError:
                self.reached = False
                self.trace.noted.add(EXHAUSTED)
            except Raised as error:
                causes = [*error.attempts, *self._swallowed] or self._sought_in_vain()
                if error.kind in self.guards and (
                    causes or (error.kind == Kind.ABSENT and self.sure)
                ):
                    raise Raised(error.kind, causes) from None
                for attempt in causes if self.sure else ():
                    attempt.fatal = True
                self.reached = self.reached and bool(causes)

    def _import_from_compiled(self, module: Module) -> None:
        """Compiled code imports by dotted name, as Cython's `cimport` does. Finding the names is
        slow, so it is done only for the names of a package that has lost a module."""
        damaged = self._setting.damaged
        for name in self._setting.sources.dotted_names(module.path, damaged) if damaged else ():
            if name in damaged[name.partition(".")[0]] and name != module.name:
                self._import(name)

    def _import_by_value(self, name: Value, rest: list[Value], frame: Frame) -> Value:
        if type(name) is str:
            package = next((each for each in rest if type(each) is str), frame.module.package)
            name = _absolute(name, package)
            found = self._import(name) if name != frame.module.name else None
            for names in rest:
                self._import_parts(found or frame.module, names)
            if type(found) is Module or name.partition(".")[0] in _STANDARD:
                return found
        # OpenCV puts its own folder on the path and imports its own name again.
        words = [word.rpartition(".")[2] for word in words_of(name)]
        self._load_any(self._named(words, frame), True, self._flags)
        return UNKNOWN

    def _owns(self, path: str) -> bool:
        return path.startswith(self._setting.own)


@contextmanager
def _deep_recursion() -> Iterator[None]:
    """Each import that the source nests takes many frames here."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)


def _rechained(attempt: Attempt, chain: tuple[str, ...]) -> Attempt:
    return dataclasses.replace(attempt, chain=chain)


def _absolute(name: str, package: str) -> str:
    bare = name.lstrip(".")
    level = len(name) - len(bare)
    if not level:
        return name
    base = package.rsplit(".", level - 1)[0]
    return f"{base}.{bare}" if bare else base
