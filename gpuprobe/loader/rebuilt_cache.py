"""The cache that `ldconfig` would write as a container starts: `search_dir` of elf/ldconfig.c."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.patterns import matching

_LIBRARY = re.compile(r"(?:lib|ld-).*\.so|ld6?4?\.so\.")


class RebuiltCache:
    """Only the files that could answer a lookup are read.

    `mounted` gives the path that the runtime provides under a name in a folder, if it does.
    """

    def __init__(
        self, store: ElfCache, folders: Sequence[str], mounted: Callable[[str, str], str | None]
    ) -> None:
        self._store, self._fs, self._mounted = store, store.fs, mounted
        self._folders = [
            each for top in folders for each in (*matching(self._fs, top, "glibc-hwcaps/*"), top)
        ]
        self._names = cache(lambda folder: list(filter(_LIBRARY.match, self._fs.names(folder))))
        self.lookup = cache(self._lookup)

    def names(self) -> Iterator[str]:
        return (name for folder in self._folders for name in self._names(folder))

    def _lookup(self, soname: str) -> tuple[str, ...]:
        """Every path for a name, of any architecture, in the cache's order."""
        found = (self._mounted(each, soname) or self._in(each, soname) for each in self._folders)
        return tuple(filter(None, found))

    def _in(self, folder: str, soname: str) -> str | None:
        """A link that `ldconfig` would make or move is stood for by the file that it leads to."""
        stem, named = soname.partition(".so")[0], f"{folder}/{soname}"
        kin = (e for e in self._names(folder) if e.startswith((f"{stem}.so", f"{stem}-")))
        paths = [path for each in kin if self._answers(path := f"{folder}/{each}", soname)]
        if not paths:
            return None
        best = max(paths, key=lambda path: (not self._fs.is_link(path), _by_number(path)))
        if self._fs.is_link(best) and _LIBRARY.match(target := self._fs.readlink(best)):
            moved = (
                target.startswith(f"{soname}.") and "/" not in target and self._in(folder, target)
            )
            if moved and self._fs.identity(moved) != self._fs.identity(best):
                return moved
        stays = self._fs.exists(named) and not self._fs.is_link(named)
        return named if stays or self._fs.identity(named) == self._fs.identity(best) else best

    def _answers(self, path: str, soname: str) -> bool:
        """A file is listed by its SONAME. So is a link, unless it is the linker's `libx.so`."""
        elf, name = self._store.open(path), path.rpartition("/")[2]
        if not isinstance(elf, ElfFile) or elf.executable:
            return False
        own = elf.soname or name
        for_linker = name.endswith(".so") and own.startswith(name) and self._fs.is_link(path)
        return soname == (name if for_linker else own)


def _by_number(path: str) -> list[tuple[int, int | str]]:
    """As `_dl_cache_libcmp`: runs of digits compare as numbers, and above any other character."""
    parts = re.findall(r"[0-9]{1,18}|.", path)
    return [(1, int(each)) if "0" <= each[0] <= "9" else (0, each) for each in parts]
