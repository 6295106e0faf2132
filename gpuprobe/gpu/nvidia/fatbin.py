"""Lists the entries of a fat binary from their headers, which are never compressed.

NVIDIA does not document the format. A section is a run of containers, one for each source
file, and a container is a run of entries. The tests hold this reader against cuobjdump.
"""

import struct
from typing import NamedTuple

from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.sections import SHT_NOBITS
from gpuprobe.elf.source import Source
from gpuprobe.gpu.compression import unlz4, unzstd
from gpuprobe.model import limits
from gpuprobe.model.cuda import Arch

LINKED, RELOCATABLE = ".nv_fatbin", "__nv_relfatbin"
PTX, SASS, LTO = 1, 2, 8

_MAGIC = 0xBA55ED50
_CONTAINER = struct.Struct("<IHHQ")
_ENTRY = struct.Struct("<H2xIQI4xHHI8xQ8xQ")
_LZ4, _ZSTD, _ONE_GPU, _ONE_FAMILY = 0x2000, 0x8000, 0x100000, 0x200000
_LONGEST_PADDING = 4096


class DamagedFatBinaryError(Exception):
    """An unreadable fat binary. The message completes "its fat binary ..."."""


class Entry(NamedTuple):
    """The header of one cubin, PTX text or LTO IR in a fat binary."""

    kind: int
    number: int
    flags: int
    major: int
    minor: int
    """With `major`, the version of PTX where the entry is PTX."""
    offset: int
    stored: int
    size: int
    """Unpacked."""

    @property
    def arch(self) -> Arch:
        suffix = "a" if self.flags & _ONE_GPU else "f" if self.flags & _ONE_FAMILY else ""
        return Arch(self.number, suffix, self.kind != SASS)

    @property
    def zstd(self) -> bool:
        return bool(self.flags & _ZSTD)

    def content(self, source: Source) -> bytes:
        """Shorter than `size` where it does not unpack."""
        data = source.read(self.offset, self.stored, "GPU code")
        if self.zstd:
            return unzstd(data, self.size)
        return unlz4(data, self.size) if self.flags & _LZ4 else data


def read_containers(elf: ElfFile, name: str = LINKED) -> list[list[Entry]]:
    """Raises `DamagedFatBinaryError`: what is left of a damaged one proves nothing."""
    section = elf.sections.get(name)
    if section is None or section.kind == SHT_NOBITS:
        return []
    at, end = section.offset, section.offset + section.size
    if end > elf.source.size:
        raise DamagedFatBinaryError("lies beyond the end of the file")
    containers: list[list[Entry]] = []
    budget = limits.FAT_BINARY_ENTRIES
    with elf.source as source:
        while (at := _past_padding(source, at, end)) < end:
            start, at = _container_extent(source, at, end)
            containers.append(_entries(source, start, at, budget))
            budget -= 1 + len(containers[-1])
            if budget < 0:
                raise _too_many()
    return containers


def _past_padding(source: Source, at: int, end: int) -> int:
    if at == end or source.read(at, 1) != b"\0":
        return at
    data = source.read(at, min(_LONGEST_PADDING, end - at))
    return at + len(data) - len(data.lstrip(b"\0"))


def _container_extent(source: Source, at: int, end: int) -> tuple[int, int]:
    if at + _CONTAINER.size > end:
        raise DamagedFatBinaryError("ends within a container's header")
    magic, version, header, size = _CONTAINER.unpack(source.read(at, _CONTAINER.size))
    if magic != _MAGIC:
        raise DamagedFatBinaryError(f"has no container where one should start, at byte {at}")
    if version != 1:
        raise DamagedFatBinaryError(f"has a container of the unknown version {version}")
    if header < _CONTAINER.size or at + header + size > end:
        raise DamagedFatBinaryError(f"has a container of an impossible size, at byte {at}")
    return at + header, at + header + size


def _entries(source: Source, at: int, end: int, most: int) -> list[Entry]:
    entries: list[Entry] = []
    while at < end:
        if at + _ENTRY.size > end:
            raise DamagedFatBinaryError("has a container that ends within an entry's header")
        kind, header, padded, packed, minor, major, number, flags, unpacked = _ENTRY.unpack(
            source.read(at, _ENTRY.size)
        )
        if header < _ENTRY.size or at + header + padded > end or packed > padded:
            raise DamagedFatBinaryError(f"has an entry of an impossible size, at byte {at}")
        if kind in (PTX, SASS) and not 10 <= number < 1000:
            raise DamagedFatBinaryError(f"has an entry for no architecture, at byte {at}")
        if len(entries) == most:
            raise _too_many()
        stored, size = (packed or padded, unpacked) if flags & (_LZ4 | _ZSTD) else (padded, padded)
        entries.append(Entry(kind, number, flags, major, minor, at + header, stored, size))
        at += header + padded
    return entries


def _too_many() -> DamagedFatBinaryError:
    return DamagedFatBinaryError(f"has more than {limits.FAT_BINARY_ENTRIES:,} entries")
