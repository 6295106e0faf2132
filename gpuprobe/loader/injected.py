"""The libraries that a container runtime puts into an image, as its loader meets them."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.local import LOCAL
from gpuprobe.loader.rebuilt_cache import RebuiltCache
from gpuprobe.loader.records import Assumed
from gpuprobe.model.container import Container


class Injected:
    """They lie in one folder, in place of the image's own files of the same names."""

    def __init__(
        self, store: ElfCache, container: Container, is_driver_library: Callable[[str], bool]
    ) -> None:
        self._container, self._is_driver_library = container, is_driver_library
        self._real, self._outside = cache(store.fs.real), ElfCache(LOCAL)
        self._bound, self._outranking = dict(container.bound), dict(container.outranking)
        self._hidden = tuple(f"{self._real(each)}/" for each in container.hidden)
        listed = [each.path for each in container.cache_folders or ()]
        self.cache = RebuiltCache(store, listed, self.path_in) if listed else None
        """None where the image's own stays."""

    def hides(self, path: str) -> bool:
        return bool(self._hidden) and f"{self._real(path)}/".startswith(self._hidden)

    def path_in(self, folder: str, name: str) -> str | None:
        """What a name in a folder leads to, where the runtime has a part in that."""
        given = self._is_driver_library(name) and self._container.is_given(name)
        if (given or name in self._bound) and self._is_own(folder):
            return self._outranking.get(name) or f"{folder}/{name}"
        return None

    def open(self, path: str) -> ElfFile | BadElfError | Assumed | None:
        """None for a path that is the image's own."""
        folder, _, name = path.rpartition("/")
        if self.path_in(folder, name) != path or path in self._outranking.values():
            return None
        if source := self._bound.get(name):
            return self._outside.open(source)
        return Assumed(name, None, driver=name not in self._bound)

    def _is_own(self, folder: str) -> bool:
        return self._real(folder) == self._real(self._container.folder)
