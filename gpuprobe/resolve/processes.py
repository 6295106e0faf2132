"""The processes that a build's files are loaded into."""

from __future__ import annotations

import os
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import Architecture
from gpuprobe.inventory.interpreter import version_in
from gpuprobe.loader import assumed
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import (
    Failure,
    Load,
    Loaded,
    Missing,
    OtherPython,
    Refused,
    Via,
    WrongArchitecture,
)
from gpuprobe.loader.runtime import DynamicLinker, find_runtime, loader_of_library, multiarch
from gpuprobe.loader.system import System
from gpuprobe.model.build import Distribution, Inventory, NativeFile
from gpuprobe.model.host import Host
from gpuprobe.model.suffixes import stable_suffixes
from gpuprobe.model.variables import Setting, edited
from gpuprobe.pyimport.finder import is_tagged, module_name
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.target import Target

# What a 64-bit kernel also runs, given that architecture's loader.
_ALSO_RUNS = {"x86_64": ("i686", "x32"), "aarch64": ("armv7l",), "ppc64": ("ppc",)}
_PYTHON_LINKS = ("libm.so.6", "libc.so.6", "libdl.so.2", "libpthread.so.0", "libutil.so.1")


class Processes:
    """Starts a build's programs on a target and opens its libraries; each step is memoised."""

    def __init__(self, build: Inventory, target: Target) -> None:
        self.caches, self.build, self._host = target.caches, build, target.host
        self._target, self.fs = target, target.fs
        self.system = target.system(build)
        self.origins = target.caches.origins(build.sites)
        self._empties: dict[Hashable, Process] = {}
        self._own = tuple(f"{each}/" for each in (*build.outputs, *build.inputs, *build.sites))

    @property
    def files(self) -> Sequence[NativeFile]:
        return self.caches.files(self.build)

    @cached_property
    def gone(self) -> Mapping[str, Distribution]:
        return self.origins.gone(self.build.inside)

    def owns(self, path: str) -> bool:
        """True if a file ships with the build or its inputs, rather than with the host."""
        return path.startswith(self._own) or not self._target.provides(path)

    def run(self, path: str) -> Load:
        """Start a program."""
        elf = self._loadable(path)
        return elf if isinstance(elf, Load) else self._started(path, elf)[0]

    def is_on_musl(self, entry: EntryPoint) -> bool:
        """True if it would be loaded by musl, whose rules are not modelled."""
        if entry.before:
            return not entry.load.failures and self._is_musl(entry.before)
        elf = self._loadable(entry.path)
        return isinstance(elf, ElfFile) and self._is_musl(self._started(entry.path, elf)[1])

    def after(self, entry: EntryPoint) -> Process:
        """The process once an entry point is loaded."""
        root = entry.load.root
        if entry.before is None and root and root.elf:
            return self._started(entry.path, root.elf)[1]
        return self.open(entry.before or self.python, entry.path, lazy=entry.load.lazy)[1]

    def plain(self, path: str) -> Process | Load:
        """A program that could load this library, or why there can be none."""
        elf = self._loadable(path)
        return elf if isinstance(elf, Load) else self._stand_in(elf, python=False)

    @cached_property
    def interpreter(self) -> Load | None:
        """The start of the build's interpreter; None where a stand-in takes its place."""
        python = self.build.interpreter
        if python is None or (python.assumed and self.system.described):
            return None
        unusable = python.assumed and isinstance(self._loadable(python.path), Load)
        return None if unusable else self.run(python.path)

    @cached_property
    def python(self) -> Process:
        """The interpreter, started."""
        if self.interpreter and self.interpreter.root and self.interpreter.root.elf:
            return self._started(self.interpreter.root.path, self.interpreter.root.elf)[1]
        contents = (self.system.open(file.path) for file in self.files)
        files = [each for each in contents if isinstance(each, ElfFile)]
        files += filter(None, [self.caches.running_python])
        sample = next((each for each in files if not self._foreign("", each)), files[0])
        return self._stand_in(sample, python=True)

    @cached_property
    def version(self) -> tuple[int, int] | None:
        python = self.build.interpreter
        if python and python.version:
            return python.version
        return next(filter(None, map(version_in, self.build.sites[:1])), None)

    @cached_property
    def suffixes(self) -> tuple[str, ...]:
        """What the interpreter imports. Where its version is unknown, whatever the build has."""
        python = self.build.interpreter
        if python and python.suffixes and self.interpreter:
            return python.suffixes
        names = (os.path.basename(file.path) for file in self.files)
        tags = [name[name.index(".") :] for name in names if is_tagged(name)]
        architecture = self.python.search.runtime.architecture if self.version else None
        return import_suffixes(self.version, architecture, tags)

    def open(
        self,
        process: Process,
        path: str,
        imported: bool | str = False,
        lazy: bool = False,
        globally: bool = False,
    ) -> tuple[Load, Process]:
        """`dlopen`, or an import, which first asks for the right file name. A loader that is
        given the file asks for none: `imported` is then the module's name."""
        opened, key = self.caches.steps, (process, path, lazy, globally)
        elf = self.system.open(path) if "/" in path else None
        if isinstance(elf, ElfFile) and (failure := self._foreign(path, elf)):
            return failed(failure), process
        name = os.path.basename(path)
        architecture = process.search.runtime.architecture
        fits = not isinstance(elf, ElfFile) or elf.architecture == architecture
        found = not is_tagged(name) or name[name.index(".") :] in self.suffixes
        if imported is True and fits and not found:
            return failed(OtherPython(None, path, self.suffixes)), process
        if self._is_musl(process):
            return _unlinked(path, elf) if isinstance(elf, ElfFile) else failed(), process
        if key not in opened:
            opened[key] = process.open(path, lazy=lazy, globally=globally)
        load, after = opened[key]
        if imported and load.root and not load.fails:
            module = module_name(path, "") if imported is True else str(imported)
            if lacking := _lacks_init(path, module, load, self.version):
                load = load._replace(failures=(*load.failures, lacking))
        return load, after

    def _loadable(self, path: str) -> ElfFile | Load:
        """The file, or the failure of any attempt to load it."""
        content = self.system.open(path)
        if content is None:
            return failed(Missing(None, path, ()))
        if isinstance(content, BadElfError):
            return failed(Refused(None, path, path, content.defect, content.reason))
        return failed(failure) if (failure := self._foreign(path, content)) else content

    def _started(self, path: str, elf: ElfFile) -> tuple[Load, Process]:
        settings = self.build.settings.get(path, ())
        started = self.caches.steps
        key = (self.system, path, settings)
        if key not in started:
            process = self._empty(elf.architecture, elf.interpreter, settings)
            linked = elf.dynamic and not process.search.runtime.musl
            started[key] = process.start(path, elf) if linked else (_unlinked(path, elf), process)
        return started[key]

    def _stand_in(self, library: ElfFile, *, python: bool) -> Process:
        """A started program, or interpreter, of the kind that loads such a library."""
        architecture, loader = library.architecture, loader_of_library(self.system, library)
        started = self.caches.steps
        key = (self.system, architecture, loader, python)
        if key not in started:
            empty = self._empty(architecture, loader, ())
            if python:
                started[key] = (failed(), empty.start_plain(_PYTHON_LINKS, assumed.PYTHON))
            else:
                started[key] = (failed(), empty.start_plain(["libc.so.6", "libm.so.6"]))
        return started[key][1]

    def _empty(
        self, architecture: Architecture, loader: str | None, settings: tuple[Setting, ...]
    ) -> Process:
        key = (architecture, loader, settings)
        if key not in self._empties:
            environment = edited(self._host.environment, settings)
            runtime = find_runtime(self.system, architecture, loader, environment)
            self._empties[key] = Process(self.system, runtime, environment, self.caches.binder)
        return self._empties[key]

    def _is_musl(self, process: Process) -> bool:
        return is_musl(self._host, process.search.runtime)

    def _foreign(self, path: str, elf: ElfFile) -> WrongArchitecture | None:
        static = not elf.dynamic or (elf.executable and elf.interpreter is None)
        if runs_on(self.system, elf.architecture, elf.interpreter, static=static):
            return None
        return WrongArchitecture(None, path, str(elf.architecture), str(self._host.machine))


def runs_on(
    system: System, architecture: Architecture, loader: str | None, *, static: bool
) -> bool:
    """True if the host runs code of this architecture. `static` code needs no loader."""
    machine, own = system.host.machine, str(architecture)
    if machine is None or machine == own:
        return True
    also = own in _ALSO_RUNS.get(machine, ())
    return also and (static or find_runtime(system, architecture, loader).elf is not None)


def is_musl(host: Host, linker: DynamicLinker) -> bool:
    return linker.musl or bool(host.libc and host.libc.name == "musl" and linker.elf is None)


def import_suffixes(
    version: tuple[int, int] | None, architecture: Architecture | None, tags: Sequence[str]
) -> tuple[str, ...]:
    """What an interpreter imports, of a build's `tags`: all of them, if its version is unknown."""
    if version and architecture:
        major, minor = version
        abi = f".cpython-{major}{minor}{'m' if minor < 8 else ''}"
        own = f"{abi}-{multiarch(architecture)}.so"
        kin = (tag for tag in tags if tag.startswith((f"{abi}-", f"{abi}t-")))
        return tuple(dict.fromkeys((own, *kin, *stable_suffixes(own))))
    return tuple(dict.fromkeys((*tags, ".abi3.so", ".so")))


def failed(*failures: Failure) -> Load:
    """A load that never got to a link map."""
    return Load(None, (), (), {}, failures)


def _lacks_init(
    path: str, module: str, load: Load, version: tuple[int, int] | None
) -> Refused | None:
    """Python asks `dlsym` for the function that is named after the module."""
    name = module.rpartition(".")[2]
    hooks = ("PyInit_",) if version and version < (3, 15) else ("PyInit_", "PyModExport_")
    wanted = [f"{hook}{name}".encode() for hook in hooks] if name.isascii() else []
    with suppress(BadElfError):
        if wanted and not any(each.elf and each.elf.symbols.find(wanted) for each in load.link_map):
            reason = f"does not export PyInit_{name}, so Python cannot import it"
            return Refused(None, path, path, Defect.NO_MODULE, reason)
    return None


def _unlinked(path: str, elf: ElfFile) -> Load:
    root = Loaded(path, path, elf, Via.PATH, None)
    return Load(root, (root,), (root,), {root: {}}, ())
