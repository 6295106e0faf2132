"""Reads each file once in a run, however many paths lead to it."""

from __future__ import annotations

import errno
from collections.abc import Hashable

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.source import Source
from gpuprobe.fs.base import FileSystem


class ElfCache:
    """The ELF files of one file system that have been opened."""

    def __init__(self, fs: FileSystem) -> None:
        self.fs = fs
        self._by_path: dict[str, ElfFile | BadElfError | None] = {}
        self._by_identity: dict[Hashable, ElfFile | BadElfError] = {}
        self.looping: set[str] = set()
        """Of the paths that led nowhere, those that are loops of links."""

    def open(self, path: str) -> ElfFile | BadElfError | None:
        """The file, why it is unusable, or None where the path leads nowhere."""
        if path not in self._by_path:
            self._by_path[path] = self._read(path)
        return self._by_path[path]

    def _read(self, path: str) -> ElfFile | BadElfError | None:
        try:
            status = self.fs.stat(path)
        except OSError as error:
            if error.errno == errno.ELOOP:
                self.looping.add(path)
            if error.errno == errno.EACCES and self.fs.is_link(path):
                reason = f"is a link into a folder that may not be read: {self.fs.real(path)}"
                return BadElfError(Defect.UNREADABLE, reason, path)
            return None
        identity = status.identity
        if identity not in self._by_identity:
            try:
                self._by_identity[identity] = ElfFile(Source(path, self.fs, status))
            except BadElfError as error:
                self._by_identity[identity] = error.with_traceback(None)
        return self._by_identity[identity]
