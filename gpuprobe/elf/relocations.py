"""Dynamic relocations: the only places where the loader binds a symbol."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.elf.image import Image, Tag

_EM_MIPS = 8


class Relocation(NamedTuple):
    """A row of a relocation table."""

    address: int
    kind: int
    symbol: int
    addend: int


def plt_relocations(image: Image) -> Iterator[Relocation]:
    """Those of calls, which the loader may bind at the first call."""
    addends = image.tags.get(Tag.PLTREL) == Tag.RELA
    return _read(image, image.tags.get(Tag.JMPREL), image.tags.get(Tag.PLTRELSZ, 0), addends, 0)


def data_relocations(image: Image, *, relative: bool = False) -> Iterator[Relocation]:
    """Those bound at once. The relative ones name no symbol, and are most of the table."""
    tags = image.tags
    for table, size_tag, count in (
        (Tag.RELA, Tag.RELASZ, Tag.RELACOUNT),
        (Tag.REL, Tag.RELSZ, Tag.RELCOUNT),
    ):
        address, size = tags.get(table), tags.get(size_tag, 0)
        # Some linkers count the PLT's relocations into this table as well.
        if address is not None and address <= tags.get(Tag.JMPREL, -1) < address + size:
            size = tags[Tag.JMPREL] - address
        skip = 0 if relative else tags.get(count, 0)
        yield from _read(image, address, size, table is Tag.RELA, skip)


def binds_by_relocation(image: Image) -> bool:
    """MIPS binds its calls through the GOT, with no relocation for them."""
    return image.architecture.machine != _EM_MIPS


def _read(
    image: Image, address: int | None, size: int, addends: bool, skip: int
) -> Iterator[Relocation]:
    architecture = image.architecture
    word = architecture.word
    layout = struct.Struct(architecture.order + 2 * word + (word.lower() if addends else ""))
    size = size - size % layout.size - skip * layout.size
    if address is None or size <= 0:
        return
    shift = 32 if architecture.bits == 64 else 8
    mask = (1 << shift) - 1
    table = image.read_at(address + skip * layout.size, size, "a relocation table")
    if architecture.machine == _EM_MIPS and architecture.bits == 64:
        # Here the symbol comes first in either byte order, and the last byte is the kind.
        for row in struct.iter_unpack(architecture.order + "QI3xB" + "q" * addends, table):
            yield Relocation(row[0], row[2], row[1], row[3] if addends else 0)
        return
    for row in layout.iter_unpack(table):
        yield Relocation(row[0], row[1] & mask, row[1] >> shift, row[2] if addends else 0)
