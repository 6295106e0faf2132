"""Another file system with mounts and edits on top, which exist only in memory."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from stat import S_IFDIR, S_IFLNK, S_IFREG, S_ISDIR
from typing import NamedTuple

from gpuprobe.fs.base import Blob, FileSystem, MemoryBlob, Status, os_error


class _Mount(NamedTuple):
    """A file or folder of another file system."""

    fs: FileSystem
    path: str


class _Node(NamedTuple):
    """A file, a link or a folder of the overlay's own. With mode 0, a path that was removed."""

    status: Status
    data: bytes = b""


class OverlayFS(FileSystem):
    """Each edit replaces what was at its path, a link included, and makes the folders above it.

    Whoever caches what it read must start anew after an edit.
    """

    def __init__(self, lower: FileSystem) -> None:
        super().__init__()
        self._edits: dict[str, _Mount | _Node] = {"": _Mount(lower, "")}
        self._edited_names: dict[str, set[str]] = {}

    def mount(self, path: str, fs: FileSystem, source: str = "/") -> None:
        """Shows `source` of `fs` at `path`. The links in it are resolved in the overlay."""
        self._put(path, _Mount(fs, fs.real(source).rstrip("/")))

    def write(self, path: str, data: bytes, permissions: int = 0o644) -> None:
        self._put(path, _node(S_IFREG | permissions, data))

    def link(self, path: str, target: str) -> None:
        self._put(path, _node(S_IFLNK | 0o777, os.fsencode(target)))

    def remove(self, path: str) -> None:
        """A file, a link, or a folder with all that is in it."""
        self.lstat(path)
        self._put(path, _node(0))

    def raw_lstat(self, path: str) -> Status:
        found = self._find(path)
        return found.status if isinstance(found, _Node) else found.fs.raw_lstat(found.path)

    def raw_readlink(self, path: str) -> str:
        found = self._find(path)
        if isinstance(found, _Node):
            return os.fsdecode(found.data)
        return found.fs.raw_readlink(found.path)

    def raw_listing(self, folder: str) -> Iterable[tuple[str, bool]]:
        found, folder = self._find(folder), folder.rstrip("/")
        entries = {} if isinstance(found, _Node) else dict(found.fs.raw_listing(found.path))
        for name in self._edited_names.get(folder, ()):
            entries.pop(name, None)
            if mode := self._mode(f"{folder}/{name}", follow=False):
                entries[name] = S_ISDIR(mode)
        return entries.items()

    def raw_open(self, path: str, status: Status) -> Blob:
        found = self._find(path)
        if isinstance(found, _Node):
            return MemoryBlob(found.data)
        return found.fs.raw_open(found.path, status)

    def on_disk(self, path: str) -> str:
        """A path in a mounted archive stays as it is."""
        folder, name = os.path.split(path)
        for each in (path, f"{self.real(folder).rstrip('/')}/{name}"):
            top, edit = self._nearest(each)
            if top and isinstance(edit, _Mount):
                return edit.fs.on_disk(edit.path + each[len(top) :]) or path
        _, lower = self._nearest("")
        assert isinstance(lower, _Mount)
        return lower.fs.on_disk(path)

    def _nearest(self, path: str) -> tuple[str, _Mount | _Node]:
        """The edit at a path, or else at the nearest folder above it."""
        while path not in self._edits:
            path = path.rpartition("/")[0]
        return path, self._edits[path]

    def _find(self, path: str) -> _Mount | _Node:
        top, edit = self._nearest(path := path.rstrip("/"))
        if isinstance(edit, _Mount):
            return _Mount(edit.fs, edit.path + path[len(top) :] or "/")
        if top != path or not edit.status.mode:
            raise os_error(errno.ENOENT)
        return edit

    def _put(self, path: str, edit: _Mount | _Node) -> None:
        folder, name = os.path.split(path)
        if not folder.startswith("/") or name in ("", ".", ".."):
            raise os_error(errno.EINVAL)
        folder = self.real(folder)
        if not self.lexists(folder):
            self._put(folder, _node(S_IFDIR | 0o755))
        folder = self._resolve(f"{folder}/").rstrip("/")
        self._forget(f"{folder}/{name}")
        self._edits[f"{folder}/{name}"] = edit
        self._edited_names.setdefault(folder, set()).add(name)
        self._folders.clear()

    def _forget(self, path: str) -> None:
        """Drops the edits below a path. One may lie in a folder that is not an edit itself."""
        below = f"{path}/"
        for folder in [each for each in self._edited_names if f"{each}/".startswith(below)]:
            for name in self._edited_names.pop(folder):
                del self._edits[f"{folder}/{name}"]


def _node(mode: int, data: bytes = b"") -> _Node:
    return _Node(Status(mode, len(data), object()), data)
