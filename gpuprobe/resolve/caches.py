"""What one run shares among its paths and hosts. No cache may change an answer."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL
from gpuprobe.gpu.traits import TraitsByFile
from gpuprobe.inventory.build import with_files
from gpuprobe.loader.binding import Binder
from gpuprobe.model.build import Inventory, NativeFile
from gpuprobe.packages.origins import Origins, Records
from gpuprobe.pyimport.sources import Sources

if TYPE_CHECKING:
    from collections.abc import Callable

    from gpuprobe.cpu.evidence import Walker
    from gpuprobe.cpu.locate import Site
    from gpuprobe.elf.file import ElfFile
    from gpuprobe.loader.process import Process
    from gpuprobe.loader.records import Load
    from gpuprobe.loader.system import System
    from gpuprobe.model.image import Image
    from gpuprobe.pyimport.state import Dependency


class Caches:
    """All that has been read from one file system."""

    def __init__(
        self,
        fs: FileSystem = LOCAL,
        sysroot: str = "",
        mounts: tuple[str, ...] = (),
        image: Image | None = None,
    ) -> None:
        self.fs, self.sysroot, self.mounts = fs, sysroot, mounts
        """`mounts` are the folders of this machine that are shown in the `sysroot`."""
        self.image, self.root = image, fs
        """The configuration of a sysroot that is an image, and its files below any overlay."""
        self.last_image: tuple[str, dict[str | None, Caches]] | None = None
        """The last path that was an image, for each architecture of host. Only one path is kept,
        as each may fill gigabytes of disk."""
        self.mounted: dict[tuple[str, ...], Caches] = {}
        """For the builds outside the sysroot, by their mounts."""
        self._files: dict[str, Sequence[NativeFile]] = {}
        self.store = ElfCache(fs)
        self.binder = Binder()
        self.sources = Sources(fs)
        self.traits = TraitsByFile()
        self.systems: dict[Hashable, System] = {}
        self.steps: dict[Hashable, tuple[Load, Process]] = {}
        """Builds that share an interpreter share its process, and so all that is known of it."""
        self.dependencies: dict[Hashable, Dependency] = {}
        self._records = Records()
        self._origins: dict[tuple[str, ...], Origins] = {}

    def over(self, fs: FileSystem, mounts: tuple[str, ...] | None = None) -> Caches:
        """New ones, for an overlay on the same target."""
        caches = Caches(fs, self.sysroot, self.mounts if mounts is None else mounts, self.image)
        caches.root = self.root
        return caches

    def files(self, build: Inventory) -> Sequence[NativeFile]:
        """A build's native files. Under `--import`, the first call walks the environment."""
        if not build.walked and build.root not in self._files:
            self._files[build.root] = with_files(build, self.store).files
        return build.files if build.walked else self._files[build.root]

    def origins(self, sites: tuple[str, ...]) -> Origins:
        if sites not in self._origins:
            self._origins[sites] = Origins(self.fs, sites, self._records)
        return self._origins[sites]

    @cached_property
    def running_python(self) -> ElfFile | None:
        """gpuprobe's own interpreter, whose architecture stands in where a build shows none."""
        this = (self.store if self.fs is LOCAL else ElfCache(LOCAL)).open("/proc/self/exe")
        return this if isinstance(this, ElfFile) else None

    @cached_property
    def walker(self) -> Walker:
        from gpuprobe.cpu.evidence import Walker

        return Walker()

    @cached_property
    def site_at(self) -> Callable[[ElfFile, int], Site | None]:
        """Cached, as each site costs a search of the symbol tables."""
        from gpuprobe.cpu.locate import site_at

        return cache(site_at)
