"""Paths that are no build as they stand: wheels, and saved requirements."""

from __future__ import annotations

from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL

_BEFORE_JSON = b"\xef\xbb\xbf\xff\xfe\0 \t\r\n"


def is_wheel(fs: FileSystem, path: str) -> bool:
    return path.lower().endswith(".whl") and fs.is_file(path)


def is_saved(path: str) -> bool:
    """Whether it is meant as JSON: by its first character, or by its name if it is damaged."""
    head = LOCAL.read_bytes(path, 256)
    if head is None or head.startswith(b"\x7fELF"):
        return False
    return path.lower().endswith(".json") or head.lstrip(_BEFORE_JSON).startswith(b"{")
