"""Whether a file's segments can be mapped with pages larger than 4K, which Arm kernels may use."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import PF_X
from gpuprobe.elf.image import Tag
from gpuprobe.model.host import PAGE_SIZES, has_one_page_size
from gpuprobe.model.version import PAGE_ALIGNMENT_SINCE, Version


class Misfit(NamedTuple):
    """Why a file does not suit one size of page."""

    reason: str
    refused: bool = False
    """The loader says so, before any of its code runs."""
    crashes: bool = False
    """It is mapped, and dies as its first code runs."""


def size_name(size: int) -> str:
    return f"{size >> 10}K"


def misfit(elf: ElfFile, page: int, glibc: Version | None) -> Misfit | None:
    """The refusals are those of `_dl_map_object_from_fd`. The kernel maps a program alike."""
    if page == PAGE_SIZES[0] or has_one_page_size(str(elf.architecture)):
        return None
    size = size_name(page)
    for load in elf.loads:
        if (load.address - load.offset) % page:
            place = f"address {load.address:#x} and offset {load.offset:#x}"
            return Misfit(f"a segment's {place} do not differ by a multiple of {size}", True)
    if not elf.executable and len(elf.loads) > 1:
        first, last = elf.loads[0], elf.loads[-1]
        # `_dl_map_segments` protects the gap between the two, which then has a negative length.
        if last.address // page * page < first.address + first.file_size:
            return Misfit(f"its first and last segments share a {size} page", refused=True)
    unaligned = not elf.executable and any(load.align % page for load in elf.loads)
    by_age = f"its segments are not aligned to {size}, which glibc before 2.35 refuses"
    if unaligned and glibc and glibc < PAGE_ALIGNMENT_SINCE:
        return Misfit(by_age, refused=True)
    return _shared_page(elf, page) or (Misfit(by_age) if unaligned and glibc is None else None)


def _shared_page(elf: ElfFile, page: int) -> Misfit | None:
    """Each segment is mapped in whole pages, over the end of the one before."""
    for first, second in pairwise(elf.loads):
        covered = second.address // page * page
        moved = first.address - first.offset != second.address - second.offset
        if covered < first.address + first.memory_size and (moved or first.flags & ~second.flags):
            reason = f"two of its segments share a {size_name(page)} page"
            code = [load for load in elf.loads if load.flags & PF_X]
            starts = elf.executable or Tag.INIT in elf.tags or Tag.INIT_ARRAY in elf.tags
            if code == [first] and covered <= first.address and not second.flags & PF_X:
                return Misfit(f"{reason}, so none of its code can run", crashes=starts)
            return Misfit(f"{reason}, so one hides the end of the other")
    return None


def largest_page(elf: ElfFile, glibc: Version | None) -> int:
    return max(page for page in PAGE_SIZES if not misfit(elf, page, glibc))


def page_refusal(elf: ElfFile, page: int, glibc: Version | None) -> BadElfError | None:
    found = misfit(elf, page, glibc)
    if found and found.refused:
        linked = size_name(largest_page(elf, glibc))
        return BadElfError(Defect.PAGE_SIZE, f"is linked for {linked} pages: {found.reason}")
    return None
