"""Tells images and unpacked root file systems, which bring their own libraries, from builds."""

from __future__ import annotations

import shlex

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.errors import UnsupportedInputError


def refuse_image(path: str, location: str, fs: FileSystem) -> None:
    """`path` is as the user gave it, and `location` its place in `fs`."""
    if path.startswith("docker://") or _is_image(fs, location):
        raise UnsupportedInputError(
            f"{path}: an image; unpack it into a folder, and run gpuprobe check / --sysroot FOLDER"
        )
    for inner in ("", "/rootfs"):  # The second is a runtime's bundle.
        if fs.real(location + inner) != "/" and _is_root(fs, location + inner):
            root = shlex.quote(path.rstrip("/") + inner)
            raise UnsupportedInputError(
                f"{path}: a root file system, which has its own libraries; "
                f"run gpuprobe check / --sysroot {root}"
            )


def _is_image(fs: FileSystem, path: str) -> bool:
    """Squashfs, SIF, an OCI layout, or what `docker save` wrote, unpacked."""
    if not fs.is_dir(path):
        head = fs.read_bytes(path, 41) or b""
        return head.startswith(b"hsqs") or head[32:] == b"SIF_MAGIC"
    manifest = fs.read_bytes(f"{path}/manifest.json", 1 << 16) or b""
    return fs.is_file(f"{path}/oci-layout") or (b'"Layers"' in manifest and b'"Config"' in manifest)


def _is_root(fs: FileSystem, folder: str) -> bool:
    if any(fs.lexists(f"{folder}/{each}/os-release") for each in ("etc", "usr/lib")):
        return True
    # A package of glibc has a loader too, but no /usr beside an /etc.
    if not all(fs.is_dir(f"{folder}/{each}") for each in ("etc", "usr")):
        return False
    names = (name for lib in ("lib", "lib64") for name in fs.names(f"{folder}/{lib}"))
    return any(name.startswith(("ld-linux", "ld-musl")) for name in names)
