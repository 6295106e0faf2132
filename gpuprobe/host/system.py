"""The files and variables through which a machine describes itself."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from gpuprobe.fs.local import LOCAL

_MOST_BYTES = 1 << 20


class System(NamedTuple):
    """This machine's files and variables. What a sandbox hides counts as absent."""

    environment: Mapping[str, str]
    root: str = ""
    """The folder that stands for "/"."""

    def text(self, path: str) -> str:
        return small_text(self.root + path)

    def names(self, folder: str) -> list[str]:
        return LOCAL.names(self.root + folder)

    def has(self, path: str) -> bool:
        return os.path.exists(self.root + path)


def small_text(path: str) -> str:
    """The start of a regular file, or "". Files in /proc have no size, so it reads to the end."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return (file.read(_MOST_BYTES) or b"").decode(errors="replace")
    except (OSError, ValueError):
        return ""
