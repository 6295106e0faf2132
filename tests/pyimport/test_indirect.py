"""Imports that go through a package's `__getattr__`, or through a fallback."""

import shutil
import sys

import pytest

import gpuprobe
from tests.support.findings import errors, warnings
from tests.support.oracles import import_error

LAZY = "import importlib\ndef __getattr__(name):\n    return importlib.import_module('lazy.part')\n"
FALLBACK = "try:\n    import lazy.part\nexcept ImportError:\n    from . import other\n"
GUARDED = "try:\n    from . import choice\nexcept ImportError:\n    raise SystemError\n"
VARIANTS = """
import os
loaded = False
if os.cpu_count():
    try:
        from .avx2 import *
        loaded = True
    except ImportError:
        loaded = False
if not loaded:
    import lazy.part
"""
PACKAGES = {
    "a variant that is not shipped": {"__init__": VARIANTS},
    "a variant that is shipped": {"__init__": VARIANTS, "avx2": ""},
    "used at once": {"__init__": "import lazy\nlazy.part"},
    "used in a function": {"__init__": "import lazy\ndef later():\n    lazy.part"},
    "a fallback that works": {"__init__": GUARDED, "choice": FALLBACK, "other": ""},
    "a fallback that lacks a package": {
        "__init__": GUARDED,
        "choice": FALLBACK,
        "other": "import not_installed",
    },
}


@pytest.mark.parametrize("package", PACKAGES)
def test_an_error_is_a_failed_import(build, package):
    build.extension("site/lazy/part/_C", needs=[build.library("elsewhere/libgone.so")])
    build.write("site/lazy/part/__init__.py", "from . import _C")
    build.write("site/lazy/__init__.py", LAZY)
    for module, code in PACKAGES[package].items():
        build.write(f"site/pkg/{module}.py", code)

    report = gpuprobe.check(build.root / "site", imports=["pkg"])

    assert bool(errors(report)) == bool(import_error(build.root / "site", "pkg"))


def test_getattr_preloads_for_an_extension(build):
    build.extension("site/pkg/libs/_C", needs=[build.library("site/vendor/libdep.so.1")])
    build.write("site/pkg/__init__.py", "from .libs import _C")
    build.write(
        "site/pkg/libs/__init__.py",
        "import ctypes, os\n"
        "def __getattr__(name):\n"
        "    ctypes.CDLL(os.path.dirname(__file__) + '/../../vendor/libdep.so.1')\n"
        "    raise AttributeError(name)\n",
    )

    report = gpuprobe.check(build.root / "site")

    assert import_error(build.root / "site", "pkg") == ""
    assert errors(report) == warnings(report) == []


def test_pathfinder_takes_what_a_library_needs_from_the_wheels_too(build):
    old = build.library("old/libnvJitLink.so.12")
    new = build.library("site/nvidia/jit/lib/libnvJitLink.so.12", "int add(void) { return 1; }")
    code = "int add(void); int use(void) { return add(); }"
    build.library("site/nvidia/sparse/lib/libcusparse.so.12", code, needs=[new])
    call = "from cuda import pathfinder\npathfinder.load_nvidia_dynamic_lib('cusparse')"
    build.write("site/pkg/__init__.py", call)

    report = gpuprobe.check(build.root / "site", imports=["pkg"], library_path=str(old.parent))

    assert errors(report) == warnings(report) == []


@pytest.mark.parametrize(("caught", "fails"), [("KeyError", True), ("ImportError", False)])
def test_a_module_of_the_standard_library_that_cannot_load(build, caught, fails):
    stdlib = f"prefix/lib/python{sys.version_info[0]}.{sys.version_info[1]}"
    build.write(f"{stdlib}/os.py")
    build.extension(f"{stdlib}/lib-dynload/_ssl", needs=[build.library("elsewhere/libgone.so")])
    python = build.write(f"prefix/bin/{stdlib.rpartition('/')[2]}")
    shutil.copy(sys.executable, python)
    build.write("site/pkg.py", f"try: import ssl\nexcept {caught}: pass")

    report = gpuprobe.check(build.root / "site", imports="pkg", python=python)

    assert (errors if fails else warnings)(report) == [("missing-library", "libgone.so")]
