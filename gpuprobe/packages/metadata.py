"""What installers wrote down: which distributions there are, and which files they own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.elf.soname import is_library_name
from gpuprobe.fs.base import FileSystem
from gpuprobe.model.build import Distribution


class Recorded(NamedTuple):
    """A row of a RECORD file."""

    path: str
    digest: str
    size: str


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions_in(site: str, fs: FileSystem) -> Iterator[Distribution]:
    for entry in fs.names(site):
        stem, _, kind = entry.rpartition(".")
        if kind in ("dist-info", "egg-info"):
            name, _, version = stem.partition("-")
            yield Distribution(normal_name(name), version.split("-py")[0], site, f"{site}/{entry}")


def requirements(distribution: Distribution, fs: FileSystem) -> tuple[str, ...]:
    """Its `Requires-Dist` lines."""
    text = fs.read_text(f"{distribution.metadata}/METADATA") or ""
    headers = text.replace("\r\n", "\n").partition("\n\n")[0]
    return tuple(line.strip() for line in re.findall(r"(?im)^Requires-Dist:(.*)$", headers))


def recorded_libraries(distribution: Distribution, fs: FileSystem) -> Iterator[Recorded]:
    """The libraries and extension modules in its RECORD."""
    data = fs.read_bytes(f"{distribution.metadata}/RECORD") or b""
    end = 0
    while (at := data.find(b".so", end)) >= 0:
        start = data.rfind(b"\n", 0, at) + 1
        end = data.find(b"\n", at) % (len(data) + 1)
        path, digest, size = _record_row(data[start:end])
        if is_library_name(os.path.basename(path)) and "\0" not in path:
            yield Recorded(os.path.normpath(os.path.join(distribution.site, path)), digest, size)


def records(distribution: Distribution, path: str, fs: FileSystem) -> bool:
    """Whether its RECORD lists a file of any kind."""
    data = b"\n" + (fs.read_bytes(f"{distribution.metadata}/RECORD") or b"")
    return b"\n" + os.fsencode(os.path.relpath(path, distribution.site)) + b"," in data


def top_level_sources(distribution: Distribution, fs: FileSystem) -> list[str]:
    """The regular packages and Python modules that its RECORD has directly in site-packages."""
    text = fs.read_text(f"{distribution.metadata}/RECORD") or ""
    return list(dict.fromkeys(re.findall(r"(?m)^(\w+)(?:/__init__)?\.py,", text)))


def _record_row(line: bytes) -> tuple[str, str, str]:
    if b'"' not in line and b"\r" not in line.strip():
        path, digest, size, *_ = (*os.fsdecode(line.strip()).split(","), "", "")
        return path, digest, size
    import csv

    try:
        path, digest, size, *_ = (*next(csv.reader([os.fsdecode(line.strip())])), "", "")
    except csv.Error:
        return "", "", ""
    return path, digest, size
