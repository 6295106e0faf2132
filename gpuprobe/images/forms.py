"""Tells images and root file systems, which bring their own libraries, from other builds."""

from __future__ import annotations

import re
from enum import Enum, auto
from typing import NamedTuple

from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import LOCAL
from gpuprobe.model.errors import InputError

REGISTRY = "docker://"
# As skopeo, Podman and Apptainer name a file. Its form is told by its content.
_TRANSPORTS = ("oci", "oci-archive", "docker-archive")
_COMPRESSED = (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ\0", b"BZh")


class Form(Enum):
    """How an image is stored."""

    REGISTRY = auto()
    LAYOUT = auto()
    """An OCI layout, or what `docker save` wrote, as a folder."""
    ARCHIVE = auto()
    """A tar, or a compressed file. Only reading it shows whether it is an image."""
    SIF = auto()
    SQUASHFS = auto()
    ROOT = auto()
    BUNDLE = auto()
    """A root in `rootfs`, as a runtime is given it."""


class Source(NamedTuple):
    """Where an image may be."""

    form: Form
    path: str
    tag: str = ""


def source_of(given: str) -> Source | None:
    """`PATH:TAG` names one image of several, unless a file has that whole name."""
    if given.startswith(REGISTRY):
        refuse_password(given)
        return Source(Form.REGISTRY, given.removeprefix(REGISTRY))
    if LOCAL.lexists(given):
        return (form := _form_of(given)) and Source(form, given)
    if (parts := given.partition(":"))[0] in _TRANSPORTS and not LOCAL.lexists(parts[0]):
        given = parts[2].removeprefix("//")
        if LOCAL.lexists(given):
            return (form := _form_of(given)) and Source(form, given)
    for at in (at for at, letter in enumerate(given[:4096]) if letter == ":"):
        if at and (form := _form_of(given[:at])) in (Form.LAYOUT, Form.ARCHIVE):
            return form and Source(form, given[:at], given[at + 1 :])
    return None


def hint_for(absent: str) -> str:
    """For a missing path that may be an image's name. A slip must not start a download."""
    if absent.startswith(("docker-daemon:", "containers-storage:")):
        return "; save the image with `docker save` or `podman save`, and give the archive"
    named = re.fullmatch(r"[a-z\d][a-z\d_./:-]*[:@][\w.:-]+", absent[:1000], re.ASCII)
    if named and not re.search(r"\.(?:tar|t?gz|zst)\b", absent):
        return f"; for an image, give {REGISTRY}{absent}, or what `docker save` writes"
    return ""


def refuse_password(given: str) -> None:
    """A path is repeated in every report and message."""
    if given.startswith(REGISTRY) and re.search(r"@(?!sha\d+:\w*$)", given):
        raise InputError(f"{REGISTRY} takes only a digest after @; for a password, `docker login`")


def is_layout(fs: FileSystem, folder: str = "") -> bool:
    manifest = fs.read_bytes(f"{folder}/manifest.json", 1 << 16) or b""
    if fs.is_file(f"{folder}/oci-layout") or (b'"Layers"' in manifest and b'"Config"' in manifest):
        return True
    return fs.is_dir(f"{folder}/blobs/sha256")


def is_root(fs: FileSystem, folder: str = "") -> bool:
    if any(fs.lexists(f"{folder}/{each}/os-release") for each in ("etc", "usr/lib")):
        return True
    # A package of glibc has a loader too, but no /usr beside an /etc.
    if not all(fs.is_dir(f"{folder}/{each}") for each in ("etc", "usr")):
        return False
    names = (name for lib in ("lib", "lib64") for name in fs.names(f"{folder}/{lib}"))
    return any(name.startswith(("ld-linux", "ld-musl")) for name in names)


def _form_of(path: str) -> Form | None:
    if LOCAL.is_dir(path):
        if is_layout(LOCAL, path):
            return Form.LAYOUT
        if is_root(LOCAL, path):
            return None if LOCAL.real(path) == "/" else Form.ROOT
        return Form.BUNDLE if is_root(LOCAL, f"{path}/rootfs") else None
    head = LOCAL.read_bytes(path, 262) or b""
    if head.startswith(b"hsqs"):
        return Form.SQUASHFS
    if head[32:41] == b"SIF_MAGIC":
        return Form.SIF
    return Form.ARCHIVE if head[257:] == b"ustar" or head.startswith(_COMPRESSED) else None
