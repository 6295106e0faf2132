"""Where a path that the user gave lies in a sysroot."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import accumulate

from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL, RootedFS
from gpuprobe.fs.overlay import OverlayFS
from gpuprobe.inventory.interpreter import python_in
from gpuprobe.loader.system import is_system_path
from gpuprobe.model.errors import InputError


def locate(path: str, root: FileSystem, *, program: bool = False) -> tuple[str, list[str]]:
    """The target's own path, and the folders of this machine that must be mounted to reach it.

    An absolute path that exists on both sides is the sysroot's. A `program` needs its prefix.
    """
    given = os.path.abspath(path)
    top = root.folder if isinstance(root, RootedFS) else None
    for above in _ancestors(given) if top else ():
        if f"{(real := LOCAL.real(above))}/".startswith(f"{top}/"):
            return _in_real_folder(root, real[len(top or "") :] + given[len(above) :] or "/"), []
    if (path.startswith("/") and root.lexists(given)) or not LOCAL.lexists(given):
        return given, []
    given, real = _in_real_folder(LOCAL, given), LOCAL.real(given)
    python = python_in(LOCAL, real)
    python = LOCAL.real(python) if python else real if program else None
    folders = {
        each: each if LOCAL.is_dir(each) else os.path.dirname(each) for each in (given, real)
    }
    if LOCAL.is_link(given):
        folders[given] = os.path.dirname(given)
    if program:
        folders = {given: os.path.dirname(os.path.dirname(given))}
    if python and not is_system_path(python):
        folders[python] = os.path.dirname(os.path.dirname(python))
    return given, [top for each in folders.items() for top in _mount_point(*each, root)]


def with_mounts(root: FileSystem, folders: tuple[str, ...]) -> FileSystem:
    fs = OverlayFS(root)
    for folder in folders:
        try:
            fs.mount(root.real(folder), LOCAL, folder)
        except OSError as error:
            raise InputError(f"{folder} has no place in the sysroot: {error.strerror}") from None
    return fs


def _mount_point(path: str, folder: str, root: FileSystem) -> Iterator[str]:
    """As much around a build as hides nothing, so that its links and `$ORIGIN/..` still lead on.

    A system folder stays the sysroot's, and is not brought along either.
    """
    absent = next((each for each in _ancestors(path) if not root.lexists(each)), path)
    top = (max if is_system_path(absent) or folder == "/" else min)(absent, folder, key=len)
    if top != "/" and LOCAL.lexists(top):
        yield top


def _ancestors(path: str) -> Iterator[str]:
    """`/a`, `/a/b` and so on, down to the path itself."""
    return accumulate(f"/{part}" for part in path.split("/") if part)


def _in_real_folder(fs: FileSystem, path: str) -> str:
    return os.path.join(fs.real(os.path.dirname(path)), os.path.basename(path))
