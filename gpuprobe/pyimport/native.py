"""Follows the calls that load native code, and applies each to a modelled process."""

from __future__ import annotations

import fnmatch
import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load
from gpuprobe.loader.verdict import is_refused, lacks_only_driver
from gpuprobe.pyimport.calls import Calls
from gpuprobe.pyimport.finder import Finder
from gpuprobe.pyimport.raising import Kind, Raised
from gpuprobe.pyimport.sources import Sources
from gpuprobe.pyimport.standard import RTLD_GLOBAL, RTLD_LAZY, RTLD_NOW, Standard
from gpuprobe.pyimport.trace import Attempt, Trace
from gpuprobe.pyimport.values import (
    UNKNOWN,
    Frame,
    Function,
    Module,
    Outside,
    Value,
    joined,
    made_from,
    words_of,
)

_CTYPES = frozenset({"CDLL", "PyDLL", "LoadLibrary"})
# torch.ops and numpy.ctypeslib, TensorFlow, and cffi.
_HELPERS = frozenset({"load_library", "load_op_library", "dlopen"})
_BY_FILE = frozenset({"spec_from_file_location", "ExtensionFileLoader", "load_dynamic"})
_STEPS_A_LOAD = 500

Opener = Callable[[Process, str, bool, bool, bool], tuple[Load, Process]]
"""Loads a path into a process: as a module or not, lazily or not, globally or not."""


class Setting(NamedTuple):
    finder: Finder
    sources: Sources
    opener: Opener
    own: tuple[str, ...]
    """The build's folders, each ending in a slash."""
    standard_modules: str | None
    """The interpreter's `lib-dynload`, where what its modules need is at hand too."""
    damaged: Mapping[str, Collection[str]]
    """For each package that has lost an extension module, the names of all its compiled ones."""


class Stopped(Exception):
    """The trace has shown what was asked."""


class NativeLoads(Calls):
    def __init__(self, setting: Setting, standard: Standard, process: Process) -> None:
        super().__init__(standard)
        self._setting = setting
        self.trace = Trace(Module("", "", [], None), process)
        self._stack = [self.trace.root]
        self._flags = RTLD_NOW
        self._outer_guards: frozenset[Kind] = frozenset()
        self._broken: dict[str, Load] = {}
        """Files that failed with nothing to catch it. They stay in the process, and fail again."""
        self._swallowed: list[Attempt] = []
        self._branches: list[dict[Hashable, list[Callable[[], None]]]] = []
        self._enough: Callable[[Trace], bool] | None = None

    @abstractmethod
    def _import_by_value(self, name: Value, rest: list[Value], frame: Frame) -> Value: ...

    def in_both(self, first: Callable[[], object], second: Callable[[], object]) -> None:
        made = []
        for branch in (first, second):
            self._branches.append({})
            try:
                branch()
            finally:
                made.append(self._branches.pop())
        for key in made[0].keys() & made[1].keys():
            for make_sure in (*made[0][key], *made[1][key]):
                self._perhaps_sure(key, make_sure)

    def swallowed(self, error: Raised) -> None:
        self._swallowed += error.attempts

    def load(self, name: str, callee: Value, arguments: list[Value], frame: Frame) -> Value:
        first = arguments[0] if arguments else UNKNOWN
        own_helper = type(callee) is Function and callee.frame.module.top == frame.module.top
        if name == "getdlopenflags":
            return self._flags
        if name == "setdlopenflags":
            flags = first if type(first) is int else RTLD_NOW
            # In doubt, binding is immediate and the scope is global.
            self._flags = flags if self.sure else RTLD_NOW | (flags | self._flags) & RTLD_GLOBAL
        elif name in ("import_module", "__import__") and not own_helper:
            return self._import_by_value(first, arguments[1:], frame)
        elif name in _CTYPES and not own_helper:
            mode = arguments[1] if len(arguments) > 1 and name != "LoadLibrary" else 0
            self._open(first, mode if type(mode) is int else RTLD_GLOBAL, frame)
        elif name in _HELPERS and not own_helper:
            # C's own `dlopen` has flags, and raises nothing.
            cffi = name == "dlopen" and len(arguments) == 1
            exact = type(first) is str and ("/" in first or (cffi and ".so" in first))
            mode = next((each for each in arguments if type(each) is int), 0)
            self._open(first if exact else made_from([first]), mode, frame)
        elif name == "find_library" and type(callee) is Outside and self._is_nowhere(first):
            return None
        elif name == "load_nvidia_dynamic_lib":
            self._open_nvidia(first)
        elif name in _BY_FILE and len(arguments) > 1:
            self._load_any(self._named(words_of(arguments[1]), frame), True, self._flags)
        else:
            return NotImplemented
        return UNKNOWN

    def _is_nowhere(self, name: Value) -> bool:
        """For `ctypes.util.find_library`, where the host's libraries can be listed."""
        process = self.trace.process
        plain = type(name) is str and name.replace("-", "_").isidentifier()
        listed = plain and process.program and not process.search.system.described
        return bool(listed and not process.complete(f"lib{name}[.-]*", process.program))

    def _perhaps_sure(self, key: Hashable, make_sure: Callable[[], None]) -> None:
        if self.sure:
            make_sure()
        elif self._branches:
            self._branches[-1].setdefault(key, []).append(make_sure)

    def _sought_in_vain(self) -> list[Attempt]:
        """A module that raises after looking for a file that is gone fails for want of it."""
        start, tested = len(self.trace.attempts), self.standard.tested
        gone = self._setting.finder.gone
        for asked in sorted(tested) if self.sure and gone else ():
            paths = fnmatch.filter(gone, asked) if "*" in asked else [asked]
            if paths and paths[0] in gone:
                tested.remove(asked)
                with suppress(Raised):
                    self._load_any(paths[:1], False, RTLD_NOW)
        for attempt in self.trace.attempts[start:]:
            attempt.fatal = False  # That depends on what catches the module's own exception.
        return self.trace.attempts[start:]

    def _open(self, name: Value, mode: int, frame: Frame) -> None:
        if type(name) is str and name.startswith("./"):
            name = made_from([name])  # The source may have changed the working directory.
        if type(name) is str and name and "\0" not in name:
            self._load_any([os.path.normpath(name) if "/" in name else name], False, mode)
        elif name is not None:
            words = words_of(name)
            self._load_any(named := self._named(words, frame), False, mode)
            if not named:
                # A search of sys.path ends in another package: torch's, in NVIDIA's wheels.
                found = [
                    w for w in words if w[:1] == "/" and ".so" in w and self.standard.fs.is_file(w)
                ]
                self._load_any(found[:1], False, mode, guess=True)

    def _open_nvidia(self, name: Value, needs_first: bool = True) -> None:
        """cuda.pathfinder looks in NVIDIA's wheels first, and so for what that library needs."""
        words = words_of(joined(("lib", name, ".so.*")))
        for site in self._sites():
            place = (site, "nvidia", self._setting.finder.gone)
            for path in self._setting.sources.matching(words, *place)[:1]:
                alone = self._setting.opener(self.trace.process, path, False, False, True)[0]
                needed = alone.root.elf.needed if alone.root and alone.root.elf else ()
                for each in needed if needs_first else ():
                    self._open_nvidia(each.removeprefix("lib").partition(".so")[0], False)
                self._load_any([path], False, RTLD_GLOBAL, guess=True)

    def _named(self, words: Iterable[str], frame: Frame) -> list[str]:
        """Of the package whose code this is, or else of the one being imported."""
        for module in (frame.module, self._stack[-1]):
            place = (_site_of(module), module.top, self._setting.finder.gone)
            if module.path and (found := self._setting.sources.matching(words, *place)):
                distinct = {self.standard.fs.real(path): path for path in reversed(found)}
                return list(distinct.values())[::-1]
        return []

    def _load_any(
        self,
        paths: list[str],
        imported: bool,
        mode: int,
        direct: bool | None = None,
        guess: bool = False,
    ) -> None:
        """With several paths, the source loads some of them, and it is not known which."""
        kind = Kind.IMPORT if imported else Kind.OPEN
        guarded = kind in self.guards
        failed = []
        for path in paths:
            self.spend(_STEPS_A_LOAD)
            before = self.trace.process
            lazy, globally = bool(mode & RTLD_LAZY), bool(mode & RTLD_GLOBAL)
            load, after = self._setting.opener(before, path, imported, lazy, globally)
            load = self._broken.get(path, load)
            refused = is_refused(load)
            attempt = Attempt(
                load.root.path if load.root and "/" not in path else path,
                load,
                before,
                self._stack[-1],
                self._stack[-1 if direct is None else -2],
                self._chain(),
                imported,
                sure=False,
                direct=len(paths) == 1
                and not guess
                and (self._is_direct() if direct is None else direct),
                fatal=not guarded or not (self.may_swallow or refused),
            )
            self.trace.attempts.append(attempt)
            failed += [attempt] * refused
            if not refused or (not guarded and len(paths) == 1):
                self.trace.process = after
                self._broken.update({path: load} if refused else {})
            if len(paths) == 1 and not guess:
                self._perhaps_sure(path, _making_sure(attempt))
            if not imported and any(map(lacks_only_driver, load.failures)):
                self.may_raise(Kind.OPEN)  # As a test for the driver does on a host without one.
            if self._enough and self._enough(self.trace):
                raise Stopped
        if paths and len(failed) == len(paths) and not guess:
            for attempt in failed:
                self._perhaps_sure(attempt.path, _making_sure(attempt))
            # With nothing to catch it, it still ends a branch that only may have been taken.
            if guarded or (self.undecided and direct is None):
                raise Raised(kind, failed)
            self._blame_what_is_gone(failed)

    def _blame_what_is_gone(self, failed: list[Attempt]) -> None:
        """The system's library is only a fallback where the package's own was tried first."""
        gone = [each for each in self._swallowed if each.path in self._setting.finder.gone]
        if gone and self.sure and not any("/" in each.path for each in failed):
            for each in (*gone, *failed):
                each.fatal = each in gone

    def _is_direct(self) -> bool:
        return self.sure and not self.depth and self.guards == self._outer_guards

    def _chain(self) -> tuple[str, ...]:
        """The module that was asked for, and each other package on the way."""
        tops = dict.fromkeys(each.root for each in self._stack[1:])
        return tuple(f"import {top}" for top in tops)

    def _sites(self) -> list[str]:
        """What is known of `sys.path`, on which a source may put anything."""
        return [each for each in self.standard.path.values if type(each) is str]


def _site_of(module: Module) -> str:
    return module.path.rsplit("/", module.name.count(".") + 1 + bool(module.folders))[0]


def _making_sure(attempt: Attempt) -> Callable[[], None]:
    return lambda: setattr(attempt, "sure", True)
