"""The offload bundles of a HIP library: one for each source file, with code for each target.

https://clang.llvm.org/docs/ClangOffloadBundler.html gives the layout, plain and compressed. Only
the list of entries at the start of each bundle is read.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterable, Iterator

from gpuprobe.elf.source import Source
from gpuprobe.gpu.amd.targets import canonical
from gpuprobe.gpu.compression import unzlib, unzstd
from gpuprobe.model import limits
from gpuprobe.model.rocm import Bundles, target_names

_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_HEADERS = {1: struct.Struct("<8xI8x"), 2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
"""By version. The fields are the whole size, which version 1 lacks, and the unpacked size."""
_ROW = struct.Struct("<3Q")
_ID = r"hip(?:v4)?-(?:amdgcn|spirv64)-amd-amdhsa-(?:unknown)?-?(.+)"
_PAGE = 4096
_DIRECTORY = 16 << 10
_ZSTD_BLOCK = 128 << 10


class UnreadableError(Exception):
    """A library's AMD kernels cannot be listed. The text says why, as a sentence about "it"."""


def read_bundles(source: Source, offset: int, size: int) -> tuple[Bundles, ...]:
    """Those of the section at that place."""
    if offset + size > source.size:
        raise _damaged("lies beyond the end of the file")
    with source:
        return grouped(_each_bundle(source, offset, offset + size))


def grouped(bundles: Iterable[Iterable[str]]) -> tuple[Bundles, ...]:
    """From the targets of each bundle."""
    counts = Counter(tuple(target_names(each)) for each in bundles)
    return tuple(Bundles(*each) for each in sorted(counts.items(), key=_commonest))


def _commonest(group: tuple[tuple[str, ...], int]) -> tuple[int, int]:
    return -group[1], -len(group[0])


def _each_bundle(source: Source, at: int, end: int) -> Iterator[list[str]]:
    for _ in range(limits.FAT_BINARY_ENTRIES):
        if (at := _past_padding(source, at, end)) == end:
            return
        start = source.read(at, min(end - at, _DIRECTORY))
        if start.startswith(_COMPRESSED):
            targets, size = _compressed(source, start, at, end)
        else:
            targets, size = _entries(start, end - at)
        at += size
        if targets:
            yield targets
    raise UnreadableError(f"it has more than {limits.FAT_BINARY_ENTRIES:,} offload bundles")


def _past_padding(source: Source, at: int, end: int) -> int:
    while at < end:
        page = source.read(at, min(end - at, _PAGE))
        rest = len(page.lstrip(b"\0"))
        at += len(page) - rest
        if rest:
            break
    return at


def _compressed(source: Source, start: bytes, at: int, end: int) -> tuple[list[str], int]:
    version, method = struct.unpack("<HH", start[4:8].ljust(4, b"\0"))
    if version > max(_HEADERS) or method > 1:
        raise UnreadableError(
            f"its offload bundle is of a form that is newer than gpuprobe "
            f"(version {version}, method {method})"
        )
    header = _HEADERS.get(version)
    if header is None or len(start) < header.size:
        raise _damaged("has a damaged header")
    *whole, unpacked = header.unpack_from(start)
    size = whole[0] if whole else _next_bundle(source, at, end) - at
    if not header.size < size <= end - at:
        raise _damaged("is cut short")
    packed = source.read(at + header.size, min(size - header.size, _DIRECTORY + _ZSTD_BLOCK))
    return _entries((unzstd if method else unzlib)(packed, _DIRECTORY), unpacked)[0], size


def _next_bundle(source: Source, at: int, end: int) -> int:
    """Each starts a page."""
    for place in range(at + _PAGE, end - len(_PLAIN), _PAGE):
        if source.read(place, len(_PLAIN)).startswith((_PLAIN, _COMPRESSED)):
            return place
    return end


def _entries(start: bytes, room: int) -> tuple[list[str], int]:
    """The targets of a plain bundle, and its size."""
    at = len(_PLAIN) + 8
    if not start.startswith(_PLAIN) or len(start) < at:
        raise _damaged("is damaged")
    targets, end = [], at
    for _ in range(int.from_bytes(start[len(_PLAIN) : at], "little")):
        if at + _ROW.size > len(start):
            raise _damaged("has a damaged list of entries")
        offset, size, length = _ROW.unpack_from(start, at)
        name = start[at + _ROW.size :][:length].decode("latin-1")
        at += _ROW.size + length
        if len(name) != length or (size and offset + size > room):
            raise _damaged("is cut short")
        end = max(end, at, offset + size if size else 0)
        if size and not name.startswith("host-"):
            targets.append(_target(name))
    return targets, end


def _target(entry: str) -> str:
    match = re.fullmatch(_ID, entry)
    if not (target := match and canonical(match[1])):
        raise _damaged(f"has an entry that gpuprobe does not know: {entry[:80]!a}")
    return target


def _damaged(how: str) -> UnreadableError:
    return UnreadableError(f"its offload bundle {how}")
