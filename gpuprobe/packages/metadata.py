"""What installers wrote down: which distributions there are, and which files they own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.folders import names_in
from gpuprobe.inventory.text import read_bytes, read_text
from gpuprobe.model.build import Distribution

_LIBRARY = re.compile(r".*\.so(?:\.[^/]*\d[^/]*)?")
_LONGEST_NAME = 255


class Recorded(NamedTuple):
    path: str
    digest: str


def is_library_name(name: str) -> bool:
    """libfoo.so and libfoo.so.1, but not libfoo.so.1-gdb.py or a separate debug file."""
    return (
        ".so" in name
        and _LIBRARY.fullmatch(name[-_LONGEST_NAME:]) is not None
        and not name.endswith((".py", ".pyc", ".debug", ".hmac", ".sig", ".txt", ".gz", ".json"))
    )


def normal_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def distributions_in(site: str) -> Iterator[Distribution]:
    for entry in names_in(site):
        stem, _, kind = entry.rpartition(".")
        if kind in ("dist-info", "egg-info"):
            name, _, version = stem.partition("-")
            yield Distribution(normal_name(name), version.split("-py")[0], site, f"{site}/{entry}")


def requirements(distribution: Distribution) -> tuple[str, ...]:
    """Its `Requires-Dist` lines."""
    text = read_text(f"{distribution.metadata}/METADATA") or ""
    headers = text.replace("\r\n", "\n").partition("\n\n")[0]
    return tuple(line.strip() for line in re.findall(r"(?im)^Requires-Dist:(.*)$", headers))


def required_name(requirement: str) -> str:
    return normal_name(re.split(r"[^\w.-]", requirement, maxsplit=1)[0])


def installer_name(distribution: Distribution) -> str:
    return (read_text(f"{distribution.metadata}/INSTALLER", 100) or "").strip()


def recorded_libraries(distribution: Distribution) -> Iterator[Recorded]:
    """The libraries and extension modules in its RECORD."""
    data = read_bytes(f"{distribution.metadata}/RECORD") or b""
    end = 0
    while (at := data.find(b".so", end)) >= 0:
        start = data.rfind(b"\n", 0, at) + 1
        end = data.find(b"\n", at) % (len(data) + 1)
        path, digest = _record_row(os.fsdecode(data[start:end].strip()))
        if is_library_name(os.path.basename(path)) and "\0" not in path:
            yield Recorded(os.path.normpath(os.path.join(distribution.site, path)), digest)


def records(distribution: Distribution, path: str) -> bool:
    """Whether its RECORD lists a file of any kind."""
    data = b"\n" + (read_bytes(f"{distribution.metadata}/RECORD") or b"")
    return b"\n" + os.fsencode(os.path.relpath(path, distribution.site)) + b"," in data


def _record_row(line: str) -> tuple[str, str]:
    """The path is the only field that may hold a comma, and is then quoted."""
    path, digest, _ = [*line.rsplit(",", 2), "", ""][:3]
    return path[1:-1].replace('""', '"') if path.startswith('"') else path, digest
