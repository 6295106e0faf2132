"""The folders that `/etc/ld.so.conf` lists, as `parse_conf` of glibc's elf/ldconfig.c reads it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.container import CacheFolder

CONF, DROP_INS = "/etc/ld.so.conf", "/etc/ld.so.conf.d"
_MOST_FILES, _MOST_LINES, _LARGEST_FILE = 256, 256, 1 << 16


def listed_folders(fs: FileSystem, added: Mapping[str, Sequence[str]]) -> list[CacheFolder]:
    """In order. `added` has the lines of each file that a runtime writes beforehand."""
    seen: set[str] = set()

    def read(path: str) -> Iterator[CacheFolder]:
        if (real := fs.real(path)) in seen or len(seen) >= _MOST_FILES:
            return
        seen.add(real)
        lines = added.get(path) or (fs.read_text(path, _LARGEST_FILE) or "").split("\n")
        entries = filter(None, (line.partition("#")[0].strip() for line in lines))
        for entry in list(entries)[:_MOST_LINES]:
            word, *patterns = entry.split()
            if word == "include":
                for pattern in patterns[:_MOST_LINES]:
                    pattern = os.path.normpath(os.path.join(os.path.dirname(path), pattern))
                    for each in _glob(fs, pattern, added):
                        yield from read(each)
            elif entry.startswith("/"):
                folder = os.path.normpath(entry.partition("=")[0].rstrip())
                yield CacheFolder(folder, "" if path in added else path)

    return list(read(CONF))


def _glob(fs: FileSystem, pattern: str, added: Mapping[str, Sequence[str]]) -> list[str]:
    """Only the last part may have wildcards."""
    folder, last = os.path.split(pattern)
    written = (os.path.basename(each) for each in added if os.path.dirname(each) == folder)
    names = {*fs.names(folder), *written}
    shown = (each for each in names if each[0] != "." or last.startswith("."))
    return sorted(f"{folder.rstrip('/')}/{each}" for each in shown if fnmatchcase(each, last))
