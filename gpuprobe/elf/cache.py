"""Reads each file once in a run, however many paths lead to it."""

from __future__ import annotations

import errno
import os

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.source import Source


class ElfCache:
    def __init__(self) -> None:
        self._by_path: dict[str, ElfFile | BadElfError | None] = {}
        self._by_inode: dict[tuple[int, int], ElfFile | BadElfError] = {}
        self.looping: set[str] = set()
        """Of the paths that led nowhere, those that are loops of links."""

    def open(self, path: str) -> ElfFile | BadElfError | None:
        """The file, why it is unusable, or None where the path leads nowhere."""
        if path not in self._by_path:
            self._by_path[path] = self._read(path)
        return self._by_path[path]

    def _read(self, path: str) -> ElfFile | BadElfError | None:
        try:
            status = os.stat(path)
        except (OSError, ValueError) as error:
            if isinstance(error, OSError) and error.errno == errno.ELOOP:
                self.looping.add(path)
            return None
        inode = (status.st_dev, status.st_ino)
        if inode not in self._by_inode:
            try:
                self._by_inode[inode] = ElfFile(Source(path, status))
            except BadElfError as error:
                self._by_inode[inode] = error.with_traceback(None)
        return self._by_inode[inode]
