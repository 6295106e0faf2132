"""The files of a build that have to do with GPUs, and how much the build depends on each."""

import os
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from gpuprobe.gpu import libraries
from gpuprobe.gpu.traits import Traits
from gpuprobe.loader.records import Loaded
from gpuprobe.model.build import Layout
from gpuprobe.model.cuda import DriverNeed
from gpuprobe.model.importance import Answer, Caveat, Importance
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.gpu.facts import uses_gpu
from gpuprobe.resolve.resolution import Resolution


class Depth(Enum):
    """How much of a package's Python is read to find a file's importance. A shallower depth can
    only overrate a file, so it will do wherever the build passes with it."""

    NONE = auto()
    USE = auto()
    """Tells what nothing loads, by a search of the package's sources."""
    IMPORTS = auto()
    """Tells optional from required, by following its imports, which takes seconds for torch."""


class GpuFile(NamedTuple):
    """A loaded file that has to do with GPUs."""

    traits: Traits
    entry: EntryPoint
    """The most basic of the entries that load it: torch's, not torchvision's."""
    loaded: Loaded

    @property
    def path(self) -> str:
        return self.loaded.path

    @property
    def package(self) -> str:
        return self.entry.package or ""

    @property
    def is_supporting(self) -> bool:
        """True if its kernels serve only a few operations, as MAGMA's do."""
        return libraries.is_listed(self.traits.name, "supporting")

    def linked(self) -> dict[str, Loaded]:
        """What its DT_NEEDED names lead to."""
        return self.entry.load.edges.get(self.loaded, {})


class GpuFiles:
    """A resolution's GPU files, and the caveats of the answers that it has used about them."""

    def __init__(self, resolution: Resolution) -> None:
        self.resolution, self.fs = resolution, resolution.fs
        self.traits = resolution.caches.traits
        self.caveats: set[Caveat] = set()
        self.weighed: tuple[DriverNeed, ...] | None = None
        """The needs that have been held against the driver's version."""
        users: list[GpuFile] = []
        self.vendors: list[GpuFile] = []
        """NVIDIA's and AMD's own."""
        for elf, loads in resolution.files.items():
            traits = self.traits[elf]
            if traits.is_vendor_library or uses_gpu(resolution, traits, resolution.path_of(elf)):
                file = self._file(traits, loads)
                vendors = traits.is_vendor_library or libraries.is_nvidia_package(file.package)
                (self.vendors if vendors else users).append(file)
        self.users = sorted(users, key=lambda each: (-each.traits.code_size, each.path))
        """Those that use a GPU and are no vendor's, the one with the most GPU code first."""

    @staticmethod
    def _file(traits: Traits, loads: Sequence[tuple[EntryPoint, Loaded]]) -> GpuFile:
        def remoteness(load: tuple[EntryPoint, Loaded]) -> tuple[bool, bool, int]:
            entry, loaded = load
            inside = bool(entry.package) and f"/{entry.package}/" in loaded.path
            return not inside, entry.kind is EntryKind.LIBRARY, len(entry.load.link_map)

        return GpuFile(traits, *min(loads, key=remoteness))

    def is_inherited(self, package: str) -> bool:
        return bool(package) and package not in self._own_packages

    @cached_property
    def _own_packages(self) -> set[str | None]:
        build = self.resolution.build
        if build.layout.is_environment:  # Which `--import` need not walk.
            return {e.package for e in self.resolution.entries if e.path.startswith(build.inside)}
        return {file.package for file in self.resolution.processes.files}

    def importance(self, file: GpuFile, depth: Depth) -> Importance:
        """By the entry that needs the file most."""
        return self.importance_among([e for e, _ in self.resolution.files[file.traits.elf]], depth)

    def code_importance(self, file: GpuFile, depth: Depth) -> Importance:
        """Only an entry point and its main library decide a verdict on GPUs."""
        return self.importance_among(list(self._entries_led_by(file)), depth)

    def feature(self, file: GpuFile) -> str | None:
        """What a library is for, where native code opens it by name."""
        loads = self.resolution.files[file.traits.elf]
        opened = (e for e, loaded in loads if loaded is e.load.root and not e.unused)
        return next(filter(None, (entry.feature for entry in opened)), None)

    def importance_among(self, entries: list[EntryPoint], depth: Depth) -> Importance:
        if depth is Depth.NONE:
            return Importance.REQUIRED if entries else Importance.SECONDARY
        cheapest_first = sorted(entries, key=lambda e: not e.answer and e.kind is EntryKind.LIBRARY)
        if not any(map(self._is_used, cheapest_first)):
            return Importance.SECONDARY
        needs = (self._level(self.resolution.importance(entry)) for entry in cheapest_first)
        required = depth is Depth.USE or Importance.REQUIRED in needs
        return Importance.REQUIRED if required else Importance.OPTIONAL

    def _is_used(self, entry: EntryPoint) -> bool:
        # The parts that a leftover library of NVIDIA's would open are leftovers too.
        leftover = entry.feature is not None and not self.users
        least = self.resolution.least_importance
        return not leftover and self._level(least(entry)) >= Importance.OPTIONAL

    def _level(self, answer: Answer) -> Importance:
        self.caveats.update(answer.caveats)
        return answer.level

    def _entries_led_by(self, file: GpuFile) -> Iterator[EntryPoint]:
        for entry, loaded in self.resolution.files[file.traits.elf]:
            is_root = loaded is entry.load.root
            if is_root and self.resolution.build.layout is Layout.FILE:
                yield entry
            elif file.is_supporting:
                return
            else:
                main = self._main_library(entry)
                leads = is_root and not (main and self._is_plugin_of(entry, file, main))
                if main is file or leads:
                    yield entry

    def _main_library(self, entry: EntryPoint) -> GpuFile | None:
        """Of the libraries that an entry loads, the one with the most GPU code."""
        loaded = {each.elf for each in entry.load.link_map[1:]}
        for file in self.users:
            if file.traits.elf in loaded and not file.is_supporting:
                return file if file.traits.code_size else None
        return None

    def _is_plugin_of(self, entry: EntryPoint, file: GpuFile, main: GpuFile) -> bool:
        """A library beside a larger one that builds on it, as libtorch_cuda_linalg does."""
        smaller = file.traits.code_size < main.traits.code_size
        return entry.kind is EntryKind.LIBRARY and smaller and self.are_beside(file.path, main.path)

    def are_beside(self, *paths: str) -> bool:
        """True if the files really lie in one folder."""
        return len({os.path.dirname(self.fs.real(path)) for path in paths}) == 1
