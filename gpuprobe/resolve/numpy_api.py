"""Which NumPy a native file was built for, from the code that NumPy's headers put into it.

The strings are those of `_import_array` in NumPy's __multiarray_api.h, of Cython's numpy.pxd and
of pybind11's numpy.h.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from typing import NamedTuple

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import PF_X, PT_LOAD
from gpuprobe.model import limits
from gpuprobe.model.build import Distribution, NativeFile
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.version import Version
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.resolution import Resolution

_HEADERS = b"module compiled against ABI version 0x%x"
_HEADERS_OF_2 = b"numpy._core._multiarray_umath"
_MACRO = b"core.multiarray failed to import"
# A Boost.Python module's start returns nothing, so the macro's failure can be dropped there.
_BOOST_START = b"6python6detail11init_module"
_TOO_OLD = b"module compiled against API version"
_TARGET = re.compile(rb"NumPy C-API version 0x%x \(NumPy ([0-9]{1,3}\.[0-9]{1,3})\)")
# The release that brought each C API of NumPy 1, from numpyconfig.h. NumPy 2 spells it out.
_RELEASES = {7: 7, 8: 8, 9: 9, 0xA: 10, 0xB: 13, 0xC: 14, 0xD: 16, 0xE: 20, 0xF: 22, 0x10: 23}
_RELEASES |= {0x11: 25}
# PyErr_Format's second and third arguments: `lea rsi, [rip + text]` and `mov edx, number`.
_SECOND, _THIRD = re.compile(rb"(?s)\x48\x8d\x35(....)"), re.compile(rb"\xba([\x07-\x11])\0\0\0")
_NEARBY = 48
_LARGE, _PIECE = 4 << 20, 1 << 16


class Break(Enum):
    """How a file and the installed NumPy fail to fit."""

    OLD_HEADERS = "numpy-1"
    OLD_CYTHON = "cython"
    """Only its C source is known to be from NumPy 1's time."""
    OLD_PYBIND11 = "pybind11"
    NEWER_API = "newer-api"


class Misfit(NamedTuple):
    """A file that does not fit the installed NumPy."""

    elf: ElfFile
    path: str
    entries: tuple[EntryPoint, ...]
    how: Break
    needs: Version | None = None
    """The oldest NumPy that it takes."""
    raises: bool = False
    """It has NumPy's own macro, which fails the function that calls it, and so its start."""
    at_start: bool = False
    """It is Cython's, which looks at NumPy as the module starts."""


def installed_numpy(
    resolution: Resolution, numpy: list[Distribution]
) -> tuple[Distribution, Version] | None:
    """With its release. Of two records, it is the one that NumPy's sources bear out."""
    if len(numpy) > 1:
        files = (f"{numpy[0].site}/numpy/{name}.py" for name in ("version", "_version"))
        text = "".join(resolution.fs.read_text(path) or "" for path in files)
        numpy = [each for each in numpy if each.version in text]
    found = re.match(r"[1-9]\.[0-9]{1,3}", numpy[0].version) if numpy else None
    return (numpy[0], Version(found[0])) if found else None


def misfits(resolution: Resolution, numpy: Version) -> Iterator[list[Misfit] | NotChecked]:
    """For each distribution. Its files share their headers, so one that fits speaks for all."""
    for files in _python_users(resolution):
        found: list[Misfit] = []
        for elf in sorted(files, key=lambda each: each.source.size):
            path = resolution.path_of(elf)
            with suppress(BadElfError):
                if elf.source.size > _LARGE and not _may_use_numpy(elf):
                    continue
                start, constants = _constants(elf)
                if _HEADERS not in constants:
                    how = _without_headers(constants) if numpy.major > 1 else None
                    found += [Misfit(elf, path, files[elf], how)] if how else []
                    continue
                needs = _needs(elf, start, constants, numpy)
                if needs is None:
                    what = f"which NumPy 1 {resolution.short(path)} needs"
                    yield NotChecked(what, "the number in its code was not recognised")
                    break
                if numpy.major > 1 and _HEADERS_OF_2 not in constants:
                    misfit = Misfit(elf, path, files[elf], Break.OLD_HEADERS)
                elif needs > numpy:
                    misfit = Misfit(elf, path, files[elf], Break.NEWER_API, needs)
                else:
                    found = [each for each in found if each.how is not Break.OLD_CYTHON]
                    break
                raises = _MACRO in constants and not all(map(_is_boost, files[elf]))
                found.append(misfit._replace(raises=raises, at_start=_has_cython_types(constants)))
        if found:
            yield found


def _python_users(resolution: Resolution) -> Iterator[dict[ElfFile, tuple[EntryPoint, ...]]]:
    """The files that can ask for NumPy's table of functions, each with the modules that load it."""
    groups: dict[object, dict[ElfFile, tuple[EntryPoint, ...]]] = {}
    for elf, users in resolution.files.items():
        path = users[0][1].path
        package = NativeFile(path, resolution.build.site_of(path)).package
        modules = tuple(entry for entry, _ in users if entry.kind is EntryKind.EXTENSION)
        with suppress(BadElfError):
            if modules and package not in (None, "numpy") and b"PyImport_Import" in elf.strings:
                groups.setdefault(resolution.distribution(path) or package, {})[elf] = modules
    return iter(groups.values())


def _constants(elf: ElfFile) -> tuple[int, bytes]:
    """The address and the bytes of its read-only data."""
    if section := elf.sections.get(".rodata"):
        size = min(section.size, limits.TABLE_BYTES)
        return section.address, elf.source.read_up_to(section.offset, size)
    return 0, elf.source.read_up_to(0, limits.TABLE_BYTES)


def _may_use_numpy(elf: ElfFile) -> bool:
    """Reads a piece at a time, which is quicker than all of a large file's constants at once."""
    section = elf.sections.get(".rodata")
    start, size = (section.offset, section.size) if section else (0, elf.source.size)
    with elf.source:
        for at in range(start, start + min(size, limits.TABLE_BYTES), _PIECE):
            piece = elf.source.read_up_to(at, _PIECE + len(_HEADERS))
            if _HEADERS in piece or b"numpy.core.multiarray" in piece:
                return True
    return False


def _is_boost(module: EntryPoint) -> bool:
    root = module.load.root
    return bool(root and root.elf and _BOOST_START in root.elf.strings)


def _has_cython_types(constants: bytes) -> bool:
    return b"size changed, may indicate" in constants and b"flatiter\0" in constants


def _without_headers(constants: bytes) -> Break | None:
    if b"numpy.core.multiarray" not in constants or b"numpy._core" in constants:
        return None
    if _MACRO in constants and _has_cython_types(constants):
        return Break.OLD_CYTHON
    asks = b"numpy.core.multiarray\0" in constants and b"_ARRAY_API\0" in constants
    return Break.OLD_PYBIND11 if asks and b"pybind11" in constants else None


def _needs(elf: ElfFile, start: int, constants: bytes, numpy: Version) -> Version | None:
    """The oldest NumPy that it takes, or any that is not newer than this one."""
    if target := _TARGET.search(constants):
        return Version(target[1].decode())
    if numpy >= (1, max(_RELEASES.values())):
        return numpy
    at = constants.find(_TOO_OLD)
    if at < 0 or str(elf.architecture) != "x86_64":
        return None
    for segment in (each for each in elf.segments if each.kind == PT_LOAD and each.flags & PF_X):
        code = elf.source.read_up_to(segment.offset, min(segment.file_size, limits.TABLE_BYTES))
        for lea in _SECOND.finditer(code):
            reached = segment.address + lea.end() + int.from_bytes(lea[1], "little", signed=True)
            if reached == start + at:
                near = _THIRD.finditer(code, max(lea.start() - _NEARBY, 0), lea.end() + _NEARBY)
                if mov := min(near, key=lambda each: abs(each.start() - lea.start()), default=None):
                    return Version(f"1.{_RELEASES[mov[1][0]]}")
    return None
