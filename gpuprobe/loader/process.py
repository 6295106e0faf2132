"""A process's link map, as it grows from the program's start through each `dlopen`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import chain

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import EM_386, EM_X86_64
from gpuprobe.loader.binding import Binder
from gpuprobe.loader.records import (
    Assumed,
    ExecutableStack,
    Failure,
    Found,
    Load,
    Loaded,
    Missing,
    Refused,
    Via,
    WrongArchitecture,
)
from gpuprobe.loader.refusal import refusal
from gpuprobe.loader.runtime import DynamicLinker
from gpuprobe.loader.search import Search
from gpuprobe.loader.system import System
from gpuprobe.loader.verify import Verdicts, Verifier
from gpuprobe.model.host import refuses_executable_stacks


class Process:
    """A process's link map. Each step gives a new one, so that a state can be branched from.

    A step that fails still gives the process with what did load, so that one cause is not
    reported again by all that come after. The real loader would go on with the old one.
    """

    def __init__(
        self, system: System, runtime: DynamicLinker, environment: Mapping[str, str], binder: Binder
    ) -> None:
        self.search = Search(system, runtime, environment)
        self.program: Loaded | None = None
        self.scope: tuple[Loaded, ...] = ()
        """The global scope."""
        self._binder = binder
        self._usable: set[ElfFile] = set()
        self._verdicts: Verdicts = {}
        """Like `search` and `_usable`, it is shared with all that branch from this process."""
        self._by_name: dict[str, Loaded] = {}
        self._by_file: dict[ElfFile, Loaded] = {}
        self._edges: dict[Loaded, dict[str, Loaded]] = {}
        self._absent: dict[Loaded, frozenset[str]] = {}

    def start(self, path: str, elf: ElfFile) -> tuple[Load, Process]:
        """Run a program."""
        after = self._branch()
        origin = os.path.dirname(self.search.system.fs.real(path))
        program = after.program = Loaded(path, path, elf, Via.PATH, None, origin)
        after._register(program)
        failures = list(after._map_loader(program))
        if failures:
            return Load(program, (program,), (program,), {program: {}}, tuple(failures)), after
        roots = [program, *after._preloads()] if elf.interpreter else [program]
        return after._link(roots, failures, lazy=True, globally=True, startup=True), after

    def start_plain(self, libraries: Iterable[str], *stand_ins: Assumed) -> Process:
        """Stand for a program that is not at hand, linked to those of `libraries` that exist."""
        after = self._branch()
        list(after._map_loader(None))
        roots = [Loaded(each.name, each.name, each, Via.PROFILE, None) for each in stand_ins]
        roots += after._preloads()
        roots += [each for name in libraries if isinstance(each := after._map(name, None), Loaded)]
        after._link(roots, [], lazy=True, globally=True, startup=True)
        return after

    def open(
        self, name: str, *, lazy: bool = False, globally: bool = False, caller: Loaded | None = None
    ) -> tuple[Load, Process]:
        """`dlopen`. The caller's search path finds the file, which does not inherit that path."""
        after = self._branch()
        root = after._map(name, caller, inherit=False)
        if isinstance(root, Missing) and "/" in name and root.passed_over:
            path, found = root.passed_over[0]
            root = WrongArchitecture(None, path, found, str(self.search.runtime.architecture))
        if not isinstance(root, Loaded):
            return Load(None, (), self.scope, self._edges, (root,)), self
        return after._link([root], [], lazy=lazy, globally=globally, startup=False), after

    def has(self, name: str) -> bool:
        """Whether a library of that name is loaded."""
        return name in self._by_name

    def holds(self, loaded: Loaded) -> bool:
        return loaded in self._edges

    def find(self, name: str, caller: Loaded) -> Found | Missing | Refused:
        """What `dlopen(name)` would come to, without loading it."""
        if loaded := self._by_name.get(name):
            return Found(loaded.path, loaded.content, loaded.via)
        return self.search.find(name, caller, self.program)

    def complete(self, pattern: str, caller: Loaded | None) -> str | None:
        """The first name that fits a pattern, of those that are loaded or could be found."""
        names = chain(self._by_name, self.search.names(caller, self.program))
        start = re.split(r"[*[]", pattern)[0]
        return next((n for n in names if n.startswith(start) and fnmatchcase(n, pattern)), None)

    def _branch(self) -> Process:
        after = object.__new__(Process)
        vars(after).update(vars(self))
        after._by_name, after._by_file = dict(self._by_name), dict(self._by_file)
        after._edges, after._absent = dict(self._edges), dict(self._absent)
        return after

    def _register(self, loaded: Loaded) -> None:
        if loaded.elf:
            self._by_file[loaded.elf] = loaded
            if loaded.elf.soname:
                self._by_name.setdefault(loaded.elf.soname, loaded)

    def _map_loader(self, program: Loaded | None) -> Iterator[Failure]:
        runtime = self.search.runtime
        if runtime.stub:
            reason = "is NixOS's stub, which runs no program that was linked for another Linux"
            yield Refused(program, runtime.path, runtime.path, Defect.STUB_LOADER, reason)
        elif runtime.elf:
            self._register(
                Loaded(runtime.path, runtime.path, runtime.elf, Via.INTERPRETER, program)
            )
        elif program and program.elf and program.elf.interpreter:
            found = self.search.find(runtime.path, program, program)
            if not isinstance(found, Found):
                yield found

    def _preloads(self) -> list[Loaded]:
        """One that does not load is skipped with a message, and fails nothing."""
        system = self.search.system
        names = self.search.environment.get("LD_PRELOAD", "")
        path = system.locate(self.search.runtime.preload_file)
        if listed := path and system.fs.read_bytes(path, 1 << 16):
            names += " " + os.fsdecode(re.sub(rb"#.*", b"", listed))
        mapped = [self._map(name, self.program) for name in re.split(r"[\s:]+", names) if name]
        loaded = [each for each in mapped if isinstance(each, Loaded)]
        for each in loaded:
            if each not in self._edges and each is not self.program:
                each.via = Via.PRELOAD
        return loaded

    def _map(self, name: str, requester: Loaded | None, inherit: bool = True) -> Loaded | Failure:
        """A library that is loaded is reused: by name, by SONAME, and then by inode."""
        key = self.search.expand(name, requester.origin) if requester and "$" in name else name
        if key in self._by_name:
            return self._by_name[key]
        found = self.search.find(name, requester, self.program)
        if not isinstance(found, Found):
            return found
        path, content, via = found
        loaded = self._by_file.get(content) if isinstance(content, ElfFile) else None
        if loaded is None:
            if isinstance(content, ElfFile) and (error := self._unusable(content)):
                return Refused(requester, name, path, error.defect, error.reason, via)
            loaded = Loaded(name, path, content, via, requester if inherit else None)
            self._register(loaded)
        self._by_name[key] = loaded
        return loaded

    def _unusable(self, elf: ElfFile) -> BadElfError | None:
        if elf in self._usable:
            return None
        try:
            self._binder.read(elf)
        except BadElfError as error:
            return error
        glibc, page = self.search.runtime.glibc, self.search.system.host.page_size
        refused = refusal(elf, glibc)
        if page and not refused:
            from gpuprobe.loader.pages import page_refusal

            refused = page_refusal(elf, page, glibc)
        if not refused:
            self._usable.add(elf)
        return refused

    def _link(
        self,
        roots: list[Loaded],
        failures: list[Failure],
        *,
        lazy: bool,
        globally: bool,
        startup: bool,
    ) -> Load:
        link_map = list(dict.fromkeys(roots))
        seen, new, edges = set(link_map), [], self._edges
        for loaded in link_map:
            if loaded not in edges:
                new.append(loaded)
                self._map_needs(loaded, failures)
            for needed in edges[loaded].values():
                if needed not in seen:
                    seen.add(needed)
                    link_map.append(needed)
        if not startup:
            failures += self._refused_by_dlopen(new)
        scope = tuple(dict.fromkeys((*self.scope, *link_map)))
        lazy = lazy and not self.search.environment.get("LD_BIND_NOW")
        absent = frozenset().union(*map(self._absent.__getitem__, self._absent.keys() & scope))
        verifier = Verifier(
            self._binder, self.search, scope, absent, self._asked_for, self._verdicts
        )
        for loaded in new:
            failures += verifier.failures(loaded, self._edges[loaded], lazy)
        if globally:
            self.scope = scope
        root = link_map[0] if link_map else None
        unique = tuple(dict.fromkeys(failures))
        return Load(root, tuple(link_map), scope, self._edges, unique, lazy)

    def _asked_for(self, name: str) -> Loaded | None:
        """As `_dl_name_match_p`: a SONAME counts only once something has asked for it."""
        loaded = self._by_name.get(name)
        if loaded is None or loaded.name == name or loaded.via is Via.INTERPRETER:
            return loaded
        return loaded if any(name in needs for needs in self._edges.values()) else None

    def _map_needs(self, loaded: Loaded, failures: list[Failure]) -> None:
        edges = self._edges[loaded] = {}
        absent, by_name = [], self._by_name
        for name in loaded.elf.needed if loaded.elf else ():
            if name in by_name and "$" not in name:  # As most are.
                edges[name] = by_name[name]
            elif isinstance(needed := self._map(name, loaded), Loaded):
                edges[name] = needed
            else:
                absent.append(name)
                failures.append(needed)
        for name in loaded.elf.auxiliary if loaded.elf else ():
            if isinstance(needed := self._map(name, loaded), Loaded):
                edges[name] = needed
        if absent:
            self._absent[loaded] = frozenset(absent)

    def _refused_by_dlopen(self, new: list[Loaded]) -> Iterator[Failure]:
        """Files that load only as a program starts."""
        for each in new:
            if each.elf and each.elf.no_dlopen:
                defect, reason = Defect.NOT_LOADABLE, "was linked with -z nodlopen"
                yield Refused(each.parent, each.name, each.path, defect, reason, each.via)
        if self._refuses_executable_stack():
            yield from map(ExecutableStack, filter(_wants_executable_stack, new))

    def _refuses_executable_stack(self) -> bool:
        refuses = refuses_executable_stacks(self.search.runtime.glibc, self.search.environment)
        return refuses and not any(map(_wants_executable_stack, self.scope))


def _wants_executable_stack(loaded: Loaded) -> bool:
    """On x86, a file that does not say is taken to want one."""
    if loaded.elf is None:
        return False
    stated = loaded.elf.executable_stack
    return loaded.elf.architecture.machine in (EM_386, EM_X86_64) if stated is None else stated
