"""Valid ELF files that the loader does not accept as libraries."""

from __future__ import annotations

from gpuprobe.elf.errors import BadElfError, Defect, damaged
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import ET_DYN
from gpuprobe.elf.image import Tag
from gpuprobe.model.version import PAGE_ALIGNMENT_SINCE, RELR_NODE, RELR_SINCE, Version

_PAGE = 4096
_SYSTEM_V, _GNU = 0, 3
_GNU_ABI_VERSIONS = 4
"""`LIBC_ABI_MAX`. MIPS numbers its own."""
_EM_MIPS = 8
_EM_ARM, _ARM_EABI = 40, 64


def refusal(elf: ElfFile, glibc: Version | None) -> BadElfError | None:
    """The checks of `open_verify` and `_dl_map_object_from_fd` in glibc's elf/dl-load.c."""
    abis = (_SYSTEM_V, _GNU, *([_ARM_EABI] if elf.architecture.machine == _EM_ARM else []))
    if elf.header.os_abi not in abis:
        return BadElfError(Defect.NOT_LOADABLE, "is for another operating system")
    versions = _GNU_ABI_VERSIONS if elf.header.os_abi == _GNU else 1
    if elf.header.abi_version >= versions and elf.architecture.machine != _EM_MIPS:
        return damaged(f"its header names the unknown ABI version {elf.header.abi_version}")
    if not elf.header.padded:
        return damaged("the padding in its header is not zero")
    if elf.executable:
        return BadElfError(Defect.NOT_LOADABLE, "is a program, not a library")
    if elf.header.kind != ET_DYN:
        return BadElfError(Defect.NOT_LOADABLE, "is an object file, not a shared library")
    if not elf.loads:
        return damaged("it has no loadable segments")
    if not elf.dynamic:
        return BadElfError(Defect.NOT_LOADABLE, "has no dynamic section, like a debug file")
    for load in elf.loads:
        unit = load.align if glibc and glibc < PAGE_ALIGNMENT_SINCE else _PAGE
        if unit and (load.address - load.offset) % unit:
            return BadElfError(
                Defect.MISALIGNED,
                f"has a misaligned segment: address {load.address:#x} and offset "
                f"{load.offset:#x} do not differ by a multiple of {unit:#x}",
            )
    return None


def relr_refusal(elf: ElfFile, glibc: Version | None) -> BadElfError | None:
    """DT_RELR with no need of the node that announces it, in a library or a program."""
    if Tag.RELR not in elf.tags or glibc is None:
        return None
    needs = elf.symbols.needs.values()
    if any(need.node == RELR_NODE for need in needs):
        return None
    if glibc < RELR_SINCE:
        reason = f"has packed relocations (DT_RELR), which glibc before {RELR_SINCE} never applies"
    elif needs and any(name.startswith("libc.so.") for name in elf.needed):
        # The end of `_dl_check_map_versions`.
        reason = f"has packed relocations (DT_RELR) without the {RELR_NODE} need that glibc demands"
    else:
        return None
    return BadElfError(Defect.PACKED_RELOCATIONS, reason)
