"""A file that a package's record lists, and that is no longer there."""

import textwrap

import pytest

import gpuprobe
from tests.support.findings import errors, warnings
from tests.support.oracles import import_error

PRELUDE = "import ctypes, os, pathlib\nHERE = pathlib.Path(__file__).parent\n"
LOADERS = {
    "sought among candidates": """
        found = [str(p) for p in (HERE / "libcore.so", HERE / "lib/libcore.so") if p.is_file()]
        if not found:
            raise Exception("cannot find the library")
        ctypes.CDLL(found[0])
    """,
    "opened by a path that is not known": """
        import functools
        ctypes.CDLL(functools.partial(os.path.join, HERE, "lib")("libcore.so"))
    """,
    "sought by a pattern": """
        found = list((HERE / "lib").glob("libcore*.so"))
        if not found:
            raise ImportError("cannot find the library")
        ctypes.CDLL(found[0])
    """,
    "done without": """
        if (HERE / "lib/libcore.so").exists():
            ctypes.CDLL(str(HERE / "lib/libcore.so"))
    """,
}
SCOPES = pytest.mark.parametrize("imports", [(), ("pkg",)])


@SCOPES
@pytest.mark.parametrize("loader", LOADERS)
def test_a_library(build, loader, imports):
    build.extension("site/pkg/_C")
    build.write(
        "site/pkg/__init__.py", f"from . import _C\n{PRELUDE}{textwrap.dedent(LOADERS[loader])}"
    )
    build.distribution("pkg", "1", ["pkg/lib/libcore.so"], site="site")

    report = gpuprobe.check(build.root / "site", imports=imports)

    fails = bool(import_error(build.root / "site", "pkg"))
    assert errors(report) == [("missing-library", "libcore.so")] * fails
    assert warnings(report) == [("file-conflict", "libcore.so")] * (not fails)


@SCOPES
def test_a_module_that_only_compiled_code_imports(build, imports):
    sibling = build.extension("site/pkg/_blas")
    code = """
        void *PyImport_ImportModule(const char *);
        void *PyInit_%s(void) { return PyImport_ImportModule("pkg.%s"); }
    """
    build.library("site/pkg/_C.abi3.so", code % ("_C", "_middle"), soname=False)
    build.library("site/pkg/_middle.abi3.so", code % ("_middle", "_blas"), soname=False)
    build.write("site/pkg/__init__.py", "from . import _C")
    build.distribution("pkg", "1", [sibling], site="site")
    sibling.unlink()

    report = gpuprobe.check(build.root / "site", imports=imports)

    assert "No module named 'pkg._blas'" in import_error(build.root / "site", "pkg")
    assert errors(report) == [("missing-library", sibling.name)]


def test_a_module_that_only_another_package_imports(build):
    module = build.extension("site/core/_profile")
    build.write("site/core/__init__.py")
    build.write("site/front/__init__.py", "from core import _profile")
    build.distribution("core", "1", [module], site="site")
    build.distribution("front", "1", site="site", requires=["core>=1"])
    module.unlink()

    assert import_error(build.root / "site", "front")
    assert errors(gpuprobe.check(build.root / "site")) == [("missing-library", module.name)]


def test_a_module_that_only_compiled_code_of_another_package_imports(build):
    module = build.extension("site/bindings/_blas")
    code = """
        void *PyImport_ImportModule(const char *);
        void *PyInit__C(void) { return PyImport_ImportModule("bindings._blas"); }
    """
    build.library("site/pkg/_C.abi3.so", code, soname=False)
    build.write("site/pkg/__init__.py", "from . import _C")
    build.write("site/bindings/__init__.py")
    build.distribution("bindings", "1", [module], site="site")
    module.unlink()

    report = gpuprobe.check(build.root / "site", imports="pkg")

    assert "No module named 'bindings._blas'" in import_error(build.root / "site", "pkg")
    assert errors(report) == [("missing-library", module.name)]


@pytest.mark.parametrize("recorded", [True, False])
def test_a_module_that_rewords_the_failure_expects_no_damage(build, recorded):
    library = build.library("site/pkg.libs/libcodec.so.1")
    build.extension("site/pkg/_imaging", needs=[library], runpath="$ORIGIN/../pkg.libs")
    build.write("site/pkg/__init__.py")
    rewording = "try:\n    from . import _imaging\nexcept ImportError:\n    raise SystemError"
    build.write("site/pkg/image.py", rewording)
    build.distribution("pkg", "1", [library] * recorded, site="site")
    library.unlink()

    report = gpuprobe.check(build.root / "site")

    assert import_error(build.root / "site", "pkg.image")
    assert (errors if recorded else warnings)(report) == [("missing-library", library.name)]


@pytest.mark.parametrize("suffix", [".abi3.so", ".cpython-39-x86_64-linux-gnu.so"])
def test_find_spec_sees_no_module_that_is_gone_or_for_another_python(build, suffix):
    module = build.extension("site/pkg/_C", suffix=suffix)
    asks = "import importlib.util\nif importlib.util.find_spec('pkg._C'):\n    from . import _C"
    build.write("site/pkg/__init__.py", asks)
    build.distribution("pkg", "1", [module], site="site")
    if suffix == ".abi3.so":
        module.unlink()
    report = gpuprobe.check(build.root / "site")

    assert not import_error(build.root / "site", "pkg")
    assert (len(errors(report)), len(warnings(report))) == (0, 1)


@SCOPES
def test_a_bundled_library_whose_fallback_is_not_there_either(build, imports):
    source = """
        import ctypes, ctypes.util, os, _data
        try:
            ctypes.CDLL(os.path.join(os.path.dirname(_data.__file__), "libsound_x.so"))
        except OSError:
            try:
                found = ctypes.util.find_library("nosuchsound")
                if found is None:
                    raise OSError
                ctypes.CDLL(found)
            except OSError:
                ctypes.CDLL("libnosuchsound.so")
    """
    build.write("site/pkg.py", textwrap.dedent(source))
    build.write("site/_data/__init__.py")
    build.distribution("pkg", "1", ["_data/libsound_x.so"], site="site")

    report = gpuprobe.check(build.root / "site", imports=imports)

    assert import_error(build.root / "site", "pkg")
    assert errors(report) == [("missing-library", "libsound_x.so")]


def test_a_library_of_nvidias_that_pathfinder_would_load(build):
    build.write("site/nvidia/__init__.py")
    build.distribution("nvidia-cusparse", "1", ["nvidia/lib/libcusparse.so.12"], site="site")
    call = "from cuda import pathfinder\npathfinder.load_nvidia_dynamic_lib('cusparse')"
    build.write("site/pkg/__init__.py", call)

    report = gpuprobe.check(build.root / "site", imports="pkg")

    assert warnings(report) == [("file-conflict", "libcusparse.so.12")]


@SCOPES
@pytest.mark.parametrize("guarded", [False, True])
def test_a_module_whose_folder_is_gone_too(build, guarded, imports):
    source = "from pkg.core import _C"
    guard = f"try:\n    {source}\nexcept ImportError:\n    pass"
    build.write("site/pkg/__init__.py", guard if guarded else source)
    build.distribution("pkg", "1", ["pkg/core/_C.abi3.so"], site="site")

    report = gpuprobe.check(build.root / "site", imports=imports)

    assert bool(import_error(build.root / "site", "pkg")) != guarded
    assert errors(report) == [("missing-library", "_C.abi3.so")] * (not guarded)


def test_a_library_of_an_imported_package_that_is_sought_unseen(build):
    source = """
        import importlib.metadata
        (library,) = [f for f in importlib.metadata.files("pkg") if f.suffix == ".so"]
        assert library.locate().exists()
    """
    build.write("site/pkg/__init__.py", textwrap.dedent(source))
    build.write("site/other/__init__.py")
    build.distribution("pkg", "1", ["pkg.libs/libindex.so"], site="site")
    build.distribution("other", "1", ["other.libs/libother.so"], site="site")

    report = gpuprobe.check(build.root / "site", imports="pkg")

    assert import_error(build.root / "site", "pkg")
    assert warnings(report) == [("file-conflict", "libindex.so")]


@SCOPES
def test_a_module_that_only_conda_records(build, imports):
    site = "lib/python3.11/site-packages"
    build.write(f"env/{site}/pkg/__init__.py", "from ._C import *")
    (build.distribution("py-pkg", "1", site=f"env/{site}") / "RECORD").unlink()
    build.write("env/conda-meta/py-pkg-1-0.json", f'{{"files": ["{site}/pkg/_C.abi3.so"]}}')

    report = gpuprobe.check(build.root / "env", imports=imports)

    assert import_error(build.root / "env" / site, "pkg")
    assert errors(report) == [("missing-library", "_C.abi3.so")]


@pytest.mark.parametrize("source", ["raise ImportError('not compiled')", "pass"])
def test_a_compiled_module_whose_source_is_left(build, source):
    site = "lib/python3.11/site-packages"
    build.write(f"env/{site}/pkg/__init__.py", "from . import _C")
    build.write(f"env/{site}/pkg/_C.py", source)
    record = build.distribution("pkg", "1", ["pkg/_C.abi3.so"], site=f"env/{site}")
    (record / "INSTALLER").write_text("conda")
    build.write("env/conda-meta/pkg-1-0.json", f'{{"files": ["{site}/pkg/_C.abi3.so"]}}')

    report = gpuprobe.check(build.root / "env", imports="pkg")

    fails = bool(import_error(build.root / "env" / site, "pkg"))
    assert errors(report) == [("missing-library", "_C.abi3.so")] * fails
    assert warnings(report) == [("file-conflict", "_C.abi3.so")] * (not fails)
