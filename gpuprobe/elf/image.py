"""A file as the loader maps it: segments, addresses and the dynamic section."""

from __future__ import annotations

import struct
import sys
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from itertools import islice, repeat, takewhile
from operator import itemgetter

from gpuprobe.elf.errors import damaged, truncated
from gpuprobe.elf.header import PT_DYNAMIC, PT_LOAD, Segment, read_header, read_segments
from gpuprobe.elf.source import Source
from gpuprobe.model import limits
from gpuprobe.model.errors import LimitError

_SMALLEST_PAGE = 4096
_ENCODING = sys.getfilesystemencoding()


class Tag(IntEnum):
    """The `DT_` tags of the dynamic section."""

    NEEDED = 1
    PLTRELSZ = 2
    HASH = 4
    STRTAB = 5
    SYMTAB = 6
    RELA = 7
    RELASZ = 8
    STRSZ = 10
    INIT = 12
    SONAME = 14
    RPATH = 15
    REL = 17
    RELSZ = 18
    PLTREL = 20
    JMPREL = 23
    BIND_NOW = 24
    INIT_ARRAY = 25
    INIT_ARRAYSZ = 27
    RUNPATH = 29
    FLAGS = 30
    RELR = 36
    GNU_HASH = 0x6FFFFEF5
    VERSYM = 0x6FFFFFF0
    RELACOUNT = 0x6FFFFFF9
    RELCOUNT = 0x6FFFFFFA
    FLAGS_1 = 0x6FFFFFFB
    VERDEF = 0x6FFFFFFC
    VERNEED = 0x6FFFFFFE
    AUXILIARY = 0x7FFFFFFD
    FILTER = 0x7FFFFFFF


class Image:
    """The structure that every table of an ELF file is found through."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.path = source.path
        self._name_bytes = 0
        self.header = read_header(source)
        self.architecture = self.header.architecture
        self.segments = read_segments(source, self.header)
        self.loads = tuple(each for each in self.segments if each.kind == PT_LOAD)
        end = max((e.offset + e.file_size for e in self.loads if e.file_size), default=0)
        if end > source.size:
            raise truncated(f"{source.size:,} of {end:,}")
        self.dynamic = self._read_dynamic()
        self.tags = dict(self.dynamic)

    def segment(self, kind: int) -> Segment | None:
        return next((each for each in self.segments if each.kind == kind), None)

    def extent(self, address: int, what: str = "an address") -> tuple[int, int]:
        """The file offset of `address`, and how many bytes of its segment follow."""
        for load in reversed(self.loads):
            if load.address <= address < load.address + load.file_size:
                return load.offset + address - load.address, load.address + load.file_size - address
        # Whole pages are mapped, so the file shows on both sides of a segment, except where
        # `.bss` clears it. `strip` after `patchelf` leaves tables there.
        for load in reversed(self.loads):
            end = load.address + load.file_size
            if load.memory_size <= load.file_size:
                end += -end % _SMALLEST_PAGE
            offset = load.offset + address - load.address
            mapped = load.address - load.address % _SMALLEST_PAGE <= address < end
            if load.file_size and mapped and 0 <= offset < self.source.size:
                return offset, min(end - address, self.source.size - offset)
        raise damaged(f"{what} lies outside the file's segments")

    def read_at(self, address: int, size: int, what: str = "a table") -> bytes:
        """Exactly `size` bytes from a virtual address."""
        return self.source.read(self.extent(address, what)[0], size, what) if size else b""

    def read_up_to(self, address: int, size: int, what: str = "a table") -> bytes:
        """`size` bytes from a virtual address, or as many as its segment has."""
        offset, available = self.extent(address, what)
        return self.source.read(offset, min(size, available), what)

    @cached_property
    def strings(self) -> bytes:
        """The dynamic string table."""
        if Tag.STRTAB not in self.tags:
            raise damaged("it has no string table")
        return self.read_at(self.tags[Tag.STRTAB], self.tags.get(Tag.STRSZ, 0), "the string table")

    def name(self, offset: int) -> bytes:
        strings = self.strings
        end = strings.find(0, offset) if offset < len(strings) else -1
        if end < 0:
            raise damaged("a name lies outside the string table")
        self._spend(end - offset)
        return strings[offset:end]

    def names(self, offsets: Sequence[int]) -> list[bytes]:
        """Many at once, in blocks, so that the limit holds before much is copied."""
        names: list[bytes] = []
        for at in range(0, len(offsets), 256):
            starts, strings = offsets[at : at + 256], self.strings
            ends = list(map(strings.find, repeat(0), starts))
            if -1 in ends:
                raise damaged("a name lies outside the string table")
            self._spend(sum(ends) - sum(starts))
            names += [strings[start:end] for start, end in zip(starts, ends, strict=True)]
        return names

    def _spend(self, size: int) -> None:
        self._name_bytes += size
        if self._name_bytes > limits.NAME_BYTES:
            raise LimitError(
                f"{self.path}: its names add up to more than the limit of "
                f"{limits.NAME_BYTES >> 20} MiB"
            )

    def text(self, offset: int) -> str:
        return self.name(offset).decode(_ENCODING, "surrogateescape")

    def _read_dynamic(self) -> tuple[tuple[int, int], ...]:
        segment = self.segment(PT_DYNAMIC)
        if segment is None or not segment.file_size:
            return ()
        if segment.file_size > self.source.size:
            raise damaged("the dynamic section lies beyond the end of the file")
        layout = struct.Struct(self.architecture.order + 2 * self.architecture.word)
        size = segment.file_size - segment.file_size % layout.size
        rows = layout.iter_unpack(self.read_at(segment.address, size, "the dynamic section"))
        entries = tuple(islice(takewhile(itemgetter(0), rows), limits.DYNAMIC_ENTRIES + 1))
        if len(entries) > limits.DYNAMIC_ENTRIES:
            raise LimitError(
                f"{self.path}: its dynamic section has more than the limit of "
                f"{limits.DYNAMIC_ENTRIES:,} entries"
            )
        return entries
