"""Kernels that were taken out of a library and put into kpack archives, one for each target.

Source: runtime/src/loader.cpp and toc_parser.cpp in ROCm/rocm-kpack, of February 2026. Only an
archive's index is read.
"""

import os
import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.base import FileSystem
from gpuprobe.gpu.amd.bundles import UnreadableError, grouped
from gpuprobe.gpu.amd.targets import canonical
from gpuprobe.model import limits
from gpuprobe.model.rocm import Bundles, processor, target_names

REFERENCE = ".rocm_kpack_ref"
_WRAPPERS, _WRAPPER_BYTES = ".hipFatBinSegment", 24
_REFERENCE_BYTES = 64 << 10
_PLACEHOLDER = "@GFXARCH@"
_HEADER = struct.Struct("<4sIQ")

Index = dict[str, frozenset[str]]
"""Each target that an archive claims, with the keys of the bundles that it has for it."""


class Packed(NamedTuple):
    """What the archives hold of one library."""

    bundles: tuple[Bundles, ...]
    archives: tuple[str, ...]
    place: str


class Archives:
    """The archives on one file system. Libraries share them, so each is read once."""

    def __init__(self, fs: FileSystem, environment: Mapping[str, str]) -> None:
        self._fs, self._environment = fs, environment
        self._indexes: dict[str, Index] = {}

    def of_library(self, elf: ElfFile, path: str) -> Packed:
        name, patterns = _reference(elf)
        folder = os.path.dirname(self._fs.real(path))
        places = self._listed("ROCM_KPACK_PATH") or [
            *self._listed("ROCM_KPACK_PATH_PREFIX"),
            *(self._fs.real(os.path.join(folder, each)) for each in patterns),
        ]
        held: Index = {}
        for file, named in (each for place in places for each in self._files(place)):
            for target, keys in self._index(file).items():
                if named is None or processor(named) == processor(target):
                    held.setdefault(target, keys)
        keys_of = (f"{name}#{number}" for number in range(_bundle_count(elf)))
        bundles = grouped([each for each in held if key in held[each]] for key in keys_of)
        return Packed(bundles, tuple(target_names(held)), places[-1])

    def _listed(self, variable: str) -> list[str]:
        paths = list(filter(None, self._environment.get(variable, "").split(":")))
        if not all(map(os.path.isabs, paths)):
            raise UnreadableError(f"its kernels are in kpack archives, and {variable} is relative")
        return paths

    def _files(self, place: str) -> Iterator[tuple[str, str | None]]:
        """Each archive, with the target that its name has in place of the placeholder."""
        head, found, tail = place.partition(_PLACEHOLDER)
        if not found:
            yield from [(place, None)] if self._fs.is_file(place) else ()
            return
        folder, before = os.path.split(head)
        after = tail.partition("/")[0]
        for name in self._fs.names(folder):
            target = name.removeprefix(before).removesuffix(after)
            if canonical(target) and self._fs.is_file(head + target + tail):
                yield head + target + tail, target

    def _index(self, file: str) -> Index:
        if file not in self._indexes:
            try:
                self._indexes[file] = _read_index(self._fs, file)
            except (OSError, ValueError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                name = os.path.basename(file)
                raise UnreadableError(f"its kpack archive {name} cannot be read: {why}") from None
        return self._indexes[file]


def _bundle_count(elf: ElfFile) -> int:
    wrappers = elf.sections.get(_WRAPPERS)
    count = wrappers.size // _WRAPPER_BYTES if wrappers else 0
    if not 0 < count <= limits.FAT_BINARY_ENTRIES:
        raise UnreadableError("its list of the kernels in kpack archives is damaged")
    return count


def _reference(elf: ElfFile) -> tuple[str, list[str]]:
    section = elf.sections[REFERENCE]
    match _unpacked(elf.source.read(section.offset, min(section.size, _REFERENCE_BYTES))):
        case {"kernel_name": str(name), "kpack_search_paths": [*paths]} if paths and all(
            isinstance(each, str) and "\0" not in each for each in paths
        ):
            return name, list(paths)
    raise UnreadableError("its reference to kpack archives is damaged")


def _read_index(fs: FileSystem, file: str) -> Index:
    blob = fs.open(file)
    magic, version, at = _HEADER.unpack(blob.read(0, _HEADER.size).ljust(_HEADER.size, b"\0"))
    if magic == b"KPAK" and version > 1:
        raise ValueError(f"version {version} is newer than gpuprobe")
    sound = (magic, version) == (b"KPAK", 1) and 0 < blob.size - at <= limits.TEXT_BYTES
    match _unpacked(blob.read(at, blob.size - at)) if sound else None:
        case {"gfx_arches": [*claimed], "toc": dict(toc)}:
            rows = [(key, row) for key, row in toc.items() if isinstance(row, dict)]
            known = {each for each in claimed if isinstance(each, str) and canonical(each) == each}
            return {t: frozenset(key for key, row in rows if t in row) for t in sorted(known)}
    raise ValueError("it is damaged")


def _unpacked(data: bytes) -> Any:
    """The first MessagePack value, or None."""
    import msgpack

    try:
        return msgpack.unpackb(data)
    except msgpack.ExtraData as padded:
        return padded.unpacked
    except (ValueError, msgpack.UnpackException):
        return None
