"""What differs between two ELF files, once store hashes and the builds' folders are set aside."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.source import Source
from gpuprobe.model.renaming import Renaming
from gpuprobe.requirements.pairs import without_hashes
from gpuprobe.requirements.section_table import sections_by_name

_BLOCK = 1 << 20
_MARGIN = 4096
"""Read on both sides of a block, so that a path across its edge is seen whole."""
_STORE_HASH = re.compile(rb"/[0-9a-z]{32}-")
# These change with the length of a RUNPATH or with the folder of the sources. What matters in
# them is compared as values.
_INCIDENTAL = (
    *(".dynamic", ".dynstr", ".dynsym", ".gnu.hash", ".hash", ".gnu.version", ".interp"),
    *(".note.gnu.build-id", ".gnu_debuglink", ".debug_", ".zdebug_"),
    *(".symtab", ".strtab", ".shstrtab"),
)


class Side(NamedTuple):
    """One of the two files that are compared."""

    elf: ElfFile
    folders: Sequence[str]
    """The folders of its build."""


def differing_parts(old: Side, new: Side) -> tuple[str, ...]:
    """Raises `BadElfError`."""
    if old.elf is new.elf:
        return ()
    with old.elf.source, new.elf.source:
        size = old.elf.source.size
        if size == new.elf.source.size and _same(old, 0, new, 0, size):
            return ()
        before, after = _values(old), _values(new)
        parts = [name for name in before if before[name] != after[name]]
        return (*parts, *_differing_sections(old, new))


def same_bytes(old: Source, new: Source) -> bool:
    """For files that are not valid ELF."""
    blocks = range(0, old.size, _BLOCK)
    return old.size == new.size and all(
        old.read_up_to(at, _BLOCK) == new.read_up_to(at, _BLOCK) for at in blocks
    )


def _values(side: Side) -> dict[str, object]:
    elf, rename = side.elf, Renaming(dict.fromkeys(side.folders, "$BUILD"))

    def plain(*texts: str | None) -> list[str]:
        return [without_hashes(rename(text or "")) for text in texts]

    symbols = elf.symbols
    return {
        "architecture": elf.architecture,
        "interpreter": plain(elf.interpreter),
        "SONAME": plain(elf.soname),
        "NEEDED": plain(*elf.needed),
        "RUNPATH": plain(elf.runpath, elf.rpath),
        "flags": (elf.bind_now, elf.no_dlopen, elf.no_default_folders, elf.executable_stack),
        "imports": {(each.name, each.node, each.binding) for each in symbols.imports.values()},
        "exports": (symbols.export_names, sorted(symbols.nodes.values())),
    }


def _differing_sections(old: Side, new: Side) -> Iterator[str]:
    before, after = sections_by_name(old.elf.source), sections_by_name(new.elf.source)
    if not before:
        yield "contents"
        return
    for name in dict.fromkeys((*before, *after)):
        if not name or name.startswith(_INCIDENTAL):
            continue
        ours, theirs = before.get(name, []), after.get(name, [])
        if len(ours) != len(theirs) or not all(
            (kind, size) == (new_kind, new_size)
            and (kind == "SHT_NOBITS" or _same(old, offset, new, new_offset, size))
            for (kind, offset, size), (new_kind, new_offset, new_size) in zip(
                ours, theirs, strict=True
            )
        ):
            yield name


def _same(old: Side, old_start: int, new: Side, new_start: int, size: int) -> bool:
    for at in range(0, size, _BLOCK):
        first, end = max(at - _MARGIN, 0), min(at + _BLOCK + _MARGIN, size)
        one = old.elf.source.read(old_start + first, end - first)
        other = new.elf.source.read(new_start + first, end - first)
        block = slice(at - first, at - first + _BLOCK)
        if one != other and _masked(one, old, new)[block] != _masked(other, old, new)[block]:
            return False
    return True


def _masked(data: bytes, *sides: Side) -> bytes:
    """`data` with build folders and store hashes overwritten, at the same length."""
    folders = {os.fsencode(folder) for side in sides for folder in side.folders if folder != "/"}
    for folder in sorted(folders, key=len, reverse=True):
        data = data.replace(folder, b"/" * len(folder))
    return _STORE_HASH.sub(b"/" + b"e" * 32 + b"-", data)
