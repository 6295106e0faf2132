"""Copies of a library other than the one that the loader finds."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.folders import names_in
from gpuprobe.loader.binding import DamagedProviderError
from gpuprobe.loader.records import Loaded, Via
from gpuprobe.loader.search import Search
from gpuprobe.model.build import Layout
from gpuprobe.model.problems import Library
from gpuprobe.packages.metadata import is_library_name
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution

_PREFIX_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX")
_MOST_NEARBY_FOLDERS = 200


def stem_of(name: str) -> str:
    """libcudart for libcudart.so.12."""
    return name.partition(".so")[0]


class Copies:
    def __init__(self, resolution: Resolution) -> None:
        self._resolution = resolution
        self._system = resolution.system
        self._findable: dict[tuple[Search, Loaded | None], dict[str, list[str]]] = {}
        self._folders: dict[str, dict[str, list[str]]] = {}

    def in_folder(self, folder: str, stem: str) -> list[str]:
        if folder not in self._folders:
            self._folders[folder] = _by_stem(f"{folder}/{name}" for name in names_in(folder))
        return self._folders[folder].get(stem, [])

    def named(self, name: str, like: ElfFile | None) -> list[Library]:
        """Usable files of that name, the build's own first."""
        found: dict[ElfFile, str] = {}
        pattern = name.replace("[", "[[]")
        for path in self._seen.get(stem_of(name), ()):
            elf = self._system.open(path) if fnmatchcase(os.path.basename(path), pattern) else None
            if isinstance(elf, ElfFile) and (like is None or elf.architecture == like.architecture):
                found.setdefault(elf, path)
        return [Library(path, self._resolution.origin(path)) for path in found.values()]

    def other_versions(self, name: str, entry: EntryPoint, requester: Loaded | None) -> list[str]:
        """Files that differ from `name` only in their number, one for each number."""
        process, stem = self._resolution.process_of(entry), stem_of(name)
        paths = list(self._seen.get(stem, ()))
        search, program = process.search, process.program
        if (search, requester) not in self._findable:
            self._findable[search, requester] = _by_stem(search.names(requester, program))
        for other in self._findable[search, requester].get(stem, ()):
            if other.startswith(f"{stem}.so."):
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
        copies = [(path, via.value) for path, _, via in later if via is not Via.PROFILE]
        for path, via in (*copies, *((each.path, "") for each in self.named(name, like))):
            elf = self._system.open(path)
            try:
                if (
                    isinstance(elf, ElfFile)
                    and elf.architecture == (like or elf).architecture
                    and works(elf)
                ):
                    return Library(path, self._resolution.origin(path), via)
            except (BadElfError, DamagedProviderError):
                continue
        return None

    @cached_property
    def _seen(self) -> dict[str, list[str]]:
        return _by_stem(self._in_sight())

    def _in_sight(self) -> Iterator[str]:
        resolution, build = self._resolution, self._resolution.build
        yield from (file.path for file in build.files)
        yield from resolution.origins.claims
        yield from _libraries_in(f"{each}/lib" for each in build.inputs)
        for site in build.sites:
            parts = names_in(f"{site}/nvidia")
            yield from _libraries_in(
                [f"{site}/torch/lib", *(f"{site}/nvidia/{p}/lib" for p in parts)]
            )
        if build.layout is Layout.FILE:
            yield from _libraries_in(_nearby(build.root))
        if not self._system.described:
            enter = self._system.enter
            local = [
                f"/usr/local/{n}" for n in names_in(enter("/usr/local")) if n.startswith("cuda")
            ]
            named = filter(None, map(resolution.host.environment.get, _PREFIX_VARIABLES))
            prefixes = (*named, *local, "/opt/cuda", "/opt/rocm", "/usr/local")
            yield from _libraries_in(
                enter(f"{p}/{lib}") for p in prefixes for lib in ("lib64", "lib")
            )


def _by_stem(paths: Iterable[str]) -> dict[str, list[str]]:
    index: dict[str, list[str]] = {}
    for path in dict.fromkeys(paths):
        index.setdefault(stem_of(path.rpartition("/")[2]), []).append(path)
    return index


def _libraries_in(folders: Iterable[str]) -> Iterator[str]:
    return (
        f"{each}/{name}" for each in folders for name in names_in(each) if is_library_name(name)
    )


def _nearby(folder: str) -> list[str]:
    """The folder and those below it, nearest first."""
    folders = [folder]
    for each in folders:
        if len(folders) < _MOST_NEARBY_FOLDERS:
            folders += [p for name in names_in(each)[:1000] if os.path.isdir(p := f"{each}/{name}")]
    return folders[:_MOST_NEARBY_FOLDERS]
