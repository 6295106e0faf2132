"""Shell patterns over any file system."""

from __future__ import annotations

from collections.abc import Iterator
from fnmatch import fnmatchcase

from gpuprobe.fs.base import FileSystem


def matching(fs: FileSystem, folder: str, pattern: str) -> Iterator[str]:
    """The paths under a folder that fit a pattern with `*`. The folder is taken as it is."""
    part, _, rest = pattern.partition("/")
    names = (
        sorted(n for n in fs.names(folder or "/") if fnmatchcase(n, part))
        if "*" in part
        else [part]
    )
    for path in (f"{folder}/{name}" for name in names):
        if rest:
            yield from matching(fs, path, rest)
        elif fs.exists(path):
            yield path
