"""Random access to what can only be read in order: a compressed archive, or a download."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from gpuprobe.fs.base import Blob
from gpuprobe.model import limits
from gpuprobe.model.errors import GpuprobeError, InputError, LimitError

BLOCK = 1 << 20
_ZEROS = bytes(BLOCK)
_MAGIC = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\xfd7zXZ\0": "xz", b"BZh": "bzip2"}

Reader = Callable[[int], bytes]
"""Up to so many more bytes of a stream; none only at its end."""


class Scratch:
    """The room that one image takes in the temporary folder."""

    def __init__(self, progress: Callable[[int], None] = lambda _: None) -> None:
        self.used, self._progress = 0, progress

    def allow(self, more: int) -> None:
        if self.used + more > (most := limits.IMAGE_BYTES):
            raise LimitError(f"unpacks to more than the limit, {most >> 20:,} MiB")

    def take(self, more: int) -> None:
        self.allow(more)
        self.used += more
        self._progress(self.used)


class Spooled(Blob):
    """A stream that is copied, as far as it has been asked for, to a file that has no name.

    So no member of an archive is ever written under its own name. `finish` makes `size` known.
    """

    def __init__(self, read: Reader, scratch: Scratch) -> None:
        self._next: Reader | None = read
        self._scratch, self._filled, self.size = scratch, 0, sys.maxsize
        with _writing(), tempfile.TemporaryFile(prefix="gpuprobe-") as file:
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, offset: int, size: int) -> bytes:
        if self._next and offset + size > self._filled:
            # A member that is too large is refused by its header, before it is unpacked.
            self._scratch.allow(offset + size - self._filled)
            self._fill(offset + size)
        return os.pread(self._descriptor, size, offset) if offset < self._filled else b""

    def finish(self) -> None:
        """Reads to the end, where a decompressor tests its checksum."""
        self._fill(sys.maxsize)

    def _fill(self, end: int) -> None:
        while self._next and self._filled < end:
            if not (block := self._next(BLOCK)):
                self._next, self.size = None, self._filled
                return
            self._scratch.take(len(block))
            with _writing():
                if block == _ZEROS:
                    os.ftruncate(self._descriptor, self._filled + BLOCK)
                    self._filled, block = self._filled + BLOCK, b""
                while block:
                    written = os.pwrite(self._descriptor, block, self._filled)
                    self._filled, block = self._filled + written, block[written:]


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"cannot be unpacked: {error.strerror}; set TMPDIR") from None


def compression_of(head: bytes) -> str | None:
    return next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)


def decompressed(read: Reader) -> Reader:
    """By its first bytes, through every gzip member or zstd frame. A plain stream stays plain."""
    stream: Any = _Peeked(read)
    if (kind := compression_of(stream.head)) is None:
        return stream.read  # type: ignore[no-any-return]
    if kind == "zstd":
        import zstandard

        file: Any = zstandard.ZstdDecompressor().stream_reader(stream, read_across_frames=True)
    else:
        from importlib import import_module

        file = import_module({"xz": "lzma", "bzip2": "bz2"}.get(kind, kind)).open(stream)

    def read_on(size: int) -> bytes:
        try:
            return bytes(file.read(size))
        except GpuprobeError:
            raise
        except EOFError:
            raise InputError("is cut short") from None
        except Exception as error:  # Each decompressor has its own kinds.
            raise InputError(f"is damaged: {error}") from None

    return read_on


class _Peeked:
    """A stream whose first bytes can be seen beforehand. `gzip` asks for 8 KiB at a time."""

    def __init__(self, read: Reader) -> None:
        self._read, self._at = read, 0
        self._block = read(BLOCK)
        self.head = self._block[:8]

    def read(self, size: int) -> bytes:
        if self._at >= len(self._block):
            self._block, self._at = self._read(BLOCK), 0
        data = self._block[self._at : self._at + size]
        self._at += len(data)
        return data
