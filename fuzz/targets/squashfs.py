"""A SIF's header, and the list of files that unsquashfs writes."""

import subprocess

from fuzz import mutations
from fuzz.targets.layers import read_tree
from gpuprobe.fs.base import MemoryBlob
from gpuprobe.fs.squashfs import listed, mounted
from gpuprobe.images.sif import read_sif
from gpuprobe.model.errors import GpuprobeError
from tests.support import images
from tests.support.images import Link
from tests.support.programs import require

_FILES = {"a b/c\\d": "one", "a b/e\nf": "", "g": Link("a b/c\\d", hard=True), "h": Link("../a b")}


class Target:
    """An input's first byte picks which it is."""

    def __init__(self, build):
        sif = images.sif(build.write("a").with_name("image"), [images.layer(_FILES)])
        command = [require("unsquashfs"), "-q", "-n", "-o", "8192", "-pf", "/dev/stdout", sif]
        stream = subprocess.run(command, check=True, capture_output=True).stdout
        self.seeds = [b"\0" + sif.read_bytes(), b"\1" + stream]

    def mutate(self, data, chance):
        if sum(data[:1]) % 2:
            return data[:1] + mutations.of_text(data[1:], chance)
        at = 1 + chance.choice((0, 4096))
        return data[:at] + mutations.of_fields(data[at : at + 216], chance) + data[at + 216 :]

    def run(self, data):
        blob = MemoryBlob(data[1:])
        try:
            if not sum(data[:1]) % 2:
                assert 0 <= read_sif(blob).offset <= blob.size
                return True
            if (members := listed(blob)) is None:
                return False
            fs = mounted(members, blob)
        except GpuprobeError:
            return False
        read_tree(fs)
        return True
