"""Section headers and the full symbol table. The loader reads neither, and both may be absent.

pyelftools is too slow for these. Every check reads the headers, and its import takes 50 ms. It
takes 23 s over the 530,000 symbols of libtorch_cpu.so, which are searched here in under 0.5 s.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Collection
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from gpuprobe.elf.errors import damaged
from gpuprobe.elf.gnu_hash import numbers
from gpuprobe.elf.image import Image
from gpuprobe.elf.symbols import Symbol, SymbolRows

SHT_NOBITS = 8
_SHN_XINDEX = 0xFFFF
_LONGEST_NAME = 1 << 16
_title = lru_cache(256)(os.fsdecode)


class Section(NamedTuple):
    """A section header."""

    kind: int
    address: int
    offset: int
    size: int


def read_sections(image: Image) -> dict[str, Section]:
    header, source = image.header, image.source
    if not header.sections_at:
        return {}
    word = image.architecture.word
    layout = struct.Struct(f"{image.architecture.order}II4{word}II2{word}")
    if header.section_size != layout.size:
        raise damaged("its section headers have the wrong size")
    with source:
        # Counts too large for the ELF header are kept in the first section header.
        first = layout.unpack(source.read(header.sections_at, layout.size, "a section header"))
        count = header.section_count or first[5]
        names_index = first[6] if header.section_names == _SHN_XINDEX else header.section_names
        table = source.read(header.sections_at, count * layout.size, "the section header table")
        if names_index >= count:
            raise damaged("its section names lie outside the section header table")
        names_row = layout.unpack_from(table, names_index * layout.size)
        names = source.read(names_row[4], names_row[5], "the table of section names")
    rows = list(layout.iter_unpack(table))
    titles = [_title(names[row[0] : row[0] + 256].partition(b"\0")[0]) for row in rows]
    sections = map(tuple.__new__, repeat(Section), map(itemgetter(1, 3, 4, 5), rows))
    return dict(zip(titles, sections, strict=True))


class FullSymbols:
    """`.symtab`, which also has what a file does not export. Empty for a stripped file."""

    def __init__(self, image: Image, sections: dict[str, Section]) -> None:
        self._rows = SymbolRows(image.architecture)
        self._little = image.architecture.little
        self._table = self._names = b""
        table, names = sections.get(".symtab"), sections.get(".strtab")
        if table and names:
            size = table.size - table.size % self._rows.size
            self._table = image.source.read(table.offset, size, "the full symbol table")
            self._names = image.source.read(names.offset, names.size, "the full string table")

    def named(self, names: Collection[bytes]) -> dict[bytes, Symbol]:
        """The definitions that have these names."""
        wanted = set(names)
        if len(wanted) <= 16:
            wanted = {name for name in wanted if name + b"\0" in self._names}
        if not wanted:
            return {}
        found = {}
        offsets = numbers(self._table, "I", self._little)[:: self._rows.size // 4]
        for index, offset in enumerate(offsets):
            if self._name(offset) in wanted and (symbol := self._symbol(index)).section:
                found[symbol.name] = symbol
        return found

    def names_with(self, part: bytes) -> list[bytes]:
        names = self._names.split(b"\0") if part in self._names else []
        return [name for name in names if name and part in name]

    def at(self, address: int) -> list[Symbol]:
        return [self._symbol(index) for index in self._rows.at(self._table, address)]

    def containing(self, address: int) -> Symbol | None:
        """The function or object that `address` lies in."""
        for index in range(len(self._table) // self._rows.size):
            _, start, size, _, _, _, section = self._rows.row(self._table, index)
            if section and start <= address < start + size:
                return self._symbol(index)
        return None

    def _name(self, offset: int) -> bytes:
        end = self._names.find(0, offset, offset + _LONGEST_NAME)
        return self._names[offset:end] if end >= 0 else b""

    def _symbol(self, index: int) -> Symbol:
        name, *fields = self._rows.row(self._table, index)
        return Symbol._make((self._name(name), *fields, None, 1))
