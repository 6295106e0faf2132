"""Section headers for `diff`, by pyelftools. Its import takes 50 ms, so no check uses it."""

from __future__ import annotations

import os
from typing import IO, cast

from elftools.elf.elffile import ELFFile

from gpuprobe.elf.errors import BadElfError, damaged
from gpuprobe.elf.source import Source
from gpuprobe.model.errors import GpuprobeError

_MOST_READS = 1 << 20
"""pyelftools reads a hash table a word at a time, however long a damaged one claims to be."""


class _Stream:
    """A `Source` as the seekable file that pyelftools takes."""

    def __init__(self, source: Source) -> None:
        self._source, self._at, self._reads = source, 0, 0
        self.failure: BadElfError | GpuprobeError | None = None
        """Why a read failed, which pyelftools would wrap in an error of its own."""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> None:
        self._at = offset + (0, self._at, self._source.size)[whence]

    def tell(self) -> int:
        return self._at

    def read(self, size: int) -> bytes:
        self._reads += 1
        try:
            if self._reads > _MOST_READS:
                raise damaged("its sections are too many or too long")
            data = self._source.read_up_to(self._at, size)
        except (BadElfError, GpuprobeError) as error:
            self.failure = error
            raise
        self._at += len(data)
        return data


def sections_by_name(source: Source) -> dict[str, list[tuple[str | int, int, int]]]:
    """The type, offset and size of every section. Several may share a name."""
    found: dict[str, list[tuple[str | int, int, int]]] = {}
    stream = _Stream(source)
    try:
        for each in ELFFile(cast(IO[bytes], stream)).iter_sections():
            row = each["sh_type"], each["sh_offset"], each["sh_size"]
            found.setdefault(each.name, []).append(row)
    except Exception:  # Damage gives pyelftools' own errors, and also assertions and recursion.
        raise stream.failure or damaged("its section headers cannot be read") from None
    return found
