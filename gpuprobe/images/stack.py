"""Reads an image's configuration, and applies its layers."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from gpuprobe.fs import tar
from gpuprobe.fs.base import Blob
from gpuprobe.fs.layers import LayerFS
from gpuprobe.fs.scratch import BLOCK, Scratch, Spooled, compression_of, decompressed
from gpuprobe.images.config import configured, field, items
from gpuprobe.images.manifests import Parts
from gpuprobe.images.stores import (
    FileStore,
    Part,
    Store,
    digest_in,
    document,
    naming,
    reader,
    verified,
)
from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.image import Image
from gpuprobe.model.phrases import some


def stacked(
    name: str, store: Store, parts: Parts, scratch: Scratch, begin: Callable[[str], None]
) -> tuple[Image, LayerFS]:
    """`begin` is told of each layer."""
    if (count := len(parts.layers)) > limits.LAYERS:
        raise LimitError(f"has {count:,} layers; the limit is {limits.LAYERS}")
    scratch.allow(sum(each.size or 0 for each in parts.layers))
    with naming(f"the configuration {parts.config}"):
        config = document(store, parts.config)
        unpacked = list(map(digest_in, items(field(config, "rootfs", dict), "diff_ids", str)))
        if len(unpacked) != count:
            raise InputError(f"lists {len(unpacked)} layers, and the manifest {count}")
        layers = list(zip(parts.layers, unpacked, strict=True))
        image = configured(name, config, [part.digest or inner for part, inner in layers])
    fs, budget, untested = LayerFS(), limits.HASHED_BYTES, []
    if sum(_plain_size(store, part) for part in parts.layers) > budget:
        budget = limits.HASHED_BYTES_OF_MANY
    for number, (part, inner) in enumerate(layers, 1):
        begin(f"layer {number} of {count}")
        with naming(f"layer {number} ({part})"):
            if part.media_type.endswith("+encrypted"):
                raise InputError("is encrypted; decrypt it with skopeo copy --decryption-key")
            source = store.open(part)
            if isinstance(source, Blob) and not compression_of(source.read(0, 8)):
                if source.size <= budget:
                    budget -= source.size
                    _test(source, part.digest or inner)
                else:
                    untested.append(str(number))
                add_in_place(fs, source)
            else:
                read = decompressed(verified(reader(source), part.digest))
                stream = Spooled(verified(read, "" if part.digest else inner), scratch)
                fs.add(tar.members(stream), stream)
                stream.finish()
    if untested:
        what = f"the digest of layer {some(untested, 8)}"
        why = "a large image's uncompressed layers are read in place, and not hashed"
        image = image._replace(gaps=(NotChecked(what, why),))
    return image, fs


def add_in_place(fs: LayerFS, archive: Blob, *, layer: bool = True) -> None:
    archive.hold()
    try:
        fs.add(tar.members(archive, whole=not layer), archive, whiteouts=layer)
    finally:
        archive.release()


def _plain_size(store: Store, part: Part) -> int:
    """What is read in place of a layer. Its faults are told when its turn comes."""
    if isinstance(store, FileStore):
        with suppress(InputError, OSError):
            blob = store.open(part)
            return 0 if compression_of(blob.read(0, 8)) else blob.size
    return 0


def _test(blob: Blob, digest: str) -> None:
    read = verified(reader(blob), digest)
    while read(BLOCK):
        pass
