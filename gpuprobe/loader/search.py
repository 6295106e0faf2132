"""Where the loader looks for a library, in the order of ld.so(8)."""

from __future__ import annotations

import os
import re
from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from itertools import chain, compress, product
from typing import TYPE_CHECKING

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import EM_X86_64
from gpuprobe.loader.cache import LoaderCache
from gpuprobe.loader.records import Assumed, Found, Loaded, Missing, Place, Refused, Via
from gpuprobe.loader.runtime import DynamicLinker
from gpuprobe.loader.system import System, is_system_path
from gpuprobe.model.version import Version

if TYPE_CHECKING:
    from gpuprobe.loader.rebuilt_cache import RebuiltCache

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)(?![A-Za-z0-9_])|\{(ORIGIN|LIB|PLATFORM)\})")
_HWCAPS = re.compile(r"/glibc-hwcaps/([^/]+)/[^/]+$")
_GLIBC_HWCAPS_SINCE, _LEGACY_HWCAPS_UNTIL = Version("2.33"), Version("2.37")
_HASWELL = frozenset({"avx2", "bmi1", "bmi2", "fma", "movbe", "popcnt"})
_AVX512_1 = frozenset({"avx512cd", "avx512bw", "avx512dq", "avx512vl"})
_INTEL = re.compile(r"intel|well|lake|rapids|forest|ridge|mont|core-avx2", re.IGNORECASE)
"""A brand string, or what `--cpu` calls one of Intel's with AVX2."""

_Stop = tuple[Place, str | None]
"""A place as the host names it, with its folder if that can be read here."""


def own_lists(
    requester: Loaded | None, program: Loaded | None = None
) -> Iterator[tuple[str, str, Via]]:
    """The RUNPATH, or else each inherited RPATH, as written, with its `$ORIGIN`."""
    if requester and requester.elf and requester.elf.runpath is not None:
        if requester.elf.runpath:
            yield requester.elf.runpath, requester.origin, Via.RUNPATH
        return
    for each in dict.fromkeys((*(requester.lineage() if requester else ()), program)):
        if each and each.elf and each.elf.rpath and each.elf.runpath is None:
            yield each.elf.rpath, each.origin, Via.RPATH


def expand(text: str, **values: str) -> str:
    """Replaces `$ORIGIN`, `$LIB` and `$PLATFORM`, as far as they have values."""
    return _TOKEN.sub(lambda token: values.get(token[1] or token[2], token[0]), text)


class Search:
    """One dynamic linker's search for libraries, under one environment."""

    def __init__(
        self, system: System, runtime: DynamicLinker, environment: Mapping[str, str]
    ) -> None:
        self.system = system
        self.runtime = runtime
        self.environment = environment
        self._expanded: dict[tuple[str, str, Via], tuple[_Stop, ...]] = {}
        self._found: dict[Hashable, Found | Missing | Refused] = {}
        self._last: tuple[object, list[tuple[_Stop, ...]]] = None, []
        self._subfolders: dict[str, tuple[str, ...]] = {}
        self._architecture = str(runtime.architecture)

    def find(
        self, name: str, requester: Loaded | None, program: Loaded | None
    ) -> Found | Missing | Refused:
        """Each name is searched for once on each search path."""
        elf = requester and requester.elf
        if not (requester and elf) or "/" in name:
            return self._search(name, requester, program)
        own = requester.rpaths if elf.runpath is None else (elf.runpath, requester.origin, None)
        key = (name, own, elf.no_default_folders, program and (program.origin, program.rpaths))
        if (found := self._found.get(key)) is None:
            found = self._found[key] = self._search(name, requester, program)
        return found if isinstance(found, Found) else found._replace(requester=requester)

    def _search(
        self, name: str, requester: Loaded | None, program: Loaded | None
    ) -> Found | Missing | Refused:
        passed_over, unreadable = [], None
        for path, content, via in self.candidates(name, requester, program):
            if isinstance(content, BadElfError):
                # A file that may not be opened is passed over; any other defect ends the search.
                refused = Refused(requester, name, path, content.defect, content.reason, via)
                if content.defect is not Defect.UNREADABLE:
                    return refused
                unreadable = unreadable or refused
            elif isinstance(content, ElfFile) and content.architecture != self.runtime.architecture:
                passed_over.append((path, str(content.architecture)))
            elif (promised := self.system.host.promised) and self.system.fs.real(path) in promised:
                return Found(path, Assumed(name, None), via)
            else:
                return Found(path, content, via)
        if unreadable:
            return unreadable
        places = () if "/" in name else self._places(requester, program)
        searched = tuple(dict.fromkeys(place for place, _ in places))
        driver = self.system.driver_names.is_library(name)
        return Missing(requester, name, searched, tuple(dict.fromkeys(passed_over)), driver)

    def candidates(
        self, name: str, requester: Loaded | None, program: Loaded | None
    ) -> Iterator[tuple[str, ElfFile | BadElfError | Assumed, Via]]:
        """Everything of that name on the search path, the winner first."""
        system = self.system
        if "/" in name:
            yield from self._by_path(name, requester)
            return
        injected = system.injected
        of_driver = not injected and system.driver_names.is_library(name)
        driver = system.host.driver if of_driver else None
        supplied = Assumed(name, None, driver=True)
        reaches_system = self.runtime.reads_system_cache
        for search_path in self._search_paths(requester, program):
            for place, folder in search_path:
                if place.via is Via.CACHE:
                    paths = self._cached(name, requester)
                else:
                    paths = [f"{each}/{name}" for each in self._with_hwcaps(folder)]
                    if injected and (mounted := injected.path_in(place.folder, name)):
                        paths = [mounted]
                for path in paths:
                    if content := (injected and injected.open(path)) or system.open(path):
                        yield path, content, place.via
                if driver and place.folder == driver.folder and place.via is not Via.CACHE:
                    yield f"{place.folder}/{name}", supplied, place.via
                reaches_system = reaches_system or place.folder.startswith(("/lib", "/usr/lib"))
                # `open_path` gives up on a list at any error but ENOENT and EACCES.
                if paths and paths[-1] in system.looping:
                    break
        if requester and requester.elf and requester.elf.no_default_folders:
            reaches_system = False
        if driver and (driver.folder is None or (driver.cached and reaches_system)):
            yield f"{driver.folder}/{name}" if driver.folder else name, supplied, Via.DRIVER
        elif system.described and reaches_system and (library := self._from_profile(name)):
            yield name, library, Via.PROFILE

    def names(self, requester: Loaded | None, program: Loaded | None) -> Iterator[str]:
        """The file names that a search could find, in its order."""
        for place, folder in self._places(requester, program):
            if place.via is Via.CACHE:
                yield from self._cache.names()
                yield from self.system.host.libraries or () if self.system.described else ()
            elif folder and self.system.has_folder(folder):
                yield from self.system.fs.names(folder)

    def own_paths(self, requester: Loaded | None, program: Loaded | None = None) -> list[Place]:
        """The folders that the files themselves name, expanded, in the loader's order."""
        return [
            place for each in own_lists(requester, program) for place, _ in self._folders(*each)
        ]

    def expand(self, text: str, origin: str) -> str:
        return expand(text, ORIGIN=origin, LIB=self.runtime.lib, PLATFORM=self._platform)

    def _places(self, requester: Loaded | None, program: Loaded | None) -> Iterator[_Stop]:
        return chain.from_iterable(self._search_paths(requester, program))

    def _search_paths(
        self, requester: Loaded | None, program: Loaded | None
    ) -> list[tuple[_Stop, ...]]:
        """The last file's are kept, as its libraries are searched for in a row."""
        if self._last[0] != (requester, program):
            self._last = (requester, program), list(self._lists(requester, program))
        return self._last[1]

    def _lists(
        self, requester: Loaded | None, program: Loaded | None
    ) -> Iterator[tuple[_Stop, ...]]:
        elf = requester.elf if requester else None
        own = list(own_lists(requester, program))
        yield from (self._folders(*each) for each in own if each[2] is Via.RPATH)
        library_path = self.environment.get("LD_LIBRARY_PATH", "")
        container = self.system.host.container
        for added in filter(
            None, (container and container.library_path, self.runtime.library_path)
        ):
            library_path = f"{library_path.removesuffix(':')}:{added}" if library_path else added
        if library_path:
            origin = program.origin if program else "."
            yield self._folders(library_path.replace(";", ":"), origin, Via.LIBRARY_PATH)
        yield from (self._folders(*each) for each in own if each[2] is Via.RUNPATH)
        yield ((Place(self.runtime.cache, Via.CACHE), None),)
        if elf is None or not elf.no_default_folders:
            yield self._folders(":".join(self.runtime.default_folders), "", Via.DEFAULT)

    def _folders(self, text: str, origin: str, via: Via) -> tuple[_Stop, ...]:
        key = (text, origin, via)
        if key not in self._expanded:
            self._expanded[key] = tuple(
                self._folder(entry, origin, via) for entry in dict.fromkeys(text.split(":"))
            )
        return self._expanded[key]

    def _folder(self, entry: str, origin: str, via: Via) -> _Stop:
        folder = self.expand(entry, origin)
        if not folder.startswith("/"):
            # An empty or relative entry means the working directory, which a profile lacks.
            local = self.system.host.live and not self.system.sysroot
            return Place(folder or ".", via), os.path.abspath(folder) if local else None
        if via is Via.LIBRARY_PATH and f"{folder}/".startswith(f"{self.system.sysroot}/"):
            folder = folder.removeprefix(self.system.sysroot) or "/"
        folder = self._tidy(folder)
        travels = entry.startswith(("$ORIGIN", "${ORIGIN}"))
        return Place(folder, via), folder if travels else self.system.locate(folder)

    def _tidy(self, folder: str) -> str:
        """Without `..`, where that names the same folder: after a link it does not."""
        short = os.path.normpath(folder)
        if ".." not in folder:
            return short
        here, there = map(self.system.fs.identity, (short, folder))
        if here == there:
            return short
        return self.system.fs.real(folder) if here and there else folder

    def _by_path(
        self, name: str, requester: Loaded | None
    ) -> Iterator[tuple[str, ElfFile | BadElfError | Assumed, Via]]:
        injected = self.system.injected
        if injected and (mounted := injected.open(name)):
            yield name, mounted, Via.PATH
            return
        path: str | None = name
        if requester:
            path = self.expand(name, requester.origin)
            path = path if "ORIGIN" in name else self.system.locate(path)
        if path is None:
            if self.system.described:
                yield name, Assumed(name, None, guessed=True), Via.PROFILE
        elif content := self.system.open(path):
            yield os.path.join(os.getcwd(), path) if path[0] != "/" else path, content, Via.PATH

    def _with_hwcaps(self, folder: str | None) -> tuple[str, ...]:
        if not folder:
            return ()
        if folder not in self._subfolders:
            exists = self.system.has_folder
            names = (*(f"/{name}" for name in self._hwcaps), "") if exists(folder) else ()
            self._subfolders[folder] = tuple(folder + n for n in names if exists(folder + n))
        return self._subfolders[folder]

    def _cached(self, name: str, requester: Loaded | None) -> list[str]:
        """The loader takes one path from the cache: the best for this CPU, else the first."""
        ranked = []
        for listed in self._cache.lookup(name):
            variant = _HWCAPS.search(listed)
            subfolder = f"glibc-hwcaps/{variant[1]}" if variant else None
            injected = self.system.injected
            path = listed if injected and injected.open(listed) else self.system.locate(listed)
            content = self.system.open(path) if path else None
            foreign = (
                isinstance(content, ElfFile) and content.architecture != self.runtime.architecture
            )
            if path and not foreign and (subfolder is None or subfolder in self._hwcaps):
                ranked.append((self._hwcaps.index(subfolder) if subfolder else 99, listed, path))
        if not ranked:
            return []
        _, listed, path = min(ranked, key=lambda each: each[0])
        no_defaults = requester and requester.elf and requester.elf.no_default_folders
        defaults = tuple(f"{folder}/" for folder in self.runtime.default_folders)
        return [] if no_defaults and listed.startswith(defaults) else [path]

    def _from_profile(self, name: str) -> Assumed | None:
        host, driver = self.system.host, self.system.driver_names.is_library(name)
        if driver and host.driver_known:
            return None
        if name in self.system.not_guessed:
            return None
        if host.libraries is None:
            return Assumed(name, None, driver=driver, guessed=True)
        nodes = host.libraries.get(name)
        return None if nodes is None else Assumed(name, frozenset(nodes))

    @cached_property
    def _cache(self) -> LoaderCache | RebuiltCache:
        injected = self.system.injected
        if injected and injected.cache and self.runtime.reads_system_cache:
            return injected.cache
        path = self.system.locate(self.runtime.cache)
        if path is None or (self.system.described and is_system_path(path)):
            return LoaderCache()
        return self.system.cache(path)

    @cached_property
    def _hwcaps(self) -> tuple[str, ...]:
        """The subfolders that are searched before each folder, best first."""
        glibc, cpu = self.runtime.glibc, self.system.host.cpu
        names: list[str] = []
        x86_64 = self.runtime.architecture.machine == EM_X86_64
        searched = self.runtime.hwcaps or glibc is None or glibc >= _GLIBC_HWCAPS_SINCE
        if x86_64 and cpu and searched:
            names += [f"glibc-hwcaps/x86-64-v{level}" for level in range(cpu.level, 1, -1)]
        if glibc and glibc < _LEGACY_HWCAPS_UNTIL:
            parts = ["tls", self._platform]
            parts += ["avx512_1"] if self._intel_features >= _AVX512_1 else []
            parts += ["x86_64"] if x86_64 else []
            choices = product((True, False), repeat=len(parts))
            names += filter(None, ("/".join(compress(parts, each)) for each in choices))
        return tuple(dict.fromkeys(names))

    @cached_property
    def _platform(self) -> str:
        """glibc calls Intel's CPUs with AVX2 "haswell", and takes the kernel's word for others."""
        return "haswell" if self._intel_features >= _HASWELL else self._architecture

    @cached_property
    def _intel_features(self) -> frozenset[str]:
        cpu = self.system.host.cpu
        if cpu and _INTEL.search(cpu.name) and self._architecture == "x86_64":
            return cpu.features
        return frozenset()
