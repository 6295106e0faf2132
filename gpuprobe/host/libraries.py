"""The libraries that this system's loader finds by itself."""

import os
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile, read_elf
from gpuprobe.elf.header import Architecture
from gpuprobe.elf.versions import read_definitions
from gpuprobe.fs.local import LOCAL, RootedFS
from gpuprobe.gpu.nvidia.driver_names import is_driver_library, is_driver_symbol
from gpuprobe.host.system import LocalSystem
from gpuprobe.loader.cache import LoaderCache, read_cache
from gpuprobe.loader.runtime import find_runtime, multiarch
from gpuprobe.loader.system import DriverNames, System
from gpuprobe.model.host import Host, Libc
from gpuprobe.model.version import Version


class SystemLibraries:
    """This machine's libraries of the architecture that gpuprobe itself runs as."""

    def __init__(self, system: LocalSystem) -> None:
        self._system = system
        self._fs = RootedFS(system.root) if system.root else LOCAL
        self._architecture = _own_architecture()
        self.triplet = multiarch(self._architecture)

    @cached_property
    def _cache(self) -> LoaderCache:
        return read_cache(self._fs, "/etc/ld.so.cache")

    @cached_property
    def _default_folders(self) -> tuple[str, ...]:
        names = DriverNames(is_driver_library, is_driver_symbol)
        view = System(ElfCache(self._fs), Host(live=True), names)
        return find_runtime(view, self._architecture, None).default_folders

    def candidates(self, soname: str) -> Iterator[str]:
        """The paths at which the loader finds a name: by its cache, then in its default folders."""
        root = self._system.root
        yield from (root + path for path in self._cache.lookup(soname))
        # Only the loader's own bytes tell which of these it searches, so they are read last.
        for name in (f"lib/{self.triplet}", "lib64", "lib"):
            for folder in (f"/{name}", f"/usr/{name}"):
                if self._system.has(f"{folder}/{soname}") and folder in self._default_folders:
                    yield f"{root}{folder}/{soname}"

    def open(self, path: str) -> ElfFile | None:
        """None for another architecture's file, which the loader passes over."""
        elf = read_elf(path)
        return elf if elf.architecture == self._architecture else None

    def find(self, soname: str) -> ElfFile | None:
        for path in self.candidates(soname):
            try:
                if elf := self.open(path):
                    return elf
            except BadElfError:
                continue
        return None

    def libc(self) -> Libc | None:
        """The system's own, which is not the one that gpuprobe runs on if Nix built gpuprobe."""
        if elf := self.find("libc.so.6"):
            return Libc("glibc", _glibc_release(elf))
        return Libc("musl") if self._system.has(f"/lib/ld-musl-{self._architecture}.so.1") else None

    def driver_libraries(self, folders: Iterable[str]) -> tuple[str, ...]:
        """The names of the driver's libraries, in its own folders and among the system's."""
        paths = {name: [f"{folder}/{name}"] for folder in folders for name in LOCAL.names(folder)}
        for name in filter(is_driver_library, self._names()):
            paths.setdefault(name, []).extend(self.candidates(name))
        names = (name for name in paths if is_driver_library(name))
        # An empty file is a mount point that a container has left behind.
        return tuple(sorted(n for n in names if any(map(_has_content, paths[n]))))

    def _names(self) -> set[str]:
        names = {entry.soname for entry in self._cache.entries}
        for folder in self._default_folders:
            names.update(name for name in self._system.names(folder) if ".so" in name)
        return names

    def version_nodes(self) -> dict[str, tuple[str, ...]] | None:
        """Each library with the versions that it defines. None where glibc is not the system's."""
        if self.find("libc.so.6") is None:
            return None
        nodes = {}
        for name in sorted(self._names()):
            elf = None if is_driver_library(name) else self.find(name)
            # The loader would open libz.so.1.2.13 too, but nothing asks for it by that name.
            if elf is None or name.startswith(f"{elf.soname}."):
                continue
            try:
                nodes[name] = tuple(node for at, node in read_definitions(elf).items() if at)
            except BadElfError:
                continue
        return nodes


def _has_content(path: str) -> bool:
    return os.path.isfile(path) and os.path.getsize(path) > 0


def _own_architecture() -> Architecture:
    try:
        return read_elf("/proc/self/exe").architecture
    except BadElfError:  # no /proc
        return read_elf(sys.executable).architecture


def _glibc_release(libc: ElfFile) -> Version | None:
    """From its banner: its newest version node may be several releases older."""
    from gpuprobe.gpu.nvidia.constants import read_only_data, search

    try:
        found = next(search(libc, rb"release version (2\.[0-9]+)", read_only_data(libc)), None)
    except BadElfError:
        return None
    return Version.parse(found[1].decode()) if found else None
