"""The folders that `/etc/ld.so.conf` lists, as `parse_conf` of glibc's elf/ldconfig.c reads it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.container import CacheFolder

CONF, DROP_INS = "/etc/ld.so.conf", "/etc/ld.so.conf.d"
_MOST_ENTRIES, _MOST_PATTERNS, _LARGEST_FILE = 1024, 16, 1 << 16


def listed_folders(fs: FileSystem, added: Mapping[str, Sequence[str]]) -> list[CacheFolder]:
    """In order. `added` has the lines of each file that a runtime writes beforehand."""
    folders: list[CacheFolder] = []
    seen: set[str] = set()
    pending = [iter([("", f"include {CONF}")])]
    for _ in range(_MOST_ENTRIES):
        while pending and not (found := next(pending[-1], None)):
            pending.pop()
        if not (pending and found):
            break
        file, entry = found
        word, *patterns = entry.split()
        if word == "include":
            whole = (
                os.path.join(os.path.dirname(file), each) for each in patterns[:_MOST_PATTERNS]
            )
            paths = [path for each in whole for path in _glob(fs, os.path.normpath(each), added)]
            pending.append(_entries(fs, paths, added, seen))
        elif entry.startswith("/"):
            folder = os.path.normpath(entry.partition("=")[0].rstrip())
            folders.append(CacheFolder(folder, "" if file in added else file))
    return folders


def _entries(
    fs: FileSystem, paths: list[str], added: Mapping[str, Sequence[str]], seen: set[str]
) -> Iterator[tuple[str, str]]:
    """Each line that is more than a comment, with its file. No file is read twice."""
    for path in paths:
        if (real := fs.real(path)) not in seen:
            seen.add(real)
            lines = added.get(path) or (fs.read_text(path, _LARGEST_FILE) or "").split("\n")
            yield from ((path, e) for line in lines if (e := line.partition("#")[0].strip()))


def _glob(fs: FileSystem, pattern: str, added: Mapping[str, Sequence[str]]) -> list[str]:
    """Only the last part may have wildcards."""
    folder, last = os.path.split(pattern)
    written = (os.path.basename(each) for each in added if os.path.dirname(each) == folder)
    names = {*fs.names(folder), *written}
    shown = (each for each in names if each[0] != "." or last.startswith("."))
    return sorted(f"{folder.rstrip('/')}/{each}" for each in shown if fnmatchcase(each, last))
