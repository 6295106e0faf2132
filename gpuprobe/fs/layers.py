"""Archives laid over one another, as an image's layers are. Nothing is unpacked."""

from __future__ import annotations

import errno
import posixpath
from collections.abc import Iterable
from stat import S_IFDIR, S_IFMT, S_ISDIR
from typing import NamedTuple

from gpuprobe.fs.base import Blob, FileSystem, MemoryBlob, RangeBlob, Status, os_error
from gpuprobe.fs.tar import HARD_LINK, Member
from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError

_WHITEOUT = ".wh."
_OPAQUE = ".wh..wh..opq"
_LONGEST_PATH = 4096


class _Node(NamedTuple):
    """A name in a folder."""

    member: Member
    content: Blob
    layer: int
    """The last to write the name; 0 for a folder that no member describes."""


_IMPLIED = _Node(Member("", S_IFDIR | 0o755), MemoryBlob(b""), 0)


class LayerFS(FileSystem):
    """The rules are those of the OCI image specification's layer.md, as umoci applies them.

    A member's name cannot leave the tree: `..` and absolute links stop at its root.
    """

    def __init__(self) -> None:
        super().__init__()
        self._tree: dict[str, dict[str, _Node]] = {"": {}}
        """The entries of each folder, by its real path."""
        self._layer = self._count = 0
        self._cleared: set[str] = set()
        """The folders that hold nothing of a lower layer any more."""
        self._removed: dict[str, int] = {}

    def add(self, members: Iterable[Member], content: Blob, *, whiteouts: bool = True) -> None:
        """Applies the next layer. Raises `InputError`, without the layer's name."""
        self._layer += 1
        self._cleared.clear()
        tree, layer = self._tree, self._layer
        places: dict[str, str] = {}
        for member in members:
            self._count_one()
            spelled, _, name = member.name.rstrip("/").rpartition("/")
            if name in ("", ".", "..") or len(member.name) > _LONGEST_PATH:
                spelled, _, name = _normal(member.name).rpartition("/")
                if not name:
                    continue
            if spelled not in places:
                places[spelled] = _normal(spelled)
            folder = places[spelled]
            if folder not in tree:
                folder = self.real(folder).rstrip("/")
            if whiteouts and name.startswith(_WHITEOUT):
                self._white_out(folder, name)
                continue
            node = _Node(member, content, layer)
            if S_IFMT(member.mode) == HARD_LINK:
                node = self._linked(member)._replace(layer=layer)
            entries = tree[folder] if folder in tree else self._made(folder)
            if S_ISDIR(member.mode):
                self._made(f"{folder}/{name}")
            elif name in entries:
                self._drop(f"{folder}/{name}")
            entries[name] = node

    def layer_of(self, path: str) -> int | None:
        """The number, from 1, of the layer that wrote a file, or a link to nothing."""
        try:
            return self._node(self._resolve(path, follow=self.exists(path))).layer or None
        except OSError:
            return None

    def removed_by(self, name: str) -> tuple[str, int] | None:
        """The last file of that name that a whiteout took away, and the whiteout's layer."""
        paths = (each for each in reversed(self._removed) if each.endswith(f"/{name}"))
        return next(((each, self._removed[each]) for each in paths if not self.exists(each)), None)

    def raw_lstat(self, path: str) -> Status:
        member, content, _ = self._node(path)
        identity = (self, path) if S_ISDIR(member.mode) else (content, member.offset)
        return Status(member.mode, member.size, identity)

    def raw_readlink(self, path: str) -> str:
        return self._node(path).member.link

    def raw_listing(self, folder: str) -> Iterable[tuple[str, bool]]:
        entries = self._tree[folder.rstrip("/")]
        return [(name, S_ISDIR(node.member.mode)) for name, node in entries.items()]

    def raw_open(self, path: str, status: Status) -> Blob:
        member, content, _ = self._node(path)
        return RangeBlob(content, member.offset, member.size)

    def on_disk(self, path: str) -> str:
        """A user reaches an image's files from inside it."""
        return path

    def _node(self, path: str) -> _Node:
        folder, _, name = path.rpartition("/")
        try:
            return self._tree[folder][name] if name else _IMPLIED
        except KeyError:
            raise os_error(errno.ENOENT) from None

    def _linked(self, link: Member) -> _Node:
        """A hard link keeps the content that its target has now."""
        folder, _, name = _normal(link.link).rpartition("/")
        node = self._tree.get(self.real(folder).rstrip("/"), {}).get(name)
        if node is None or S_ISDIR(node.member.mode):
            raise InputError(f"has the hard link {link.name[:200]} to no file, {link.link[:200]}")
        return node

    def _made(self, folder: str) -> dict[str, _Node]:
        if folder not in self._tree:
            if folder.count("/") > limits.FOLDER_DEPTH:
                raise LimitError(f"nests folders deeper than the limit, {limits.FOLDER_DEPTH}")
            self._count_one()
            above, _, name = folder.rpartition("/")
            self._made(above)[name] = _IMPLIED
            self._tree[folder] = {}
        return self._tree[folder]

    def _count_one(self) -> None:
        self._count += 1
        if self._count > limits.FILES:
            raise LimitError(f"brings the files past the limit, {limits.FILES:,}")

    def _drop(self, path: str) -> None:
        for name in self._tree.pop(path, ()):
            self._drop(f"{path}/{name}")

    def _white_out(self, folder: str, mark: str) -> None:
        name = mark.removeprefix(_WHITEOUT)
        if mark == _OPAQUE:
            self._clear(folder)
        elif name in ("", ".", ".."):
            raise InputError(f"has the whiteout {f'{folder}/{mark}'[-200:]}, which names no file")
        elif name in self._tree.get(folder, ()):
            self._remove_lower(folder, name)

    def _clear(self, folder: str) -> None:
        if folder in self._tree and folder not in self._cleared:
            self._cleared.add(folder)
            for name in list(self._tree[folder]):
                self._remove_lower(folder, name)

    def _remove_lower(self, folder: str, name: str) -> None:
        """A whiteout spares its own layer, wherever it stands in the archive."""
        path = f"{folder}/{name}"
        self._clear(path)
        if self._tree[folder][name].layer != self._layer and not self._tree.get(path):
            del self._tree[folder][name]
            self._tree.pop(path, None)
            if ".so" in name:
                self._removed[path] = self._layer


def _normal(name: str) -> str:
    """From the root, which is ""."""
    if len(name) > _LONGEST_PATH:
        raise InputError(f"has a name too long for a file, {name[:100]}")
    return posixpath.normpath(f"/{name.lstrip('/')}").rstrip("/")
