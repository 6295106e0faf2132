"""Folders of packages in which one cause breaks several things. `import top` fails in each."""

import base64
import hashlib

from tests.support.loading import DEFINES, USES

OPENS_A_VARIANT = """
import ctypes, os

def _open():
    for major in (7, 6, 5):
        try:
            return ctypes.CDLL(os.path.join(os.path.dirname(__file__), f"libcore{major}.so"))
        except OSError:
            pass
    raise RuntimeError("no variant loads")

core = _open()
"""
_LIBRARY = "namespace torch { struct Library { int def(%s) &; }; }"
_AARCH64 = (183).to_bytes(2, "little")


def install(build, name, version, requires=()):
    """The `.dist-info` of the folder `name`, with the hash and size of each file."""
    rows = []
    for file in sorted(each for each in (build.root / name).rglob("*") if each.is_file()):
        data = file.read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        rows.append(f"{file.relative_to(build.root)},sha256={digest},{len(data)}\n")
    (build.distribution(name, version, requires=requires) / "RECORD").write_text("".join(rows))


def _module(build, path, source="", **options):
    return build.extension(path, source, suffix=".so", **options)


def torch(build):
    c10 = build.library("torch/lib/libc10.so", "namespace c10 { void pick(char) {} }", cxx=True)
    source = _LIBRARY % "long" + "int torch::Library::def(long) & { return 0; }"
    source += "namespace at { void zeros(long) {} }"
    cpu = build.library("torch/lib/libtorch_cpu.so", source, cxx=True)
    _module(build, "torch/_C", needs=[c10, cpu], runpath="$ORIGIN/lib")
    build.write("torch/__init__.py", "from . import _C")
    install(build, "torch", "2.3.0")
    return [c10, cpu]


def another_torch(build, extra=""):
    """Three functions of two libraries have other parameters."""
    needs = torch(build)
    source = (
        _LIBRARY % "int" + "namespace c10 { void pick(int); } namespace at { void zeros(int); }"
    )
    source += "void use(torch::Library &l) { c10::pick(0); at::zeros(0); l.def(0); }"
    _module(build, "top/_ops", source + extra, needs=needs, cxx=True)
    build.write("top/__init__.py", "import torch\nfrom . import _ops")
    install(build, "top", "2.1.2", ["torch==2.1.2"])


def no_variant(build, libraries=("avcodec", "avutil")):
    """One library for each of three releases of FFmpeg, none of which is there."""
    for major in (5, 6, 7):
        needs = [build.library(f"../gone/lib{each}.so.90{major}") for each in libraries]
        build.library(f"top/libcore{major}.so", needs=needs)
    build.write("top/__init__.py", OPENS_A_VARIANT)
    install(build, "top", "1.0")


def another_architecture(build):
    for name in ("top", "base"):
        module = _module(build, f"{name}/_C")
        data = module.read_bytes()
        module.write_bytes(data[:18] + _AARCH64 + data[20:])
        build.write(f"{name}/__init__.py", "from . import _C")
        install(build, name, "1.0")


def intact(build):
    """A package that loads. Two of its files need libbase.so, each for a symbol of its own."""
    base = build.library("top/libbase.so", DEFINES + "int base_size = 1;")
    middle = build.library("top/libmiddle.so", USES, needs=[base], runpath="$ORIGIN")
    source = "extern int base_size; int *size(void) { return &base_size; }"
    _module(build, "top/_C", source, needs=[middle, base], runpath="$ORIGIN")
    build.write("top/__init__.py", "from . import _C")
    install(build, "top", "1.0")


def replaced_file(build):
    intact(build)
    build.library("top/libbase.so", "int base_count = 1;")


BROKEN = (another_torch, no_variant, another_architecture, replaced_file)
