"""The files that a loader sees: this machine's, a sysroot's, or a profile's."""

from __future__ import annotations

import os

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.root import Root
from gpuprobe.loader.cache import LoaderCache, read_cache
from gpuprobe.model.host import Host

_SYSTEM_FOLDERS = tuple(
    f"/{name}/" for name in ("etc", "lib", "lib32", "lib64", "opt", "run", "usr", ".singularity.d")
)


def is_system_path(path: str) -> bool:
    """Whether a path is of the kind that each machine has its own of."""
    return f"{path}/".startswith(_SYSTEM_FOLDERS)


class System:
    """`own` are the folders that travel with the build, and so are the same on every host."""

    def __init__(
        self, store: ElfCache, host: Host, root: Root | None = None, own: tuple[str, ...] = ()
    ) -> None:
        self.store = store
        self.host = host
        self.root = root or Root()
        self.described = not host.live and not self.root.folder
        """Only a profile tells of its libraries."""
        self._own = tuple(folder.rstrip("/") + "/" for folder in own)
        self._caches: dict[str, LoaderCache] = {}
        self._folders: dict[str, bool] = {}

    def locate(self, path: str) -> str | None:
        """Where the host's absolute `path` is here; None where it is only on that host."""
        if not path.startswith("/") or f"{path}/".startswith(self._own):
            return path
        if self.described:
            return None if is_system_path(path) else path
        return self.root.enter(path)

    def enter(self, path: str) -> str:
        return self.root.enter(path)

    def open(self, path: str) -> ElfFile | BadElfError | None:
        return self.store.open(self.root.follow(path))

    def loops(self, path: str) -> bool:
        """For a path that `open` found nothing at: whether its links go round in a circle."""
        followed = self.root.follow(path)
        return not followed or followed in self.store.looping

    def cache(self, path: str) -> LoaderCache:
        if path not in self._caches:
            self._caches[path] = read_cache(self.root.follow(path))
        return self._caches[path]

    def has_folder(self, path: str) -> bool:
        if path not in self._folders:
            self._folders[path] = os.path.isdir(self.root.follow(path))
        return self._folders[path]
