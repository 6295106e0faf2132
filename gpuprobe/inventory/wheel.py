"""A wheel, unpacked as an installer would lay it out. Only plain files and folders are made."""

from __future__ import annotations

import os
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator

from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError

_BLOCK = 1 << 20


def python_of_tag(path: str) -> tuple[int, int] | None:
    """The CPython that a wheel's name says it is for."""
    found = re.search(r"-cp3(\d{1,3})[^-]*-[^-]+-[^-]+$", os.path.basename(path))
    return (3, int(found[1])) if found else None


def unpack(path: str, prefix: str, site: str) -> dict[str, str]:
    """Into the empty folder `prefix`, whose site-packages is `site` within it.

    Returns, for each place that was filled, its name in the wheel.
    """
    try:
        with zipfile.ZipFile(path) as archive:
            members = [(each, _parts(path, each.filename)) for each in archive.infolist()]
            files = [(each, parts) for each, parts in members if parts and not each.is_dir()]
            _check_limits(path, prefix, len(members), [each for each, _ in files])
            places: dict[str, str] = {}
            os.makedirs(f"{prefix}/{site}")
            for member, parts in files:
                folder, inner = _scheme(path, parts, site)
                target = os.path.join(prefix, folder, *inner)
                _extract(path, archive, member, target)
                if len(inner) < len(parts):
                    places[target] = "/".join(parts)
            return places
    except OSError as error:
        raise InputError(f"{path}: cannot be unpacked: {error.strerror or error}") from None
    except _damage() as error:
        raise InputError(f"{path}: not a readable wheel: {str(error) or 'cut short'}") from None


def _damage() -> tuple[type[Exception], ...]:
    """What zipfile raises for a damaged, encrypted or strangely compressed archive."""
    kinds = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
    try:
        from lzma import LZMAError
    except ImportError:
        return kinds
    return (*kinds, LZMAError)


def _parts(path: str, name: str) -> list[str]:
    if name.startswith(("/", "\\")) or re.match(r"[A-Za-z]:[/\\]", name) or _climbs(name):
        raise InputError(f"{path}: its member {name[:200]!r} lies outside the wheel's root")
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if len(parts) > limits.FOLDER_DEPTH:
        raise LimitError(f"{path}: folders nest deeper than the limit, {limits.FOLDER_DEPTH}")
    return parts


def _climbs(name: str) -> bool:
    return ".." in name.replace("\\", "/").split("/")


def _check_limits(path: str, prefix: str, count: int, files: list[zipfile.ZipInfo]) -> None:
    """The stated sizes are enough: zipfile reads no member past its own."""
    size = sum(each.file_size for each in files)
    if not files:
        raise InputError(f"{path}: an empty wheel")
    if count > limits.FILES:
        raise LimitError(f"{path} holds more files than the limit, {limits.FILES:,}")
    if size > limits.WHEEL_BYTES:
        raise LimitError(
            f"{path} unpacks to {size >> 20:,} MiB; the limit is {limits.WHEEL_BYTES >> 20:,} MiB"
        )
    if size > (free := shutil.disk_usage(prefix).free):
        raise InputError(
            f"{path} unpacks to {size >> 20:,} MiB, and {os.path.dirname(prefix)} has only "
            f"{free >> 20:,} MiB free; set TMPDIR"
        )


def _scheme(path: str, parts: list[str], site: str) -> tuple[str, list[str]]:
    """The folder of the prefix that a member goes to, and its path there (PEP 427)."""
    if len(parts) < 3 or not parts[0].endswith(".data"):
        return site, parts
    folders = {"purelib": site, "platlib": site, "scripts": "bin", "headers": "include", "data": ""}
    if parts[1] not in folders:
        raise InputError(
            f"{path}: no installer takes its folder {'/'.join(parts[:2])[:200]!r}; "
            f"a .data folder holds only {', '.join(folders)}"
        )
    return folders[parts[1]], parts[2:]


def _extract(path: str, archive: zipfile.ZipFile, member: zipfile.ZipInfo, target: str) -> None:
    """As pip does, a link becomes a file that holds its text, and a later member wins."""
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        with archive.open(member) as source, open(target, "wb") as file:
            shutil.copyfileobj(source, file, _BLOCK)
    except (FileExistsError, IsADirectoryError, NotADirectoryError):
        raise InputError(
            f"{path}: its member {member.filename[:200]!r} makes one path a file and a folder"
        ) from None
    if member.external_attr >> 16 & 0o111:
        os.chmod(target, 0o755)


def files_under(folder: str) -> Iterator[str]:
    return (f"{top}/{name}" for top, _, names in os.walk(folder) for name in sorted(names))
