"""The AMD GPUs that a HIP library was built for.

https://clang.llvm.org/docs/ClangOffloadBundler.html gives the layout, plain and compressed.
"""

import re
import struct

from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.sections import SHT_NOBITS
from gpuprobe.gpu.compression import unzlib, unzstd

SECTION = ".hip_fatbin"

_PLAIN, _COMPRESSED = b"__CLANG_OFFLOAD_BUNDLE__", b"CCOB"
_COMPRESSED_HEADER = {1: 20, 2: 24, 3: 32}
_ROW = struct.Struct("<3Q")
_DIRECTORY = 16 << 10
_ZSTD_BLOCK = 128 << 10


def amd_targets(elf: ElfFile) -> tuple[str, ...]:
    """Those of the first bundle, such as "gfx90a:xnack-". Empty where the file does not say:
    newer wheels keep their kernels in separate files."""
    section = elf.sections.get(SECTION)
    if section is None or section.kind == SHT_NOBITS:
        return ()
    data = elf.source.read_up_to(section.offset, min(section.size, _DIRECTORY + _ZSTD_BLOCK))
    if data.startswith(_COMPRESSED) and len(data) >= 8:
        version, method = struct.unpack_from("<HH", data, 4)
        packed = data[_COMPRESSED_HEADER.get(version, len(data)) :]
        data = (unzstd if method else unzlib)(packed, _DIRECTORY)
    if not data.startswith(_PLAIN):
        return ()
    at = len(_PLAIN) + 8
    targets = []
    for _ in range(int.from_bytes(data[len(_PLAIN) : at], "little")):
        if at + _ROW.size > len(data):
            break
        start = at + _ROW.size
        at = start + _ROW.unpack_from(data, at)[2]
        if match := re.search(rb"-(gfx[0-9a-z:+-]{1,60})$", data[start:at]):
            targets.append(match[1].decode())
    return tuple(sorted(set(targets)))
