"""Tells the toolkit's stubs from the driver's real libraries, and which driver a real one is."""

import os
import re
from contextlib import suppress

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.notes import Note, split_notes
from gpuprobe.gpu.nvidia.constants import export, read_only_data, returned_constant, search
from gpuprobe.gpu.records import Compatibility
from gpuprobe.model.version import Version

_CUDA_ERROR_STUB_LIBRARY = 34
_WAYS_TO_THE_KERNEL = frozenset({b"ioctl", b"dlopen", b"syscall"})
_COMPATIBILITY_SECTION = ".note.cuda.fwd_compatibility"
_FULL_API = 200
"""Fewer symbols than any release of libcuda exports."""


def is_stub(elf: ElfFile) -> bool:
    """Whether it is a libcuda or libnvidia-ml that is only for linking against.

    Neither size nor wording tells for libcuda: WSL's is small, and "CUDA driver is a stub
    library" is in the real one.
    """
    with suppress(BadElfError):
        imports = {symbol.name for symbol in elf.symbols.imports.values()}
        if start := export(elf, b"cuInit"):
            return (
                not (elf.needed or imports)
                or returned_constant(elf, start) == _CUDA_ERROR_STUB_LIBRARY
                or (elf.symbols.count > _FULL_API and not imports & _WAYS_TO_THE_KERNEL)
            )
        if elf.symbols.find([b"nvmlInit_v2", b"nvmlInitWithFlags"]):
            return not imports & _WAYS_TO_THE_KERNEL and any(
                search(elf, rb"is a stub library", read_only_data(elf))
            )
    return False


def driver_version(elf: ElfFile) -> Version | None:
    """The driver release that a real libcuda or libnvidia-ml belongs to."""
    name = os.path.basename(elf.real_path)
    # WSL and Jetson name the file libcuda.so.1.1.
    if match := re.search(r"\.so\.([0-9]{3,4}(?:\.[0-9]{1,4}){1,2})$", name):
        return Version(match[1])
    pattern = rb"Version ([0-9]{3,4}(?:\.[0-9]{1,4}){1,2})\. Copyright"
    with suppress(BadElfError):
        if found := next(search(elf, pattern, read_only_data(elf)), None):
            return Version(found[1].decode())
    return None


def forward_compatibility(elf: ElfFile) -> Compatibility | None:
    """None where the file has no such note, or one in a form that is not known."""
    import json

    try:
        note = next((each for each in _notes(elf) if each[:2] == (b"NVIDIA Corporation", 0)), None)
        content = json.loads(note.content.rstrip(b"\0")) if note else None
    except (BadElfError, ValueError, RecursionError):
        return None
    if not isinstance(content, dict):
        return None
    cuda, branches = Version.parse(str(content.get("CUDA version"))), content.get("driver", [])
    if not (isinstance(branches, list) and all(type(each) is int for each in branches)):
        return None
    return Compatibility(cuda, tuple(branches)) if cuda or branches else None


def _notes(elf: ElfFile) -> list[Note]:
    section = elf.sections.get(_COMPATIBILITY_SECTION)
    if section is None:
        return list(elf.notes)
    data = elf.source.read(section.offset, min(section.size, 1 << 16), "a note")
    return list(split_notes(data, elf.architecture.order))
