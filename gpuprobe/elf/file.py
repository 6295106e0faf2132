"""One ELF file. Its tables are read when first asked for, and then kept."""

from __future__ import annotations

import os
import sys
from functools import cached_property

from gpuprobe.elf.errors import damaged
from gpuprobe.elf.header import ET_EXEC, PF_X, PT_GNU_STACK, PT_INTERP
from gpuprobe.elf.image import Image, Tag
from gpuprobe.elf.notes import Note, read_notes
from gpuprobe.elf.sections import FullSymbols, Section, read_sections
from gpuprobe.elf.source import Source
from gpuprobe.elf.symbols import DynamicSymbols
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL
from gpuprobe.model import limits
from gpuprobe.model.errors import LimitError

_DF_BIND_NOW, _DF_STATIC_TLS = 0x8, 0x10
_DF_1_NOW, _DF_1_NOOPEN, _DF_1_NODEFLIB, _DF_1_PIE = 0x1, 0x40, 0x800, 0x8000000
# The loader runs through these, and a check that finds nothing amiss need never read them.
_SIZED_TABLES = (
    (Tag.RELA, Tag.RELASZ, "a relocation table"),
    (Tag.REL, Tag.RELSZ, "a relocation table"),
    (Tag.JMPREL, Tag.PLTRELSZ, "a relocation table"),
    (Tag.INIT_ARRAY, Tag.INIT_ARRAYSZ, "the table of constructors"),
)


class ElfFile(Image):
    """An ELF file, equal only to itself. Any read may raise `BadElfError`."""

    def __init__(self, source: Source) -> None:
        with source:
            super().__init__(source)
            self.needed = self._texts(Tag.NEEDED, Tag.FILTER)
            self.auxiliary = self._texts(Tag.AUXILIARY)
            """Libraries that are loaded with it where they exist."""
            self.soname = self._optional_text(Tag.SONAME)
            self.runpath = self._optional_text(Tag.RUNPATH)
            self.rpath = self._optional_text(Tag.RPATH)
            self.interpreter = self._read_interpreter()
        self._verify_tables()
        self._verify_searches()
        flags, flags_1 = self.tags.get(Tag.FLAGS, 0), self.tags.get(Tag.FLAGS_1, 0)
        self.bind_now = bool(
            Tag.BIND_NOW in self.tags or flags & _DF_BIND_NOW or flags_1 & _DF_1_NOW
        )
        self.static_tls = bool(flags & _DF_STATIC_TLS)
        self.no_default_folders = bool(flags_1 & _DF_1_NODEFLIB)
        self.no_dlopen = bool(flags_1 & _DF_1_NOOPEN)
        self.executable = self.header.kind == ET_EXEC or bool(flags_1 & _DF_1_PIE)
        """Linked as a program, so that the loader refuses it as a library."""

    def _verify_tables(self) -> None:
        for table, size_tag, what in _SIZED_TABLES:
            size = self.tags.get(size_tag) if table in self.tags else None
            if size and self.extent(self.tags[table], what)[0] + size > self.source.size:
                raise damaged(f"{what} lies beyond the end of the file")

    def _verify_searches(self) -> None:
        folders = len(self.own_folders)
        if len(self.needed) * folders > limits.SEARCHES:
            raise LimitError(
                f"{self.path} looks for {len(self.needed):,} libraries in {folders:,} folders; "
                f"the limit is {limits.SEARCHES:,} searches"
            )

    def _texts(self, *tags: Tag) -> tuple[str, ...]:
        return tuple([sys.intern(self.text(value)) for tag, value in self.dynamic if tag in tags])

    def _optional_text(self, tag: Tag) -> str | None:
        return self.text(self.tags[tag]) if tag in self.tags else None

    def _read_interpreter(self) -> str | None:
        segment = self.segment(PT_INTERP)
        if segment is None or not segment.file_size:
            return None
        path = self.source.read(segment.offset, min(segment.file_size, 4096), "the loader's name")
        return os.fsdecode(path.partition(b"\0")[0])

    @property
    def own_folders(self) -> list[str]:
        """The entries of its RUNPATH, or else of its RPATH, as written. With neither, one is ""."""
        return (self.runpath or self.rpath or "").split(":")

    @property
    def real_path(self) -> str:
        """Its path with every link resolved."""
        return self.source.fs.real(self.path)

    @property
    def executable_stack(self) -> bool | None:
        """None where the file does not say."""
        segment = self.segment(PT_GNU_STACK)
        return bool(segment.flags & PF_X) if segment else None

    @cached_property
    def symbols(self) -> DynamicSymbols:
        return DynamicSymbols(self)

    @cached_property
    def sections(self) -> dict[str, Section]:
        return read_sections(self)

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return tuple(read_notes(self))

    def full_symbols(self) -> FullSymbols:
        """Read anew at each call: torch's have tens of megabytes, too many to keep."""
        return FullSymbols(self, self.sections)

    def __repr__(self) -> str:
        return f"ElfFile({self.path!r})"


def read_elf(path: str | os.PathLike[str], fs: FileSystem = LOCAL) -> ElfFile:
    return ElfFile(Source(os.fspath(path), fs))
