"""Small files of a build, read without trusting their kind or size."""

from __future__ import annotations

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.source import Source
from gpuprobe.model import limits


def read_bytes(path: str, most: int = limits.TEXT_BYTES) -> bytes | None:
    """Up to `most` bytes; None where there is no regular file to read."""
    try:
        return Source(path).read_up_to(0, most)
    except (BadElfError, ValueError):
        return None


def read_text(path: str, most: int = limits.TEXT_BYTES) -> str | None:
    data = read_bytes(path, most)
    return None if data is None else data.decode("utf-8-sig", "surrogateescape")
