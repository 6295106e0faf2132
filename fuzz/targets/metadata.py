"""What installers write: RECORD, METADATA, pyvenv.cfg, .pth, Nix's wrappers, and wheels."""

import io
import zipfile

from fuzz import mutations
from fuzz.commands import Commands, one_in
from gpuprobe.elf.cache import ElfCache
from gpuprobe.fs.local import LOCAL
from gpuprobe.gpu import declared
from gpuprobe.gpu.nvidia import components
from gpuprobe.inventory.build import read_inventory
from gpuprobe.model.errors import GpuprobeError
from gpuprobe.packages.origins import Origins
from tests.support import cuda

_SITE = "lib/python3.12/site-packages"
_FILES = {
    f"{_SITE}/torch-2.0+cu128.dist-info/RECORD": 'torch/libone.so,sha256=a,1\n"a,b/libgone.so",,\n',
    f"{_SITE}/torch-2.0+cu128.dist-info/METADATA": (
        "Name: torch\nRequires-Dist: nvidia-cuda-runtime-cu12==12.8.90; sys_platform == 'linux'\n"
        "Requires-Dist: cuda-toolkit[cublas]>=12.8 ; extra == 'gpu'\n\nText"
    ),
    f"{_SITE}/torch-2.0+cu128.dist-info/INSTALLER": "pip\n",
    f"{_SITE}/torch/version.py": "__version__ = '2.0+cu128'\ncuda: str = '12.8'\nhip = None\n",
    f"{_SITE}/more.pth": "# folders\nimport os\n../../../extra\nROOT/extra\n",
    "pyvenv.cfg": "home = ROOT/bin\ninclude-system-site-packages = true\nversion = 3.12.1\n",
    "conda-meta/torch-2.0-0.json": f'{{"files": ["{_SITE}/torch/libone.so"]}}',
    "nix-support/propagated-build-inputs": "ROOT ROOT/extra\n",
    "nix-support/gpuprobe-min-cpu": "x86-64-v3\n",
    "bin/python3": '#!/bin/sh\nexport PYTHONPATH=\'ROOT/extra\'\nexec "ROOT/bin/python3.12" "$@"\n',
    "bin/tool": (
        "#!/bin/sh\nLD_LIBRARY_PATH='ROOT/extra'${LD_LIBRARY_PATH:+':'}$LD_LIBRARY_PATH\n"
        "export LD_PRELOAD=libone.so\nexec -a \"$0\" 'ROOT/bin/.tool-wrapped'\n"
    ),
    "bin/made": "makeCWrapper 'ROOT/bin/.tool-wrapped' --prefix 'LD_LIBRARY_PATH' ':' 'ROOT/lib'",
    "bin/script": "#!ROOT/bin/python3\nreduce(lambda k, p: addsitedir(p, k), ['ROOT/extra'], 0)\n",
}
_MARKERS = ("pyvenv.cfg", "conda-meta/torch-2.0-0.json")
_WHEEL = len(_FILES)


class Target:
    """An input's first byte picks the file that the rest replaces. ROOT stands for the prefix."""

    def __init__(self, build):
        self._build, self._commands = build, Commands(build)
        self._prefix = build.root / cuda.store("torch-2.0")
        absent = build.library("libcudart.so.12", flags=["-nostdlib"])
        library = self._prefix / _SITE / "torch/libone.so"
        self._library = build.library(library, needs=[absent], flags=["-nostdlib"])
        build.write(library.with_name("__init__.py"), "import ctypes; ctypes.CDLL('libone.so')")
        build.write(self._prefix / "extra/other.py")
        build.program(self._prefix / "bin/.tool-wrapped", needs=[library])
        for name in _FILES:
            self._restore(name)
        self.seeds = [bytes([at]) + text.encode() for at, text in enumerate(_FILES.values())]
        self.seeds += [bytes([_WHEEL]) + _wheel(method) for method in (0, 8, 12, 14)]

    def mutate(self, data, chance):
        mutate = mutations.of_fields if _picked(data) == _WHEEL else mutations.of_text
        return data[:1] + mutate(data[1:], chance)

    def run(self, data):
        if _picked(data) == _WHEEL:
            wheel = self._build.write("pkg-1.0-py3-none-any.whl", data[1:])
            return self._commands.check(wheel) is not None
        name = list(_FILES)[_picked(data)]
        file = self._write(name, data[1:])
        try:
            self._parse(str(file))
            if one_in(4, data):
                self._commands.one_for(data, self._prefix, self._library)
        except GpuprobeError:
            return False
        finally:
            self._restore(name)
        return True

    def _parse(self, path):
        origins = Origins(LOCAL, read_inventory(str(self._prefix), ElfCache(LOCAL)).sites)
        origins.gone((f"{self._prefix}/",)), origins.origin(str(self._library))
        for distribution in origins.distributions:
            declared.of_requirements(origins.declared(distribution))
        text = LOCAL.read_text(path)
        declared.of_version_file(text), components.nccl_header_version(text)

    def _write(self, name, content):
        return self._build.write(self._prefix / name, content.replace(b"ROOT", bytes(self._prefix)))

    def _restore(self, name):
        """The files that would make it a venv or a conda environment are there only in turn."""
        file = self._write(name, _FILES[name].encode())
        if name in _MARKERS:
            file.unlink()
            if file.parent != self._prefix:
                file.parent.rmdir()


def _picked(data):
    return sum(data[:1]) % (_WHEEL + 1)


def _wheel(method):
    members = {
        "pkg/__init__.py": "import os\n",
        "pkg-1.0.data/platlib/pkg/libempty.so": "",
        "pkg-1.0.dist-info/METADATA": "Name: pkg\nRequires-Dist: torch>=2\n",
    }
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(zipfile.ZipInfo(name), text, method)
    return stream.getvalue()
