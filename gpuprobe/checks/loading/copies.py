"""Copies of a library other than the one that the loader finds."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cached_property

from gpuprobe.checks.loading.cases import Library
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.soname import is_library_name, stem
from gpuprobe.fixes.system_packages import is_system_library
from gpuprobe.fs.base import FileSystem
from gpuprobe.loader.binding import DamagedProviderError
from gpuprobe.loader.records import Loaded, Via
from gpuprobe.loader.search import Search
from gpuprobe.model.build import Installer, Layout
from gpuprobe.model.nix_store import store_path
from gpuprobe.packages.known import package_rows
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.supplier_table import supplier_row

_PREFIX_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
_MOST_NEARBY_FOLDERS = 200


class Copies:
    """The libraries in sight of a build, on its search paths or not."""

    def __init__(self, resolution: Resolution) -> None:
        self._resolution = resolution
        self._system, self._fs = resolution.system, resolution.fs
        self._findable: dict[tuple[Search, Loaded | None], dict[str, list[str]]] = {}
        self._folders: dict[str, dict[str, list[str]]] = {}

    def in_folder(self, folder: str, prefix: str) -> list[str]:
        if folder not in self._folders:
            self._folders[folder] = _by_stem(f"{folder}/{name}" for name in self._fs.names(folder))
        return self._folders[folder].get(prefix, [])

    def named(self, name: str, like: ElfFile | None) -> list[Library]:
        """Usable files of that name, the build's own first."""
        found: dict[ElfFile, str] = {}
        pattern = name.replace("[", "[[]")
        for path in self._seen.get(stem(name), ()):
            elf = self._system.open(path) if fnmatchcase(os.path.basename(path), pattern) else None
            if isinstance(elf, ElfFile) and _can_serve(elf, like):
                found.setdefault(elf, path)
        return [Library(path, self._resolution.origin(path)) for path in found.values()]

    def other_versions(self, name: str, entry: EntryPoint, requester: Loaded | None) -> list[str]:
        """Files that differ from `name` only in their number, one for each number."""
        process, prefix = self._resolution.process_of(entry), stem(name)
        paths = list(self._seen.get(prefix, ()))
        search, program = process.search, process.program
        if (search, requester) not in self._findable:
            self._findable[search, requester] = _by_stem(search.names(requester, program))
        for other in self._findable[search, requester].get(prefix, ()):
            if other.startswith(f"{prefix}.so."):
                paths += [each[0] for each in search.candidates(other, requester, program)][:1]
        found: dict[str, str] = {}
        for path in paths:
            elf = self._system.open(path) if "/" in path else None
            soname = (elf.soname if isinstance(elf, ElfFile) else None) or os.path.basename(path)
            rival = soname != name and re.search(r"\.so\.\d", soname) and (elf or "/" not in path)
            if rival and os.path.basename(found.get(soname, "")) != soname:
                found[soname] = path
        return list(found.values())

    def working(
        self,
        entry: EntryPoint,
        requester: Loaded | None,
        name: str,
        works: Callable[[ElfFile], bool],
    ) -> Library | None:
        """The first copy that `works`: later on the search path, or else anywhere in sight."""
        process = self._resolution.process_of(entry)
        like = requester.elf if requester else None
        later = process.search.candidates(name, requester, process.program)
        copies = [(path, via) for path, _, via in later if via is not Via.PROFILE]
        user = requester.path if requester else entry.path
        public = (each for each in self.named(name, like) if not self.is_private(each, user))
        for path, via in (*copies, *((each.path, None) for each in public)):
            elf = self._system.open(path)
            if isinstance(elf, ElfFile) and _can_serve(elf, like):
                with suppress(BadElfError, DamagedProviderError):
                    if works(elf):
                        return Library(path, self._resolution.origin(path), via)
        return None

    def is_private(self, copy: Library, user: str) -> bool:
        """Whether another wheel brings it for its own use, and so may change or drop it at will."""
        resolution, owner, name = self._resolution, copy.origin, os.path.basename(copy.path)
        of_wheel = owner.installer is Installer.PIP and resolution.build.site_of(copy.path)
        if not of_wheel or owner == resolution.origin(user):
            return False
        if is_system_library(name) or os.path.dirname(copy.path).endswith(".libs"):
            return True
        if row := supplier_row(name):
            vendors = (start for _, starts in package_rows("vendor") for start in starts)
            return not owner.name.startswith((row["pip"], *vendors))
        asker = resolution.distribution(user)
        declared = {each.name for each in resolution.origins.declared(asker)} if asker else set()
        framework = name.startswith(dict(package_rows("prefixes")).get(owner.name, ()))
        return not (framework or owner.name in declared or stem(name)[3:] in owner.name)

    @cached_property
    def _seen(self) -> dict[str, list[str]]:
        return _by_stem(self._in_sight())

    def _in_sight(self) -> Iterator[str]:
        yield from (file.path for file in self._resolution.caches.files(self._resolution.build))
        yield from self._resolution.origins.claims
        for folder in self._library_folders():
            yield from (f"{folder}/{n}" for n in self._fs.names(folder) if is_library_name(n))

    def _library_folders(self) -> Iterator[str]:
        fs, build = self._fs, self._resolution.build
        yield from (f"{each}/lib" for each in build.inputs)
        for site in build.sites:
            yield from (f"{site}/{folder}" for _, (folder,) in package_rows("libraries"))
            for top, (folder,) in package_rows("namespace"):
                yield from (f"{site}/{top}/{part}/{folder}" for part in fs.names(f"{site}/{top}"))
        if build.layout is Layout.FILE:
            yield from _nearby(fs, build.root)
        if not self._system.described:
            local = [f"/usr/local/{n}" for n in fs.names("/usr/local") if n.startswith("cuda")]
            named = filter(None, map(self._resolution.host.environment.get, _PREFIX_VARIABLES))
            prefixes = (*named, *local, "/opt/cuda", "/opt/rocm", "/usr/local")
            yield from (f"{p}/{lib}" for p in prefixes for lib in ("lib64", "lib"))


def _can_serve(copy: ElfFile, user: ElfFile | None) -> bool:
    """A Nix build sees only the store, so no fix for a file in it may name a copy outside."""
    if user is None:
        return True
    reachable = store_path(copy.real_path) or not store_path(user.real_path)
    return copy.architecture == user.architecture and bool(reachable)


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for path in dict.fromkeys(paths):
        index.setdefault(stem(path), []).append(path)
    return index


def _nearby(fs: FileSystem, folder: str) -> list[str]:
    """The folder and those below it, nearest first."""
    folders = [folder]
    for each in folders:
        if len(folders) < _MOST_NEARBY_FOLDERS:
            folders += [p for name in fs.names(each)[:1000] if fs.is_dir(p := f"{each}/{name}")]
    return folders[:_MOST_NEARBY_FOLDERS]
