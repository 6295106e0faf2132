"""What the words of a file hold once the loader has relocated them."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from functools import cached_property

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.gnu_hash import numbers
from gpuprobe.elf.header import ET_EXEC
from gpuprobe.elf.image import Tag
from gpuprobe.elf.symbols import Symbol

# Each kind of relocation, by its number on x86-64 and on AArch64. Neither uses the other's.
_ABSOLUTE, _RELATIVE = (1, 257), (8, 1027)
GOT_KINDS = (6, 7, 1025, 1026)
"""GLOB_DAT and JUMP_SLOT."""
_DT_RELR = 36
_ROW, _PAGE = 24, 512


class _Table:
    """Relocations in order of address. Hundreds of thousands are common: read a page at a time."""

    def __init__(self, elf: ElfFile, address: int, count: int) -> None:
        self._elf, self._address, self._count = elf, address, min(count, elf.source.size // _ROW)
        self._pages: dict[int, tuple[array[int], array[int]]] = {}
        self._last = (array("Q"), array("Q"))

    def _page(self, number: int) -> tuple[array[int], array[int]]:
        if number not in self._pages:
            size = _ROW * min(_PAGE, self._count - number * _PAGE)
            data = self._elf.read_at(self._address + number * _PAGE * _ROW, size)
            rows = numbers(data, "Q", little=True)
            self._pages[number] = rows[::3], rows
        return self._pages[number]

    def find(self, address: int) -> tuple[int, int] | None:
        places, rows = self._last
        if not (places and places[0] <= address <= places[-1]):
            pages = range(-(-self._count // _PAGE))
            number = bisect_left(pages, address, key=lambda each: self._page(each)[0][-1])
            if number == len(pages):
                return None
            places, rows = self._last = self._page(number)
        at = bisect_left(places, address)
        if at == len(places) or places[at] != address:
            return None
        return rows[3 * at + 1], rows[3 * at + 2]

    def run(self, address: int, count: int) -> list[int] | None:
        """The addends for `count` words from `address`, if the table has them all in a row."""
        if not self.find(address):
            return None
        places, rows = self._last
        number = next(key for key, page in self._pages.items() if page[1] is rows)
        first = number * _PAGE + bisect_left(places, address)
        data = self._elf.read_at(
            self._address + first * _ROW, _ROW * min(count, self._count - first)
        )
        rows = numbers(data, "Q", little=True)
        whole = rows[::3].tolist() == list(range(address, address + 8 * count, 8))
        return rows[2::3].tolist() if whole else None


class Pointers:
    """The relocated pointers of one file."""

    def __init__(self, elf: ElfFile) -> None:
        self._elf, tags = elf, elf.tags
        self._relative = _Table(elf, tags.get(Tag.RELA, 0), tags.get(Tag.RELACOUNT, 0))
        self._calls = _Table(elf, tags.get(Tag.JMPREL, 0), tags.get(Tag.PLTRELSZ, 0) // _ROW)
        self._in_place = _DT_RELR in tags or elf.header.kind == ET_EXEC

    @cached_property
    def _others(self) -> tuple[dict[int, int], array[int]]:
        """The rest are sorted by symbol."""
        tags = self._elf.tags
        skip = _ROW * tags.get(Tag.RELACOUNT, 0)
        size = max(0, tags.get(Tag.RELASZ, 0) // _ROW * _ROW - skip)
        rows = numbers(self._elf.read_at(tags.get(Tag.RELA, 0) + skip, size), "Q", little=True)
        return dict(zip(rows[::3], range(0, len(rows), 3), strict=True)), rows

    def relocation(self, address: int, *, call: bool = False) -> tuple[int, int] | None:
        """The type and symbol, in one word, and the addend. `call` says where to look first."""
        first, second = (self._calls, self._relative) if call else (self._relative, self._calls)
        if found := first.find(address) or second.find(address):
            return found
        places, rows = self._others
        at = places.get(address)
        return None if at is None else (rows[at + 1], rows[at + 2])

    def table(self, address: int, count: int) -> list[int] | None:
        """`count` addresses in this file at once; None where they must be read one by one."""
        return self._relative.run(address, count)

    def at(self, address: int, *, call: bool = False) -> int | Symbol | None:
        """An address in this file, or a symbol; None for anything else."""
        try:
            found = self.relocation(address, call=call)
            if found is None:
                word = self._elf.read_at(address, 8) if self._in_place else b""
                return int.from_bytes(word, "little") or None
            kind, addend = found[0] & 0xFFFFFFFF, found[1]
            if kind in _RELATIVE:
                return addend
            if kind in (*_ABSOLUTE, *GOT_KINDS) and not addend:
                return self._elf.symbols[found[0] >> 32]
        except BadElfError:
            pass
        return None
