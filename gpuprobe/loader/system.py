"""The files that a loader sees: this machine's, a sysroot's, or a profile's."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

from gpuprobe.elf.cache import ElfCache
from gpuprobe.loader.cache import read_cache
from gpuprobe.model.host import Host

_SYSTEM_FOLDERS = tuple(
    f"/{name}/" for name in ("etc", "lib", "lib32", "lib64", "opt", "run", "usr", ".singularity.d")
)


def is_system_path(path: str) -> bool:
    """Whether a path is of the kind that each machine has its own of."""
    return f"{path}/".startswith(_SYSTEM_FOLDERS)


class DriverNames(NamedTuple):
    """Tells the libraries and symbols that come with a host's driver, and so with no build."""

    is_library: Callable[[str], bool]
    is_symbol: Callable[[bytes], bool]


class System:
    """A host's files, with a build in place.

    `own` are the folders that travel with the build. `sysroot` is the folder of this machine that
    holds the files, and `mounts` are the folders in it that the host itself does not have.
    `not_guessed` are libraries that a profile has only if it lists them.
    """

    def __init__(
        self,
        store: ElfCache,
        host: Host,
        driver_names: DriverNames,
        own: Iterable[str] = (),
        sysroot: str = "",
        mounts: Iterable[str] = (),
        not_guessed: frozenset[str] = frozenset(),
    ) -> None:
        self.not_guessed = not_guessed
        self.fs, self.open = store.fs, store.open
        self.host, self.driver_names, self.sysroot = host, driver_names, sysroot
        self.described = not host.live and not sysroot
        """Only a profile tells of its libraries."""
        self.looping = store.looping
        self.has_folder = cache(self.fs.is_dir)
        self.cache = cache(partial(read_cache, self.fs))
        self.injected = None
        """What a container runtime has put in."""
        if host.container:
            from gpuprobe.loader.injected import Injected

            self.injected = Injected(store, host.container, driver_names.is_library)
        self._own = tuple(folder.rstrip("/") + "/" for folder in own)
        self._not_hosts = _SYSTEM_FOLDERS if self.described else tuple(f"{m}/" for m in mounts)

    def locate(self, path: str) -> str | None:
        """The path itself, or None where what lies there is not what the host has."""
        if self.injected and self.injected.hides(path):
            return None
        foreign = f"{path}/".startswith(self._not_hosts) and not f"{path}/".startswith(self._own)
        return None if foreign else path
