"""An extension module must export the function that is named after it."""

import gpuprobe
from tests.support.builder import SUFFIX
from tests.support.findings import errors
from tests.support.oracles import import_error


def test_a_renamed_module(build):
    build.extension("site/pkg/_old").rename(build.root / f"site/pkg/_new{SUFFIX}")
    build.write("site/pkg/__init__.py", "from . import _new")

    assert "PyInit__new" in import_error(build.root / "site", "pkg")
    assert errors(gpuprobe.check(build.root / "site")) == [("bad-elf", f"_new{SUFFIX}")]


def test_a_module_that_exports_no_init(build):
    build.library(f"site/pkg/_C{SUFFIX}")
    build.write("site/pkg/__init__.py", "from ._C import *")

    assert "PyInit__C" in import_error(build.root / "site", "pkg")
    assert errors(gpuprobe.check(build.root / "site")) == [("bad-elf", f"_C{SUFFIX}")]


def test_a_tagged_library_that_ctypes_opens(build):
    build.library(f"site/pkg/_C{SUFFIX}")
    build.write("site/pkg/__init__.py", f"import ctypes\nctypes.CDLL(__path__[0] + '/_C{SUFFIX}')")

    assert not import_error(build.root / "site", "pkg")
    assert gpuprobe.check(build.root / "site").findings == ()


def test_an_import_hook_is_listed_as_not_checked(build):
    build.write("site-packages/__editable___pkg_1_0_finder.py")
    (gap,) = gpuprobe.check(build.root / "site-packages").not_checked

    assert "editable install" in gap.what
