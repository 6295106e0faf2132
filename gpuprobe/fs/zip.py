"""A zip archive as a file system."""

from __future__ import annotations

import errno
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from stat import S_IFDIR, S_IFREG
from typing import IO

from gpuprobe.fs.base import Blob, BlobStream, FileSystem, MemoryBlob, Status, os_error
from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError

_BLOCK = 1 << 20
_IN_MEMORY = 1 << 16
_LONGEST_NAME = 255


class _SpilledBlob(Blob):
    """An inflated member: a range of the archive's temporary file."""

    def __init__(self, spill: IO[bytes], start: int, size: int) -> None:
        self._spill, self._start, self.size = spill, start, size

    def read(self, offset: int, size: int) -> bytes:
        size = max(0, min(size, self.size - offset))
        return os.pread(self._spill.fileno(), size, self._start + offset)


class ZipFS(FileSystem):
    """Plain files and folders only: as with pip, a link is a file, and a later member wins.

    `name` is for messages. `place` moves a member: it is given the parts of its path. Damage
    raises `InputError`, never `OSError`, so that no reader takes it for a file that is absent.
    """

    def __init__(
        self, blob: Blob, name: str, place: Callable[[list[str]], list[str]] = list
    ) -> None:
        super().__init__()
        self._name = name
        self._members: dict[str, tuple[zipfile.ZipInfo, int]] = {}
        """Each with its own range of the temporary file, so a forked child spills to the same."""
        self._listings: dict[str, dict[str, bool]] = {"": {}}
        self._verified: set[str] = set()
        self._spilled: set[str] = set()
        try:
            self._archive = zipfile.ZipFile(BlobStream(blob))
        except Exception as error:  # zipfile and each of its decompressors have their own kinds.
            raise self._damaged(error) from None
        if len(members := self._archive.infolist()) > limits.FILES:
            raise LimitError(f"{name} holds more files than the limit, {limits.FILES:,}")
        size = 0
        for member in members:
            if (parts := self._parts(member.filename)) and not member.is_dir():
                self._add(place(parts), member, size)
                size += member.file_size
        # The stated sizes are enough: zipfile reads no member past its own.
        if size > (most := limits.WHEEL_BYTES):
            raise LimitError(
                f"{name} unpacks to {size >> 20:,} MiB; the limit is {most >> 20:,} MiB"
            )

    def raw_lstat(self, path: str) -> Status:
        if (path := path.rstrip("/")) in self._listings:
            return Status(S_IFDIR | 0o755, 0, (self, path))
        if path not in self._members:
            raise os_error(errno.ENOENT)
        member, _ = self._members[path]
        permissions = 0o755 if member.external_attr >> 16 & 0o111 else 0o644
        return Status(S_IFREG | permissions, member.file_size, (self, path))

    def raw_readlink(self, path: str) -> str:
        raise os_error(errno.EINVAL)

    def raw_listing(self, folder: str) -> Iterable[tuple[str, bool]]:
        return self._listings[folder.rstrip("/")].items()

    def raw_open(self, path: str, status: Status) -> Blob:
        """A deflated member has no random access, so it is inflated whole."""
        if status.size <= _IN_MEMORY:
            return MemoryBlob(b"".join(self._blocks(path)))
        start = at = self._members[path][1]
        try:
            if path not in self._spilled:
                if status.size > shutil.disk_usage(tempfile.gettempdir()).free:
                    raise os_error(errno.ENOSPC)
                for block in self._blocks(path):
                    while block:
                        written = os.pwrite(self._spill.fileno(), block, at)
                        block, at = block[written:], at + written
                self._spilled.add(path)
        except OSError as error:
            message = f"{self._name}: cannot be unpacked: {error.strerror}; set TMPDIR"
            raise InputError(message) from None
        return _SpilledBlob(self._spill, start, status.size)

    def verify(self) -> None:
        """Tests the checksum of each member that has not been read."""
        for path in self._members:
            for _ in () if path in self._verified else self._blocks(path):
                pass

    def close(self) -> None:
        """Frees the temporary file."""
        if "_spill" in vars(self):
            self._spill.close()

    @cached_property
    def _spill(self) -> IO[bytes]:
        return tempfile.TemporaryFile(buffering=0, prefix="gpuprobe-")

    def _blocks(self, path: str) -> Iterator[bytes]:
        member, _ = self._members[path]
        try:
            with self._archive.open(member) as file:
                while block := file.read(_BLOCK):
                    yield block
                if file.tell() != member.file_size:
                    raise EOFError
        except Exception as error:
            raise self._damaged(error) from None
        self._verified.add(path)

    def _damaged(self, error: Exception) -> InputError:
        return InputError(f"{self._name}: not a readable wheel: {str(error) or 'cut short'}")

    def _parts(self, name: str) -> list[str]:
        drive = name[:1].isalpha() and name[1:3] in (":/", ":\\")
        if drive or name.startswith(("/", "\\")) or ".." in name.replace("\\", "/").split("/"):
            raise self._refused(name, "lies outside the wheel's root")
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if len(parts) > (most := limits.FOLDER_DEPTH):
            raise LimitError(f"{self._name}: folders nest deeper than the limit, {most}")
        if any(len(part.encode()) > _LONGEST_NAME for part in parts):
            raise self._refused(name, "has a name too long for a file")
        return parts

    def _add(self, parts: list[str], member: zipfile.ZipInfo, start: int) -> None:
        path = ""
        for depth, part in enumerate(parts, 1):
            is_folder = depth < len(parts)
            if self._listings.setdefault(path, {}).setdefault(part, is_folder) != is_folder:
                raise self._refused(member.filename, "makes one path a file and a folder")
            path += f"/{part}"
        self._members[path] = member, start

    def _refused(self, member: str, why: str) -> InputError:
        return InputError(f"{self._name}: its member {member[:200]!r} {why}")
