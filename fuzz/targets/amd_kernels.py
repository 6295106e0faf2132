"""AMD's offload bundles, plain and compressed, kpack archives, and the kernel's topology."""

import json

from fuzz import mutations
from fuzz.commands import Commands, one_in
from fuzz.targets.fat_binary import Carrier
from gpuprobe.elf.file import read_elf
from gpuprobe.fs.local import LOCAL
from gpuprobe.gpu.amd.bundles import UnreadableError
from gpuprobe.gpu.amd.kpack import REFERENCE, Archives
from gpuprobe.gpu.traits import Traits
from gpuprobe.host.kfd import read_topology
from gpuprobe.host.system import KFD_NODES
from tests.support import cuda, machines, rocm

_PATHS = ["k_@GFXARCH@.kpack"]
_ARCHIVE = rocm.archive("gfx942", "k#0", "k#1")


class Target:
    """The first byte of an input tells what it is taken for."""

    mutate = staticmethod(mutations.of_fields)

    def __init__(self, build):
        rocm.topology(build, 90402)
        self._system = machines.system(build)
        self._properties = build.root / f"{KFD_NODES[1:]}/1/properties"
        self.seeds = [
            rocm.bundle("gfx942 gfx90a:xnack- gfx11-generic amdgcnspirv"),
            rocm.bundle("gfx942", 1),
            rocm.bundle("gfx942", 3, 0),
            rocm.bundle("gfx90a", 2) + rocm.bundle("gfx942"),
            _ARCHIVE,
            rocm.packed_reference("k", _PATHS),
            self._properties.read_bytes(),
        ]
        self._bundles = Carrier(build, ".hip_fatbin")
        wrappers = cuda.section(bytes(48), name=".hipFatBinSegment") + rocm.section("gfx942")
        self._reference = Carrier(build, REFERENCE, wrappers)
        self._file, self._archive = map(build.write, ("lib/libk.so", "lib/k_gfx942.kpack"))
        self._commands = Commands(build)
        self._host = build.write("amd.json", json.dumps({"gpus": ["MI300X", "gfx90a", "gfx1031"]}))

    def run(self, data):
        if data.startswith(b"c"):
            self._properties.write_bytes(data)
            return any(gpu.target for gpu in read_topology(self._system).gpus)
        read = self._in_bundles(data) if data.startswith((b"_", b"C")) else self._in_kpack(data)
        if one_in(16, data):
            self._commands.check(self._file, hosts=[self._host])
            self._commands.one_for(data, self._file.parent, self._file)
        return read

    def _in_bundles(self, data):
        self._file.write_bytes(self._bundles.holding(data))
        traits = Traits(read_elf(self._file))
        assert traits.bundles is not None or traits.unread, "what cannot be read must be said"
        return bool(traits.bundles)

    def _in_kpack(self, data):
        is_archive = data.startswith(b"K")
        reference = rocm.packed_reference("k", _PATHS) if is_archive else data
        self._file.write_bytes(self._reference.holding(reference))
        self._archive.write_bytes(data if is_archive else _ARCHIVE)
        try:
            packed = Archives(LOCAL, {}).of_library(read_elf(self._file), str(self._file))
        except UnreadableError:
            return False
        return bool(packed.bundles[0].targets)
