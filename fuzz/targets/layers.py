"""Tar archives, as layers over a sound one."""

import tarfile
from stat import S_ISREG

from fuzz import mutations
from gpuprobe.fs import tar
from gpuprobe.fs.base import MemoryBlob
from gpuprobe.fs.layers import LayerFS
from gpuprobe.model.errors import GpuprobeError
from tests.support.images import FOLDER, Link, layer

_LOWER = layer({"usr/lib/a.so": "a", "usr/b/c": "c", "lib": Link("usr/lib"), "loop": Link("loop")})
_UPPER = {
    "./usr": FOLDER,
    "lib/d.so": "d",
    "usr/b/.wh..wh..opq": "",
    "lib/e": Link("usr/lib/a.so", hard=True),
    "usr/lib/.wh.a.so": "",
    "up": Link("../../usr"),
    f"up/{'long/' * 25}é": "f",
}


class Target:
    def __init__(self, build):
        formats = (tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT)
        self.seeds = [layer(_UPPER, each).rstrip(b"\0") + bytes(1535) for each in formats]

    def mutate(self, data, chance):
        """Mostly a header's field, with the checksum put right."""
        headers = [at for at in range(0, len(data) - 511, 512) if tar.is_tar(data[at : at + 512])]
        if not headers or chance.random() < 0.3:
            return mutations.of_fields(data, chance)
        at = chance.choice(headers)
        header = bytearray(data[at : at + 512])
        start, size = chance.choice(
            ((0, 100), (0, 100), (157, 100), (345, 155), (124, 12), (156, 1))
        )
        if size == 1:
            new = bytes([chance.choice(b"0123456xgLKS")])
        elif size == 12:
            new = chance.choice((b"\x80" + chance.randbytes(11), b"%o" % chance.getrandbits(11)))
        else:
            other = chance.choice(headers) + chance.choice((0, 157))
            new = mutations.of_text(data[other : other + 100].rstrip(b"\0"), chance)
        header[start : start + size] = new[:size].ljust(size, b"\0")
        header[148:156] = b" " * 8
        header[148:155] = b"%06o\0" % sum(header)
        return data[:at] + bytes(header) + data[at + 512 :]

    def run(self, data):
        fs = LayerFS()
        try:
            for blob in map(MemoryBlob, (_LOWER, data)):
                fs.add(tar.members(blob), blob)
        except GpuprobeError:
            return False
        read_tree(fs)
        return True


def read_tree(fs, folder=""):
    """Every name must be a plain one, and every file whole."""
    for name, is_folder in fs.listing(folder):
        assert name not in ("", ".", "..") and "/" not in name
        fs.layer_of(path := f"{folder}/{name}")
        if is_folder:
            read_tree(fs, path)
        elif S_ISREG((status := fs.lstat(path)).mode):
            assert len(fs.read_bytes(path)) == status.size
