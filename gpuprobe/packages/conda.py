"""The packages of a conda environment, from its `conda-meta` folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cached_property

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.build import Installer, Origin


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
        import json

        try:
            lines = list(json.loads(self._records[package])["depends"])
        except (ValueError, KeyError, TypeError, RecursionError):
            return
        for words in filter(None, (str(line).split() for line in lines)):
            yield words[0], "".join(words[1:2])

    @cached_property
    def _records(self) -> dict[Origin, bytes]:
        folder = f"{self._prefix}/conda-meta"
        names = (n for n in self._fs.names(folder) if n.endswith(".json") and n.count("-") >= 2)
        files = {Origin(Installer.CONDA, *name.rsplit("-", 2)[:2]): name for name in names}
        return {
            each: self._fs.read_bytes(f"{folder}/{name}") or b"" for each, name in files.items()
        }
