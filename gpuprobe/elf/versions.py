"""Symbol versions: the nodes that a file defines, and those that it needs from others."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from sys import intern
from typing import NamedTuple

from gpuprobe.elf.errors import damaged
from gpuprobe.elf.image import Image, Tag

INDEX_MASK, HIDDEN = 0x7FFF, 0x8000
_BASE, _WEAK = 1, 2
_HEAD, _WHAT = 2048, "a version table"


class VersionNeed(NamedTuple):
    """A version node that a file needs from a library."""

    library: str
    node: str
    weak: bool


def read_needs(image: Image) -> dict[int, VersionNeed]:
    """By version index."""
    needs: dict[int, VersionNeed] = {}
    if Tag.VERNEED not in image.tags:
        return needs
    read, table = 0, _Table(image, image.tags[Tag.VERNEED])
    for at, (revision, _, library, first, _) in table.chain(table.start, "HHIII"):
        if revision != 1:
            raise damaged("its version needs have an unknown format")
        for _, (_, flags, index, node, _) in table.chain(at + first, "IHHII"):
            need = VersionNeed(
                intern(image.text(library)), intern(image.text(node)), bool(flags & _WEAK)
            )
            needs[index & INDEX_MASK] = need
            read += 1
            if read > INDEX_MASK:
                raise damaged("it needs more versions than can be numbered")
    return needs


def read_definitions(image: Image) -> dict[int, str]:
    """By version index. The base entry, which repeats the SONAME, names no symbol's version."""
    nodes: dict[int, str] = {}
    if Tag.VERDEF not in image.tags:
        return nodes
    table = _Table(image, image.tags[Tag.VERDEF])
    for at, (_, flags, index, _, _, first, _) in table.chain(table.start, "4H3I"):
        (name,) = table.record(at + first, "I")
        nodes[0 if flags & _BASE else index & INDEX_MASK] = image.text(name)
    return nodes


class _Table:
    """A version table. It does not state its size, and most are whole in the first read."""

    def __init__(self, image: Image, start: int) -> None:
        self._image, self.start, self._order = image, start, image.architecture.order
        self._head = image.read_up_to(start, _HEAD, _WHAT)

    def record(self, address: int, fields: str) -> tuple[int, ...]:
        layout = self._order + fields
        size = struct.calcsize(layout)
        if address + size <= self.start + len(self._head):
            return struct.unpack_from(layout, self._head, address - self.start)
        return struct.unpack(layout, self._image.read_at(address, size, _WHAT))

    def chain(self, address: int, fields: str) -> Iterator[tuple[int, tuple[int, ...]]]:
        """Records whose last field is the distance to the next."""
        for _ in range(INDEX_MASK):
            record = self.record(address, fields)
            yield address, record
            if not record[-1]:
                return
            address += record[-1]
        raise damaged("a version chain does not end")
