"""Notes: a declared x86-64 level, and libraries that a file says it opens by name."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuprobe.elf.header import PT_NOTE
from gpuprobe.elf.image import Image

_NT_GNU_PROPERTY, _X86_ISA_1_NEEDED = 5, 0xC0008002
_NT_FDO_DLOPEN = 0x407C0C0A
_MOST_BYTES = 1 << 20


class Note(NamedTuple):
    """An entry of a `PT_NOTE` segment."""

    owner: bytes
    kind: int
    content: bytes


class DlopenNote(NamedTuple):
    """A library that a file says it opens by name."""

    sonames: tuple[str, ...]
    """Alternatives: any one will do."""
    priority: str
    """One of "required", "recommended" and "suggested"."""
    feature: str


def read_notes(image: Image) -> Iterator[Note]:
    budget = _MOST_BYTES
    for segment in image.segments:
        if segment.kind == PT_NOTE and budget > 0:
            data = image.source.read_up_to(segment.offset, min(segment.file_size, budget))
            budget -= len(data)
            yield from split_notes(data, image.architecture.order, 8 if segment.align == 8 else 4)


def split_notes(data: bytes, order: str, align: int = 4) -> Iterator[Note]:
    at = 0
    while at + 12 <= len(data):
        name_size, size, kind = struct.unpack_from(order + "III", data, at)
        content = _round_up(at + 12 + name_size, align)
        if content + size > len(data):
            return
        owner = data[at + 12 : at + 12 + name_size].rstrip(b"\0")
        yield Note(owner, kind, data[content : content + size])
        at = _round_up(content + size, align)


def declared_level(notes: Iterable[Note]) -> int | None:
    """The psABI level, 1 to 4, that an x86-64 file declares. glibc enforces it."""
    for owner, kind, content in notes:
        at = 0
        while (owner, kind) == (b"GNU", _NT_GNU_PROPERTY) and at + 12 <= len(content):
            name, size, value = struct.unpack_from("<III", content, at)
            if name == _X86_ISA_1_NEEDED:
                return int(value & 15).bit_length() or None
            at += 8 + _round_up(size, 8)
    return None


def dlopen_notes(notes: Iterable[Note]) -> Iterator[DlopenNote]:
    """`.note.dlopen`. Malformed entries are passed over, as the loader never reads them."""
    for owner, kind, content in notes:
        if (owner, kind) != (b"FDO", _NT_FDO_DLOPEN):
            continue
        import json

        try:
            entries = json.loads(content.rstrip(b"\0"))
        except (ValueError, RecursionError):
            continue
        for entry in entries if isinstance(entries, list) else ():
            names = entry.get("soname") if isinstance(entry, dict) else None
            if isinstance(names, list) and names and all(_is_name(name) for name in names):
                priority = str(entry.get("priority", "recommended"))
                yield DlopenNote(tuple(names), priority, str(entry.get("feature", "")))


def _is_name(value: object) -> bool:
    return isinstance(value, str) and value.isprintable() and bool(value)


def _round_up(value: int, align: int) -> int:
    return -(-value // align) * align
