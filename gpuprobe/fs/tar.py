"""The members of a tar archive. `tarfile` takes longer to list a layer than a check takes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from stat import S_IFBLK, S_IFCHR, S_IFDIR, S_IFIFO, S_IFLNK, S_IFREG
from struct import Struct
from typing import NamedTuple
from zlib import adler32

from gpuprobe.fs.base import Blob
from gpuprobe.model.errors import InputError

BLOCK = 512
HARD_LINK = 0
"""A `Member.mode` with no type bits."""

# Name, mode, size, checksum, type, link, magic and prefix: POSIX.1-2017, pax, "ustar".
_HEADER = Struct("100s8s16x12s12x8sc100s6s82x155s12x")
_END = bytes(BLOCK)
_TYPES = {
    b"1": HARD_LINK,
    b"2": S_IFLNK,
    b"3": S_IFCHR,
    b"4": S_IFBLK,
    b"5": S_IFDIR,
    b"6": S_IFIFO,
}
_LONG_NAMES = {b"L": b"path", b"K": b"linkpath"}
_LARGEST_EXTENSION = 1 << 20
_MOST_EXTENSIONS = 16
_RECORD = re.compile(rb"(\d{1,7}) ([^=]+)=")


class Member(NamedTuple):
    """An entry of an archive. Its name is as the archive spells it."""

    name: str
    mode: int
    size: int = 0
    offset: int = 0
    """Where its content starts."""
    link: str = ""


def is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar"


def members(archive: Blob, *, whole: bool = False) -> Iterator[Member]:
    """Raises `InputError`. Only a `whole` archive must have its end mark, which layers may lack."""
    at, end, last = 0, 0, ""
    extended: dict[bytes, bytes] = {}
    extensions, read = 0, archive.read
    while (header := read(at, BLOCK)) != _END:
        if len(header) < BLOCK:
            if whole or header.strip(b"\0") or extensions or (end and not read(end - 1, 1)):
                raise InputError(f"is cut short{last and f' at {last[:200]}'}")
            return
        name, mode, size, checksum, kind, link, magic, prefix = _HEADER.unpack(header)
        try:
            if adler32(header) & 0xFFFF != _low_adler(checksum):
                raise ValueError
            length, permissions = _number(size), _permissions(mode)
            at += BLOCK
            if kind in b"xgLK":
                extensions += 1
                if length > _LARGEST_EXTENSION or extensions > _MOST_EXTENSIONS:
                    raise ValueError
                if len(data := read(at, length)) == length and kind != b"g":
                    extended |= _records(data) if kind == b"x" else {_LONG_NAMES[kind]: data}
                at += -length % BLOCK + length
                continue
            if prefix[0] and magic == b"ustar\0":
                name = prefix.partition(b"\0")[0] + b"/" + name
            if extended:
                name, link = extended.get(b"path") or name, extended.get(b"linkpath") or link
                if (length := int(extended.get(b"size") or length)) < 0:
                    raise ValueError
                kind = b"S" if b"GNU.sparse" in b" ".join(extended) else kind
        except ValueError:
            where = f"after {last[:200]}" if last else "at its start"
            raise InputError(f"is no tar archive, or is damaged, {where}") from None
        last = name.partition(b"\0")[0].decode("utf-8", "surrogateescape")
        if kind == b"S":
            raise InputError(f"has the sparse member {last[:200]}; pack it without --sparse")
        extended, extensions = {}, 0
        if kind in _TYPES:
            target = link.partition(b"\0")[0].decode("utf-8", "surrogateescape")
            yield Member(last, _TYPES[kind] | permissions, 0, at, target)
            end = at
        else:
            yield Member(last, (S_IFDIR if last[-1:] == "/" else S_IFREG) | permissions, length, at)
            end = at + length
            at = end + -length % BLOCK


@lru_cache(1 << 13)
def _low_adler(checksum: bytes) -> int:
    """That of a sound header. It is the sum of the bytes, plus 1, modulo 65521; the checksum is
    that sum with spaces in its own place."""
    return (_number(checksum) - 8 * ord(" ") + sum(checksum) + 1) % 65521


@lru_cache(64)
def _permissions(mode: bytes) -> int:
    return _number(mode) & 0o7777


def _number(field: bytes) -> int:
    """Octal digits, or from 8 GiB on binary, as GNU tar writes them."""
    if field[0] == 0x80:
        return int.from_bytes(field[1:], "big")
    if (number := int(field.strip(b"\0 ") or b"0", 8)) < 0:
        raise ValueError
    return number


def _records(data: bytes) -> dict[bytes, bytes]:
    """Those of a pax header: `LENGTH KEY=VALUE` and a new line."""
    records, at = {}, 0
    while at < len(data):
        found = _RECORD.match(data, at)
        if not found or (at := at + int(found[1])) <= found.end():
            raise ValueError
        records[found[2]] = data[found.end() : at - 1]
    return records
