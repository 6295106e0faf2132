"""Libraries that native code opens itself, as cuDNN and JAX's plugin do."""

import sys

import pytest

import gpuprobe
from gpuprobe.tables import rows
from tests.support.findings import errors, warnings
from tests.support.oracles import run_error


def opening(function, name, then="1"):
    """C source of a function that opens a library, and returns zero where that fails."""
    return f"""
        #include <dlfcn.h>
        int {function}(void) {{ void *it = dlopen("{name}", RTLD_NOW); return it && {then}; }}
    """


def really_fails(site, code):
    return bool(run_error(sys.executable, "-c", code, PYTHONPATH=site))


@pytest.mark.parametrize("imports", [(), ("pkg",)])
@pytest.mark.parametrize("gone", [False, True])
def test_a_part_that_another_part_opens(build, imports, gone):
    part = build.library("site/pkg/libcudnn_heuristic.so.9")
    build.library("site/pkg/libcudnn_graph.so.9", opening("plan", part.name), runpath="$ORIGIN")
    code = opening("start", "libcudnn_graph.so.9", '((int (*)(void))dlsym(it, "plan"))()')
    cudnn = build.library("site/pkg/libcudnn.so.9", code, runpath="$ORIGIN")
    build.extension("site/pkg/_C", needs=[cudnn], runpath="$ORIGIN")
    build.write("site/pkg/__init__.py", "from . import _C")
    build.distribution("pkg", "1", ["pkg/" + part.name], site="site")
    if gone:
        part.unlink()

    report = gpuprobe.check(build.root / "site", imports=imports)

    assert really_fails("", f"import ctypes; assert ctypes.CDLL('{cudnn}').start()") == gone
    assert (errors(report), warnings(report)) == ([], [("missing-library", part.name)] * gone)


@pytest.mark.parametrize("preloaded", ["libcusolver.so.11", "libother.so"])
def test_a_plugin_preloads_in_a_function_that_its_host_calls(build, preloaded):
    for name in ("cudart", "cublas", "cudnn", "cufft", "cusparse"):
        build.library(f"site/plugin/lib{name}.so.99")
    build.library(f"site/vendor/{preloaded}")
    code = opening("solve", "libcusolver.so.11")
    plugin = build.library("site/plugin/xla_cuda_plugin.so", code, runpath="$ORIGIN")
    build.write(
        "site/plugin/__init__.py",
        "import ctypes, os\n"
        "HERE = os.path.dirname(__file__)\n"
        "def preload():\n"
        f"    ctypes.CDLL(HERE + '/../vendor/{preloaded}')\n"
        "def initialize():\n"
        "    preload()\n"
        "    return ctypes.CDLL(HERE + '/xla_cuda_plugin.so')\n",
    )

    report = gpuprobe.check(plugin.parent.parent)

    fails = really_fails(build.root / "site", "import plugin; assert plugin.initialize().solve()")
    assert ("missing-library" in dict(warnings(report))) == fails


def test_another_package_preloads_the_opener_and_then_its_part(build):
    part = build.library("site/vendor/libnvrtc-builtins.so.13.0")
    opener = build.library("site/vendor/libnvrtc.so.13", opening("compile", part.name))
    code = f"import ctypes\nnvrtc = ctypes.CDLL('{opener}')\nctypes.CDLL('{part}')"
    build.write("site/pkg/__init__.py", code)

    report = gpuprobe.check(build.root / "site", imports=["pkg"])

    assert not really_fails(build.root / "site", "import pkg; assert pkg.nvrtc.compile()")
    assert errors(report) == warnings(report) == []


@pytest.mark.parametrize(
    ("opener", "part"),
    [
        ("libcudnn.so.9.24.0", "libcudnn_ext.so.9"),
        ("libcudnn_graph.so.9", "libcudnn_engines_tensor_ir.so.9"),
        ("libcudnn.so.8", "libcudnn_adv_train.so.8"),
        ("libnvrtc.so.12", "libnvrtc-builtins.so.12.8"),
        ("libtorch_cuda.so", "libtorch_cuda_linalg.so"),
    ],
)
def test_a_part_is_missed_only_by_a_listed_opener(build, opener, part):
    listed = build.library(f"listed/{opener}", opening("start", part))
    other = build.library("other/libother.so", opening("start", part))

    assert ("missing-library", part) in warnings(gpuprobe.check(listed))
    assert warnings(gpuprobe.check(other)) == []


def test_the_table_has_only_the_keys_that_are_read():
    keys = [key for key, *_ in rows("resolve/opened_by_name.txt")]

    assert set(keys) == {
        *("opener", "feature", "opens", "beside", "globally", "quoted", "when"),
        *("variable", "no_gpu"),
    }
    assert keys.count("opener") == keys.count("feature")


def test_a_plugin_that_loads_as_its_host_opens_it_is_not_called_unused(build):
    capi = "site/onnxruntime/capi"
    build.library(f"{capi}/libonnxruntime_providers_shared.so", "int GetHost(void) { return 1; }")
    calls = "int GetHost(void); int go(void) { return GetHost(); }"
    build.library(f"{capi}/libonnxruntime_providers_cuda.so", calls, flags=["-Wl,-z,now"])
    build.extension(f"{capi}/onnxruntime_pybind11_state")
    build.write("site/onnxruntime/__init__.py", "from .capi import onnxruntime_pybind11_state")

    assert gpuprobe.check(build.root / "site").findings == ()
