"""`ld.so.cache`, as glibc's sysdeps/generic/dl-cache.h lays it out."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from gpuprobe.fs.base import FileSystem

_OLD, _NEW = b"ld.so-1.7.0", b"glibc-ld.so.cache1.1"
_LONGEST_PATH = 4096


class CacheEntry(NamedTuple):
    """A library that the cache lists."""

    soname: str
    path: str


class LoaderCache:
    """An `ld.so.cache`. A damaged one is empty, as it is to the loader."""

    def __init__(self, data: bytes = b"") -> None:
        self._data = data

    @cached_property
    def entries(self) -> tuple[CacheEntry, ...]:
        """In the cache's order."""
        return tuple(
            CacheEntry(os.fsdecode(name), self._path(offset))
            for name, offsets in self._offsets.items()
            for offset in offsets
        )

    def names(self) -> Iterator[str]:
        return map(os.fsdecode, self._offsets)

    def lookup(self, soname: str) -> tuple[str, ...]:
        """Every path listed for a name, of any architecture, in the cache's order."""
        return tuple(map(self._path, self._offsets.get(os.fsencode(soname), ())))

    @cached_property
    def _offsets(self) -> dict[bytes, list[int]]:
        offsets: dict[bytes, list[int]] = {}
        for name, path in self._rows():
            offsets.setdefault(self._string(name, 256), []).append(path)
        return offsets

    def _rows(self) -> Iterator[tuple[int, int]]:
        """The offsets of each entry's name and path."""
        data, start = self._data, 0
        if data.startswith(_OLD) and (old := self._table(12, 16, "iII")):
            end = 16 + 12 * len(old)
            start = next((at for at in (end, end + 4) if data.startswith(_NEW, at)), 0)
            if not start:
                yield from ((end + row[1], end + row[2]) for row in old)
        if data.startswith(_NEW, start):
            rows = self._table(start + 20, start + 48, "iIIIQ")
            yield from ((start + row[1], start + row[2]) for row in rows)

    def _table(self, count_at: int, rows_at: int, fields: str) -> list[tuple[int, ...]]:
        """Older caches do not state their byte order: the one in which the table fits is it."""
        for order in "<>" if rows_at <= len(self._data) else "":
            layout = struct.Struct(order + fields)
            end = rows_at + layout.size * struct.unpack_from(order + "I", self._data, count_at)[0]
            if end <= len(self._data):
                return list(layout.iter_unpack(self._data[rows_at:end]))
        return []

    def _string(self, offset: int, longest: int) -> bytes:
        end = self._data.find(0, offset, offset + longest)
        return self._data[offset:end] if end >= 0 else b""

    def _path(self, offset: int) -> str:
        return os.fsdecode(self._string(offset, _LONGEST_PATH))


def read_cache(fs: FileSystem, path: str) -> LoaderCache:
    return LoaderCache(fs.read_bytes(path) or b"")
