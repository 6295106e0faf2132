"""NVIDIA's fat binaries, plain and compressed."""

import struct

from fuzz import mutations
from fuzz.commands import Commands, one_in
from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.traits import Traits
from tests.support import cuda


class Target:
    mutate = staticmethod(mutations.of_fields)

    def __init__(self, build):
        self.seeds = [
            cuda.container("sm_80 compute_90", compress="none"),
            cuda.container("sm_90a compute_100f", compress="speed"),
            cuda.container("sm_100f", compress="size") + cuda.container("sm_75", kernel=False),
        ]
        self._carrier = Carrier(build, ".nv_fatbin")
        self._file, self._commands = build.write("lib/libkernels.so"), Commands(build)

    def run(self, data):
        self._file.write_bytes(self._carrier.holding(data))
        traits = Traits(read_elf(self._file))
        assert traits.kernels or traits.unread, "what cannot be read must be said"
        if one_in(32, data):
            self._commands.one_for(data, self._file.parent, self._file)
        return bool(traits.toolkit or traits.kernels)


class Carrier:
    """A library at whose end an input is put, with one of its sections pointed at that."""

    def __init__(self, build, name, source=""):
        source += cuda.section(bytes(8), name=name)
        path = build.library("libcarrier.so", source, soname=False)
        elf, self._content = read_elf(path), path.read_bytes()
        row = struct.pack("<3Q", *elf.sections[name][1:])
        self._at = self._content.index(row, elf.header.sections_at) + 8

    def holding(self, data):
        extent = struct.pack("<QQ", len(self._content), len(data))
        return self._content[: self._at] + extent + self._content[self._at + len(extent) :] + data
