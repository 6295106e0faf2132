"""Symbol versions: the nodes that a file defines, and those that it needs from others."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.elf.errors import damaged
from gpuprobe.elf.image import Image, Tag

INDEX_MASK, HIDDEN = 0x7FFF, 0x8000
_BASE, _WEAK = 1, 2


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
    read = 0
    for at, (revision, _, library, first, _) in _chain(image, image.tags[Tag.VERNEED], "HHIII"):
        if revision != 1:
            raise damaged("its version needs have an unknown format")
        for _, (_, flags, index, node, _) in _chain(image, at + first, "IHHII"):
            need = VersionNeed(image.text(library), image.text(node), bool(flags & _WEAK))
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
    for at, (_, flags, index, _, _, first, _) in _chain(image, image.tags[Tag.VERDEF], "4H3I"):
        (name,) = struct.unpack(
            image.architecture.order + "I", image.read_at(at + first, 4, "a version table")
        )
        nodes[0 if flags & _BASE else index & INDEX_MASK] = image.text(name)
    return nodes


def _chain(image: Image, address: int, fields: str) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Records whose last field is the distance to the next."""
    layout = struct.Struct(image.architecture.order + fields)
    for _ in range(INDEX_MASK):
        record = layout.unpack(image.read_at(address, layout.size, "a version table"))
        yield address, record
        if not record[-1]:
            return
        address += record[-1]
    raise damaged("a version chain does not end")
