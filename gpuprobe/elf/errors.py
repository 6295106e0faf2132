"""Why a file is not a usable ELF file."""

from enum import StrEnum


class Defect(StrEnum):
    """What is wrong with a file."""

    EMPTY = "empty"
    LFS_POINTER = "git-lfs-pointer"
    LINKER_SCRIPT = "linker-script"
    FOREIGN = "mach-o-or-pe"
    NOT_ELF = "not-elf"
    TRUNCATED = "truncated"
    MISALIGNED = "misaligned"
    PAGE_SIZE = "page-size"
    DAMAGED = "damaged"
    NOT_LOADABLE = "not-loadable"
    REMOVED_NEED = "removed-needed-entry"
    PACKED_RELOCATIONS = "packed-relocations"
    STUB_LOADER = "stub-loader"
    NO_MODULE = "no-module-init"
    SPECIAL = "not-a-file"
    UNREADABLE = "unreadable"


class BadElfError(Exception):
    """Raised by any read of an ELF file, since its tables are read on demand."""

    def __init__(self, defect: Defect, reason: str, path: str = "") -> None:
        super().__init__(reason)
        self.defect = defect
        self.path = path
        """Given where the file could not be read."""
        self.reason = reason
        """Completes "the file ...": "is empty"."""


def truncated(size: str) -> BadElfError:
    return BadElfError(Defect.TRUNCATED, f"is truncated: it has {size} bytes")


def damaged(what: str) -> BadElfError:
    return BadElfError(Defect.DAMAGED, f"is damaged: {what}")
