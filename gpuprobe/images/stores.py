"""Where the parts of an image come from, and the tests of their digests."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from gpuprobe.fs.base import Blob, FileSystem
from gpuprobe.fs.scratch import BLOCK, Reader
from gpuprobe.images.config import Document, field, parse
from gpuprobe.model import limits
from gpuprobe.model.errors import GpuprobeError, InputError, LimitError

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")


class Part(NamedTuple):
    """A manifest, a configuration or a layer. What is not known of it is empty."""

    digest: str
    size: int | None = None
    media_type: str = ""
    path: str = ""
    """Its name in an archive, where that is not its digest."""

    @classmethod
    def of(cls, descriptor: Document) -> Part:
        size = field(descriptor, "size", int) if "size" in descriptor else None
        return cls(digest_in(field(descriptor, "digest", str)), size, _media_type(descriptor))

    def __str__(self) -> str:
        return self.path[:200] or self.digest


class Store(Protocol):
    def open(self, part: Part, *, manifest: bool = False) -> Blob | Reader:
        """A blob where it can be read in place. Raises `InputError`."""


class FileStore:
    """A folder or an archive."""

    def __init__(self, fs: FileSystem) -> None:
        self._fs = fs

    def has(self, part: Part) -> bool:
        return self._fs.is_file(_path(part))

    def open(self, part: Part, *, manifest: bool = False) -> Blob:
        if not self.has(part):
            raise InputError("is missing")
        blob = self._fs.open(_path(part))
        if part.size not in (None, blob.size):
            short = blob.size < (part.size or 0)
            fault = "is cut short" if short else "has the wrong digest"
            raise InputError(f"{fault}: it has {blob.size:,} bytes, not {part.size:,}")
        return blob


@contextmanager
def naming(what: str) -> Iterator[None]:
    """An error in the block gets that subject."""
    try:
        yield
    except GpuprobeError as error:
        raise type(error)(f"{what} {error}") from None
    except OSError as error:
        raise InputError(f"{what} cannot be read: {error.strerror}") from None


def digest_in(text: str) -> str:
    if not _DIGEST.fullmatch(text):
        raise InputError(f"has {text[:150]!r} for a digest")
    return text


def reader(source: Blob | Reader) -> Reader:
    if not isinstance(source, Blob):
        return source
    at = 0

    def read(size: int) -> bytes:
        nonlocal at
        data = source.read(at, size)
        at += len(data)
        return data

    return read


def verified(read: Reader, digest: str) -> Reader:
    """The same stream, which raises at its end unless it has that digest. "" stands for any."""
    if not digest:
        return read
    total = hashlib.new(digest.partition(":")[0])

    def read_on(size: int) -> bytes:
        total.update(data := read(size))
        if not data and (found := f"{total.name}:{total.hexdigest()}") != digest:
            raise InputError(f"has the wrong digest: its content has {found}")
        return data

    return read_on


def content(store: Store, part: Part, *, manifest: bool = False) -> bytes:
    read, data = verified(reader(store.open(part, manifest=manifest)), part.digest), bytearray()
    while block := read(BLOCK):
        data += block
        if len(data) > limits.TEXT_BYTES:
            raise LimitError(f"is larger than the limit of {limits.TEXT_BYTES >> 20} MiB")
    return bytes(data)


def document(store: Store, part: Part, *, manifest: bool = False) -> Document:
    return parse(content(store, part, manifest=manifest))


def _path(part: Part) -> str:
    return f"/{part.path}" if part.path else f"/blobs/{part.digest.replace(':', '/')}"


def _media_type(descriptor: Document) -> str:
    return field(descriptor, "mediaType", str)
