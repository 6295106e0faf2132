"""The builds that the files in first_release/ were saved from. Each returns the path to check."""

from tests.support import cuda
from tests.support.fleet import AVX2, NEEDS_2_25


def gpu(build):
    """A CUDA package whose RUNPATH leads to neither NixOS's driver nor one off the path."""
    cudart = cuda.runtime(build, "12.4", "site/cuda")
    driver = build.library("link/libcuda.so.1")
    cuda.package(build, "sm_80 sm_90", cudart=cudart, needs=[driver], runpath="$ORIGIN/../cuda")
    return build.root / "site"


def cpu(build):
    """Needs AVX2, glibc 2.25 and an executable stack."""
    return build.library("libfast.so", AVX2 + NEEDS_2_25, flags=["-Wl,-z,execstack"])


def broken(build):
    """One package lacks a library, one a symbol, and one the two libraries of an optional part."""
    lost, one, two = (build.library(f"link/lib{name}.so.1") for name in ("lost", "one", "two"))
    for name in ("unlinked", "undefined"):
        build.write(f"site/{name}/__init__.py", "from . import _C\n")
    build.extension("site/unlinked/_C", needs=[lost], suffix=".abi3.so")
    source = "extern int gone; int use(void) { return gone; }"
    build.extension("site/undefined/_C", source, suffix=".abi3.so")
    build.write(
        "site/extra/__init__.py", "try:\n    from . import _C\nexcept ImportError:\n    pass\n"
    )
    build.extension("site/extra/_C", needs=[one, two], suffix=".abi3.so")
    return build.root / "site"


def tagged(build):
    """A module that only Python 3.8 imports."""
    build.write("site/pkg/__init__.py", "from . import _C\n")
    build.extension("site/pkg/_C", suffix=".cpython-38-x86_64-linux-gnu.so")
    return build.root / "site"
