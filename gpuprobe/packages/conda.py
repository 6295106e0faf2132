"""The packages of a conda environment, from its `conda-meta` folder."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.build import Distribution, Installer, Origin
from gpuprobe.packages.metadata import normal_name

_DEPENDS = re.compile(rb'"depends"\s*:\s*\[((?:[\s,]|"[^"]*+")*+)\]')
_START = 8192


class CondaPrefix:
    """One environment's records."""

    def __init__(self, fs: FileSystem, prefix: str) -> None:
        self._fs, self._prefix = fs, prefix

    def owner(self, path: str) -> Origin | None:
        """The package that lists a file, whether or not the file is there."""
        # The records of a large environment have tens of megabytes, too many to parse.
        quoted = b'"%b"' % os.fsencode(os.path.relpath(path, self._prefix))
        return next((package for package, text in self._records.items() if quoted in text), None)

    def depends(self, package: Origin) -> Iterator[tuple[str, str]]:
        """The name and the version bounds of each dependency."""
        path = self.files.get(package, "")
        # Installers sort a record's keys, which puts the list before the long one of files.
        start = self._fs.read_bytes(path, _START) or b""
        found = _DEPENDS.search(start) or _DEPENDS.search(self._fs.read_bytes(path) or b"")
        for line in re.findall(rb'"([^"]*)"', found[1]) if found else ():
            if words := os.fsdecode(line).split():
                yield words[0], "".join(words[1:2])

    def modules(self, distribution: Distribution) -> list[str]:
        """The shared objects in its site-packages that the package of its name lists."""
        site = re.escape(os.fsencode(os.path.relpath(distribution.site, self._prefix)))
        named = (p for each, p in self.files.items() if normal_name(each.name) == distribution.name)
        text = self._fs.read_bytes(next(named, "")) or b""
        found = dict.fromkeys(re.findall(rb'"(%b/[^"\\\0]+\.so)"' % site, text))
        return [os.path.normpath(f"{self._prefix}/{os.fsdecode(each)}") for each in found]

    def has_native_code(self, package: Origin) -> bool:
        return re.search(rb'\.so[.0-9]*"', self._records.get(package, b"")) is not None

    @cached_property
    def files(self) -> dict[Origin, str]:
        """Each package's record."""
        folder = f"{self._prefix}/conda-meta"
        names = (n for n in self._fs.names(folder) if n.endswith(".json") and n.count("-") >= 2)
        return {Origin(Installer.CONDA, *n.rsplit("-", 2)[:2]): f"{folder}/{n}" for n in names}

    @cached_property
    def _records(self) -> dict[Origin, bytes]:
        return {each: self._fs.read_bytes(path) or b"" for each, path in self.files.items()}
