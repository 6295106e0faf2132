"""This machine's file system, whole or from one folder down."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator

from gpuprobe.fs.base import Blob, FileSystem, Status, os_error

_OPEN = os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC


class LocalBlob(Blob):
    """A file on disk. No descriptor is kept, so a build may have more files than can be open.

    `pread`, not `mmap`: a mapped file that shrinks kills the process with SIGBUS.
    """

    def __init__(self, path: str, size: int) -> None:
        self._path, self.size = path, size
        self._descriptor, self._holds = -1, 0

    def read(self, offset: int, size: int) -> bytes:
        if self._holds:
            return os.pread(self._descriptor, size, offset)
        descriptor = os.open(self._path, _OPEN)
        try:
            return os.pread(descriptor, size, offset)
        finally:
            os.close(descriptor)

    def hold(self) -> None:
        if not self._holds:
            self._descriptor = os.open(self._path, _OPEN)
        self._holds += 1

    def release(self) -> None:
        self._holds -= 1
        if not self._holds:
            os.close(self._descriptor)


class RootedFS(FileSystem):
    """A folder as a root file system: neither `..` nor an absolute link leads out of it."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.folder = os.path.realpath(folder).rstrip("/")

    def raw_lstat(self, path: str) -> Status:
        return _status(self.folder + path, False)

    def raw_readlink(self, path: str) -> str:
        return os.readlink(self.folder + path)

    def raw_listing(self, folder: str) -> Iterator[tuple[str, bool]]:
        with os.scandir(self.folder + folder) as entries:
            for entry in entries:
                yield entry.name, entry.is_dir(follow_symlinks=False)

    def raw_open(self, path: str, status: Status) -> Blob:
        return LocalBlob(self.folder + path, status.size)

    def on_disk(self, path: str) -> str:
        return (self.folder + path).rstrip("/") or "/"


class LocalFS(RootedFS):
    """The machine's own root. The kernel resolves its links, and nothing is remembered."""

    def __init__(self) -> None:
        super().__init__("/")

    def stat(self, path: str) -> Status:
        return _status(path, True)

    def real(self, path: str) -> str:
        return path if "\0" in path else os.path.realpath(path)

    def is_listable(self, folder: str) -> bool:
        return "\0" not in folder and os.access(folder, os.R_OK | os.X_OK)

    def names(self, folder: str) -> list[str]:
        try:
            return sorted(os.listdir(folder))
        except (OSError, ValueError):
            return []

    def _resolve(self, path: str, follow: bool = True) -> str:
        if "\0" in path:
            raise os_error(errno.ENOENT)
        return path


def _status(path: str, follow: bool) -> Status:
    try:
        status = os.stat(path, follow_symlinks=follow)
    except ValueError:  # a NUL, or half of a character
        raise os_error(errno.ENOENT) from None
    return Status(status.st_mode, status.st_size, (status.st_dev, status.st_ino))


LOCAL = LocalFS()
