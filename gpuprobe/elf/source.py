"""Bounded reads from an ELF file, which fail as `BadElfError`."""

from __future__ import annotations

import stat

from gpuprobe.elf.errors import BadElfError, Defect, damaged
from gpuprobe.fs.base import FileSystem, Status
from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError


class Source:
    """A regular file. Inside `with source:` it stays open, which makes many reads cheaper."""

    def __init__(self, path: str, fs: FileSystem, status: Status | None = None) -> None:
        try:
            status = status or fs.stat(path)
            if not stat.S_ISREG(status.mode):
                kind = "a folder" if stat.S_ISDIR(status.mode) else "a pipe, socket or device"
                raise BadElfError(Defect.SPECIAL, f"is {kind}")
            self._blob = fs.open(path, status)
        except OSError as error:
            raise _unreadable(path, error) from None
        self.fs, self.path, self.size = fs, path, status.size

    def __enter__(self) -> Source:
        try:
            self._blob.hold()
        except OSError as error:
            raise _unreadable(self.path, error) from None
        return self

    def __exit__(self, *_: object) -> None:
        self._blob.release()

    def read(self, offset: int, size: int, what: str = "a table") -> bytes:
        """Exactly `size` bytes."""
        if offset < 0 or size < 0 or offset + size > self.size:
            raise damaged(f"{what} lies beyond the end of the file")
        if size > limits.TABLE_BYTES:
            raise LimitError(
                f"{self.path}: {what} has {size >> 20} MiB; "
                f"the limit is {limits.TABLE_BYTES >> 20} MiB"
            )
        try:
            data = self._blob.read(offset, size)
        except OSError as error:
            raise _unreadable(self.path, error) from None
        if len(data) != size:
            # No defect of the file, which a reader might pass over: all read so far is stale.
            raise InputError(f"{self.path} shrank while it was being read; try again")
        return data

    def read_up_to(self, offset: int, size: int) -> bytes:
        """`size` bytes, or as many as there are."""
        return self.read(offset, min(size, self.size - offset)) if offset < self.size else b""


def _unreadable(path: str, error: OSError) -> BadElfError:
    return BadElfError(Defect.UNREADABLE, f"cannot be read: {error.strerror}", path)
