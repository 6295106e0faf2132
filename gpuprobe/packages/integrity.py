"""Whether a library is still the file that its distribution's RECORD lists."""

from __future__ import annotations

import base64
import hashlib
from collections.abc import Collection
from contextlib import suppress

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.build import Distribution
from gpuprobe.packages.metadata import Recorded, recorded_libraries

_BLOCK = 4 << 20


def changed_libraries(
    distribution: Distribution, fs: FileSystem, suspects: Collection[str]
) -> list[str]:
    """Those of another size, or else the `suspects` of another hash. None where most have another
    size: the whole distribution was stripped or patched, which singles out no file."""
    rows = [each for each in recorded_libraries(distribution, fs) if fs.is_file(each.path)]
    sized = (each for each in rows if each.size.isdecimal())
    if resized := [each.path for each in sized if str(fs.stat(each.path).size) != each.size]:
        return resized if 2 * len(resized) <= len(rows) else []
    return [each.path for each in rows if each.path in suspects and _has_other_hash(each, fs)]


def _has_other_hash(row: Recorded, fs: FileSystem) -> bool:
    algorithm, _, recorded = row.digest.partition("=")
    if algorithm in ("sha256", "sha384", "sha512"):
        with suppress(OSError):
            blob, digest = fs.open(row.path), hashlib.new(algorithm)
            for at in range(0, blob.size, _BLOCK):
                digest.update(blob.read(at, _BLOCK))
            encoded = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
            # Some build back ends write the hash in hexadecimal.
            return recorded.rstrip("=") not in (encoded, digest.hexdigest())
    return False
