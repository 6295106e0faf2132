"""The ELF header and the program headers, and what a file is when it is not ELF."""

from __future__ import annotations

import re
import struct
from itertools import repeat
from operator import itemgetter
from typing import NamedTuple

from gpuprobe.elf.errors import BadElfError, Defect, damaged, truncated
from gpuprobe.elf.source import Source

MAGIC = b"\x7fELF"
ET_EXEC, ET_DYN = 2, 3
PT_LOAD, PT_DYNAMIC, PT_INTERP, PT_NOTE, PT_TLS = 1, 2, 3, 4, 7
PT_GNU_EH_FRAME, PT_GNU_STACK = 0x6474E550, 0x6474E551
PF_X = 1
EM_386, EM_X86_64, EM_AARCH64 = 3, 62, 183

_MACH_O_OR_PE = (
    b"\xcf\xfa\xed\xfe",
    b"\xce\xfa\xed\xfe",
    b"\xfe\xed\xfa",
    b"\xca\xfe\xba\xbe",
    b"MZ",
)
# Names as `uname -m` prints them, by machine, bits and little-endianness.
_MACHINES = {
    (EM_386, 32, True): "i686",
    (8, 32, False): "mips",
    (20, 32, False): "ppc",
    (21, 64, False): "ppc64",
    (21, 64, True): "ppc64le",
    (22, 64, False): "s390x",
    (40, 32, True): "armv7l",
    (EM_X86_64, 32, True): "x32",
    (EM_X86_64, 64, True): "x86_64",
    (EM_AARCH64, 64, True): "aarch64",
    (243, 64, True): "riscv64",
    (258, 64, True): "loongarch64",
}


class Architecture(NamedTuple):
    """What two files must share to load into one process."""

    machine: int
    bits: int
    little: bool

    @property
    def order(self) -> str:
        """The byte order, as `struct` spells it."""
        return "<" if self.little else ">"

    @property
    def word(self) -> str:
        """An address, as `struct` spells it."""
        return "Q" if self.bits == 64 else "I"

    def __str__(self) -> str:
        if self in _MACHINES:
            return _MACHINES[self]
        from elftools.elf.enums import ENUM_E_MACHINE

        names = (name for name, number in ENUM_E_MACHINE.items() if number == self.machine)
        name = next(names, f"machine {self.machine}").removeprefix("EM_").lower()
        return f"{name} ({self.bits}-bit, {'little' if self.little else 'big'}-endian)"


def architecture_named(name: str) -> Architecture | None:
    return next((Architecture(*key) for key, each in _MACHINES.items() if each == name), None)


class Header(NamedTuple):
    """The ELF header."""

    architecture: Architecture
    os_abi: int
    abi_version: int
    padded: bool
    """Whether the rest of `e_ident` is zero."""
    kind: int
    entry: int
    segments_at: int
    sections_at: int
    segment_size: int
    segment_count: int
    section_size: int
    section_count: int
    section_names: int


class Segment(NamedTuple):
    """A program header."""

    kind: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int
    align: int


def read_header(source: Source) -> Header:
    head = source.read_up_to(0, 512)
    if not head.startswith(MAGIC):
        raise _not_elf(head)
    if len(head) < 52 or (head[4] == 2 and len(head) < 64):
        raise truncated(f"only {len(head)}")
    if head[4] not in (1, 2) or head[5] not in (1, 2):
        raise damaged("its header names no valid class or byte order")
    order, word = "<>"[head[5] - 1], "IQ"[head[4] - 1]
    kind, machine, version, entry, segments, sections, _, _, *counts = struct.unpack_from(
        f"{order}HHI3{word}I6H", head, 16
    )
    if head[6] != 1 or version != 1:
        raise damaged("its header names an unknown ELF version")
    architecture = Architecture(machine, 32 * head[4], head[5] == 1)
    return Header(
        architecture,
        head[7],
        head[8],
        not any(head[9:16]),
        kind,
        entry,
        segments,
        sections,
        *counts,
    )


def read_segments(source: Source, header: Header) -> tuple[Segment, ...]:
    if not header.segment_count:
        return ()
    wide = header.architecture.bits == 64
    layout = struct.Struct(header.architecture.order + ("II6Q" if wide else "8I"))
    if header.segment_size != layout.size:
        raise damaged("its program headers have the wrong size")
    size = layout.size * header.segment_count
    if header.segments_at <= source.size < header.segments_at + size <= 4096:
        raise truncated(f"only {source.size}")
    rows = layout.iter_unpack(source.read(header.segments_at, size, "the program header table"))
    fields = itemgetter(0, 1, 2, 3, 5, 6, 7) if wide else itemgetter(0, 6, 1, 2, 4, 5, 7)
    return tuple(map(tuple.__new__, repeat(Segment), map(fields, rows)))


def _not_elf(head: bytes) -> BadElfError:
    if not head:
        return BadElfError(Defect.EMPTY, "is empty")
    if MAGIC.startswith(head):
        return truncated(f"only {len(head)}")
    if head.startswith(b"version https://git-lfs"):
        return BadElfError(Defect.LFS_POINTER, "is a Git LFS pointer, not the library itself")
    if head.startswith(_MACH_O_OR_PE):
        system = "Windows (PE)" if head.startswith(b"MZ") else "macOS (Mach-O)"
        return BadElfError(Defect.FOREIGN, f"is a {system} binary")
    if re.search(rb"GNU ld script|\b(?:INPUT|GROUP|OUTPUT_FORMAT)\s*\(", head):
        return BadElfError(Defect.LINKER_SCRIPT, "is a linker script, which only `ld` reads")
    return BadElfError(Defect.NOT_ELF, "is not an ELF file")
