"""Apptainer's and Singularity's SIF, as apptainer/sif's pkg/sif lays it out."""

from __future__ import annotations

from struct import Struct
from typing import NamedTuple

from gpuprobe.fs.base import Blob
from gpuprobe.model.errors import InputError, UnsupportedInputError

_HEADER = Struct("<45x2s41xqq24x")
"""The architecture, and the number and place of the descriptors."""
_DESCRIPTOR = Struct("<i?12xqq168xii376x")
"""Its type, whether it is in use, its data's offset and size, and a partition's two types."""
_PARTITION, _OCI_INDEX = 0x4004, 0x400A
_SQUASHFS, _ENCRYPTED = 1, (5, 6)
_PRIMARY, _OVERLAY = 2, 4
_MOST_DESCRIPTORS = 1 << 14
_ARCHITECTURES = {b"01": "386", b"02": "amd64", b"03": "arm", b"04": "arm64", b"06": "ppc64le"}


class Sif(NamedTuple):
    """What a SIF's header and descriptors say."""

    offset: int
    """Of its root file system."""
    architecture: str
    has_overlay: bool


def read_sif(file: Blob) -> Sif:
    """Raises `InputError`."""
    if len(header := file.read(0, _HEADER.size)) < _HEADER.size:
        raise InputError("its SIF header is cut short")
    architecture, count, start = _HEADER.unpack(header)
    if not 0 <= count <= _MOST_DESCRIPTORS or start < 0:
        raise InputError("its SIF header is damaged")
    if start + count * _DESCRIPTOR.size > file.size:
        raise InputError("its SIF descriptors are cut short")
    table = _DESCRIPTOR.iter_unpack(file.read(start, count * _DESCRIPTOR.size))
    used = [(kind, *rest) for kind, in_use, *rest in table if in_use]
    partitions = {each[4]: each[1:4] for each in used if each[0] == _PARTITION}
    if _PRIMARY not in partitions:
        if any(each[0] == _OCI_INDEX for each in used):
            raise UnsupportedInputError("is an OCI-SIF; give the OCI image that it was made from")
        raise InputError("is a SIF with no root partition")
    offset, size, system = partitions[_PRIMARY]
    if system in _ENCRYPTED:
        raise InputError("its root partition is encrypted; give an image that is not")
    if system != _SQUASHFS:
        raise UnsupportedInputError("its root partition is not squashfs; build it as a sandbox")
    if min(offset, size) < 0 or offset + size > file.size:
        raise InputError("its root partition is cut short")
    return Sif(offset, _ARCHITECTURES.get(architecture, ""), _OVERLAY in partitions)
