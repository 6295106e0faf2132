"""What every file system offers, built on four primitives and one link resolver."""

from __future__ import annotations

import errno
import io
import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator
from itertools import islice
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import NamedTuple

from gpuprobe.model import limits

_MOST_LINKS = 40  # Linux's MAXSYMLINKS


class Status(NamedTuple):
    """What `stat` tells of a file, folder or link."""

    mode: int
    size: int
    identity: Hashable
    """Equal for two paths to one file."""


class Blob(ABC):
    """A regular file's bytes. It has no position, so a forked child may read it too."""

    size: int

    @abstractmethod
    def read(self, offset: int, size: int) -> bytes:
        """`size` bytes, or as many as there are. Raises `OSError`."""

    def hold(self) -> None:  # noqa: B027
        """Make reads cheaper until the matching `release`."""

    def release(self) -> None:  # noqa: B027
        """End a `hold`."""


class MemoryBlob(Blob):
    """Bytes that are held in memory."""

    def __init__(self, data: bytes) -> None:
        self._data, self.size = data, len(data)

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]


class RangeBlob(Blob):
    """A part of another blob."""

    def __init__(self, whole: Blob, start: int, size: int) -> None:
        self._whole, self._start, self.size = whole, start, size

    def read(self, offset: int, size: int) -> bytes:
        size = min(size, self.size - offset)
        return self._whole.read(self._start + offset, size) if size > 0 else b""

    def hold(self) -> None:
        self._whole.hold()

    def release(self) -> None:
        self._whole.release()


class BlobStream(io.RawIOBase):
    """A blob as a file object."""

    def __init__(self, blob: Blob) -> None:
        self._blob, self._at = blob, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset += (0, self._at, self._blob.size)[whence]
        if offset < 0:
            raise os_error(errno.EINVAL)
        self._at = offset
        return offset

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._blob.size - self._at)
        data = self._blob.read(self._at, left if size < 0 else min(size, left))
        self._at += len(data)
        return data


def os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class FileSystem(ABC):
    """A tree of files that does not change during a run. Paths are absolute, and the target's own.

    The `raw_` primitives take normal paths whose folders hold no link, and follow none.
    They raise `OSError`, as do the methods from `stat` to `read`. The others never raise.
    """

    def __init__(self) -> None:
        self._folders: dict[str, tuple[str, int]] = {}
        """For each folder that was resolved, its real path and the links that it took."""

    @abstractmethod
    def raw_lstat(self, path: str) -> Status: ...

    @abstractmethod
    def raw_readlink(self, path: str) -> str: ...

    @abstractmethod
    def raw_listing(self, folder: str) -> Iterable[tuple[str, bool]]:
        """Each entry's name, and whether it is a folder, as a link to one is not."""

    @abstractmethod
    def raw_open(self, path: str, status: Status) -> Blob: ...

    def stat(self, path: str) -> Status:
        return self.raw_lstat(self._resolve(path))

    def lstat(self, path: str) -> Status:
        return self.raw_lstat(self._resolve(path, follow=False))

    def readlink(self, path: str) -> str:
        if not S_ISLNK(self.lstat(path).mode):
            raise os_error(errno.EINVAL)
        return self.raw_readlink(self._resolve(path, follow=False))

    def listing(self, folder: str) -> list[tuple[str, bool]]:
        """As `raw_listing`, sorted. It ends one entry past `limits.FILES`."""
        return sorted(islice(self.raw_listing(self._resolve(f"{folder}/")), limits.FILES + 1))

    def open(self, path: str, status: Status | None = None) -> Blob:
        """A regular file. Give its `status` where that is at hand."""
        status = status or self.stat(path)
        if not S_ISREG(status.mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        return self.raw_open(self._resolve(path), status)

    def read(self, path: str, most: int = limits.TEXT_BYTES) -> bytes:
        """Up to `most` bytes of a regular file."""
        blob = self.open(path)
        return blob.read(0, min(most, blob.size))

    def read_bytes(self, path: str, most: int = limits.TEXT_BYTES) -> bytes | None:
        """As `read`, but None where there is no regular file to read."""
        try:
            return self.read(path, most)
        except OSError:
            return None

    def read_text(self, path: str, most: int = limits.TEXT_BYTES) -> str | None:
        data = self.read_bytes(path, most)
        return None if data is None else data.decode("utf-8-sig", "surrogateescape")

    def exists(self, path: str) -> bool:
        return bool(self._mode(path))

    def lexists(self, path: str) -> bool:
        """True also for a link that leads nowhere."""
        return bool(self._mode(path, follow=False))

    def is_dir(self, path: str) -> bool:
        return S_ISDIR(self._mode(path))

    def is_file(self, path: str) -> bool:
        return S_ISREG(self._mode(path))

    def is_link(self, path: str) -> bool:
        return S_ISLNK(self._mode(path, follow=False))

    def is_listable(self, folder: str) -> bool:
        """Whether a folder may be both read and entered."""
        try:
            return all(self.lstat(f"{folder}/{name}") for name, _ in self.listing(folder)[:1])
        except OSError:
            return False

    def real(self, path: str) -> str:
        """The path with every link resolved, as far as it leads."""
        return self._walk("", path, 0, strict=False)[0] or "/" if path.startswith("/") else path

    def identity(self, path: str) -> Hashable | None:
        """Equal for two paths to one file or folder; None where the path leads nowhere."""
        try:
            return self.stat(path).identity
        except OSError:
            return None

    def names(self, folder: str) -> list[str]:
        """A folder's entries, sorted; none where it cannot be listed."""
        return [name for name, _ in self._entries(folder)]

    def files_under(self, folder: str) -> Iterator[str]:
        """Every file below a folder. Links to folders are not followed."""
        pending = [folder.rstrip("/")]
        while pending:
            top = pending.pop()
            paths = [(f"{top}/{name}", is_folder) for name, is_folder in self._entries(top)]
            yield from (path for path, is_folder in paths if not (is_folder or self.is_dir(path)))
            pending += (path for path, is_folder in reversed(paths) if is_folder)

    def on_disk(self, path: str) -> str:
        """The name by which a user of this machine reaches a path; "" where it has none."""
        return ""

    def _entries(self, folder: str) -> list[tuple[str, bool]]:
        try:
            return self.listing(folder)
        except OSError:
            return []

    def _mode(self, path: str, follow: bool = True) -> int:
        try:
            return (self.stat(path) if follow else self.lstat(path)).mode
        except OSError:
            return 0

    def _resolve(self, path: str, follow: bool = True) -> str:
        """The path that the primitives take. With no `follow`, its last part may be a link."""
        if not path.startswith("/") or "\0" in path:
            raise os_error(errno.ENOENT)
        folder, _, name = path.rpartition("/")
        if folder not in self._folders:
            self._folders[folder] = self._walk("", f"{folder}/", 0)
        done, links = self._folders[folder]
        if follow or name in ("", ".", ".."):
            return self._walk(done, name, links)[0] or "/"
        return f"{done}/{name}"

    def _walk(self, done: str, path: str, links: int, strict: bool = True) -> tuple[str, int]:
        """Resolves `path` from the real folder `done` by path_resolution(7). The root is ""."""
        pending = path.split("/")[::-1]
        while pending:
            part = pending.pop()
            if part in ("", ".", ".."):
                done = done.rpartition("/")[0] if part == ".." else done
                continue
            try:
                mode = self.raw_lstat(f"{done}/{part}").mode
                if S_ISLNK(mode):
                    links += 1
                    if links > _MOST_LINKS:
                        raise os_error(errno.ELOOP)
                    target = self.raw_readlink(f"{done}/{part}")
                    done = "" if target.startswith("/") else done
                    pending += target.split("/")[::-1]
                    continue
                if pending and not S_ISDIR(mode):
                    raise os_error(errno.ENOTDIR)
            except OSError:
                if strict:
                    raise
            done = f"{done}/{part}"
        return done, links
