"""Files that may hold native code, and whose contents are not read."""

from __future__ import annotations

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile

_ENDINGS = "7z conda deb egg jar pex pyz rpm sif sqsh squashfs tar tbz2 tgz txz tzst whl zip"
_ARCHIVE_ENDINGS = frozenset(_ENDINGS.split())
COMPRESSED_ENDINGS = frozenset({"bz2", "gz", "lz4", "xz", "zst"})
HEAD_BYTES = 260
"""The longest `#!` line that Linux reads, and a zip's magic."""


def is_archive_name(name: str) -> bool:
    """A file that is only compressed, such as a manual page, is none."""
    stem, dot, ending = name.rpartition(".")
    tarball = ending in COMPRESSED_ENDINGS and stem.endswith(".tar")
    return bool(dot) and (ending in _ARCHIVE_ENDINGS or tarball)


def is_zip_application(head: bytes) -> bool:
    """A `#!` line and then a zip, as pex, shiv and zipapp make."""
    return head.startswith(b"#!") and head.partition(b"\n")[2].startswith(b"PK\3\4")


def has_payload(program: object) -> bool:
    """PyInstaller adds its archive to the bootloader as a section."""
    try:
        return isinstance(program, ElfFile) and "pydata" in program.sections
    except BadElfError:
        return False
