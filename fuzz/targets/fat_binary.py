"""NVIDIA's fat binaries and AMD's bundles, plain and compressed."""

import struct
import zlib

import zstandard

from fuzz import mutations
from fuzz.commands import Commands, one_in
from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.traits import Traits
from tests.support import cuda

_TARGET = b"hipv4-amdgcn-amd-amdhsa--gfx942"
_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<4Q", 1, 4096, 0, len(_TARGET)) + _TARGET


class Target:
    """An input is put at the end of a library, and one of its sections is pointed at it."""

    mutate = staticmethod(mutations.of_fields)

    def __init__(self, build):
        self.seeds = [
            cuda.container("sm_80 compute_90", compress="none"),
            cuda.container("sm_90a compute_100f", compress="speed"),
            cuda.container("sm_100f", compress="size") + cuda.container("sm_75", kernel=False),
            _BUNDLE,
            b"CCOB\2\0\1\0" + bytes(16) + zstandard.compress(_BUNDLE),
            b"CCOB\3\0\0\0" + bytes(24) + zlib.compress(_BUNDLE),
        ]
        self._carriers = [_carrier(build, name) for name in (".nv_fatbin", ".hip_fatbin")]
        self._file, self._commands = build.write("lib/libkernels.so"), Commands(build)

    def run(self, data):
        amd = data.startswith((b"_", b"C"))
        content, at = self._carriers[amd]
        extent = struct.pack("<QQ", len(content), len(data))
        self._file.write_bytes(content[:at] + extent + content[at + len(extent) :] + data)
        traits = Traits(read_elf(self._file))
        if amd:
            return bool(traits.amd_targets)
        assert traits.kernels or traits.unread, "what cannot be read must be said"
        if one_in(32, data):
            self._commands.one_for(data, self._file.parent, self._file)
        return bool(traits.toolkit or traits.kernels)


def _carrier(build, name):
    """A library, and where the header of its section has the offset and the size."""
    path = build.library("libcarrier.so", cuda.section(bytes(8), name=name), soname=False)
    elf, content = read_elf(path), path.read_bytes()
    row = struct.pack("<3Q", *elf.sections[name][1:])
    return content, content.index(row, elf.header.sections_at) + 8
