"""A driver has only the functions of its release, and only the libraries that are installed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from gpuprobe import check, requires
from gpuprobe.gpu.nvidia.driver_functions import first_release, releases
from gpuprobe.model.version import Version
from tests.support import cuda
from tests.support.cuda import judged, judged_both_ways, unchecked

UNDEFINED, GREEN = "undefined-symbol", "cuGreenCtxDestroy"


def calling(function):
    return f"int {function}(void); int go(void) {{ return {function}(); }}"


def libcuda(build, function):
    return build.library("elsewhere/libcuda.so.1", f"int {function}(void) {{ return 0; }}")


def linking(build, function, binding="now"):
    needs, flags = [libcuda(build, function)], [f"-Wl,-z,{binding}"]
    return build.library("lib/libk.so", calling(function), needs=needs, flags=flags)


@pytest.mark.parametrize(
    ("function", "lacking", "having"),
    [
        (GREEN, "535.104.05", "550.54.15"),
        ("cuCtxCreate_v4", "550", "555"),
        ("cuStreamGetCaptureInfo_v3_ptsz", "535", "545"),
        ("cuLaunchHostFunc_v2", "590.48.01", "595.45.04"),
        ("cuLogicalEndpointCreate", "595.45.04", "610"),
    ],
)
def test_a_function_takes_the_driver_of_its_release(build, function, lacking, having):
    library = linking(build, function)

    assert judged_both_ways(build, library, driver=lacking) == [(UNDEFINED, "error", function)]
    assert judged_both_ways(build, library, driver=having) == []
    assert requires(library).driver.value == having[:3]


def test_a_lazily_bound_function_fails_only_when_called(build):
    library = linking(build, GREEN, "lazy")
    source = "int go(void); int main(int n, char **a) { return n > 1 ? go() : 0; }"
    flags = [f"-Wl,-rpath-link,{build.root}/elsewhere"]
    program = build.program("bin/app", source, needs=[library], runpath=library.parent, flags=flags)

    assert judged_both_ways(build, program, driver="535") == [(UNDEFINED, "warning", GREEN)]


def test_python_binds_at_once_and_an_optional_module_sets_no_floor(build):
    runtime, driver = cuda.runtime(build, "12.2"), libcuda(build, GREEN)
    cuda.package(build, cudart=runtime)
    build.extension("site/pkg/_green", calling(GREEN), needs=[driver])
    site = build.root / "site"

    assert judged_both_ways(build, site, driver="535") == [(UNDEFINED, "warning", GREEN)]
    assert requires(site).driver.value == "525"

    build.write("site/pkg/__init__.py", "from . import _C, _green\n")
    assert judged_both_ways(build, site, driver="535") == [(UNDEFINED, "error", GREEN)]
    assert requires(site).driver.value == "550"


def test_saved_requirements_keep_the_caveats_that_their_floor_rests_on(build):
    cuda.package(build, cudart=cuda.runtime(build, "12.2"))
    build.extension("site/pkg/_green", calling(GREEN), needs=[libcuda(build, GREEN)])
    build.write("site/pkg/__init__.py", "from . import _C\nimport ctypes\nprint 'Python 2'\n")

    gaps = requires(build.root / "site").not_checked

    assert any("pkg/__init__.py" in each.what for each in gaps)


def test_a_function_that_another_library_defines_asks_nothing_of_the_driver(build):
    shim = build.library("lib/libshim.so", f"int {GREEN}(void) {{ return 0; }}")
    needs = [shim, libcuda(build, "cuInit")]
    library = build.library("lib/libk.so", calling(GREEN), needs=needs, runpath="$ORIGIN")

    assert judged(check(library, driver="535")) == []


def test_a_function_beyond_the_table_is_not_checked(build):
    report = check(linking(build, "cuOfTomorrow"), driver="580")

    assert judged(report) == []
    assert "whether the driver has cuOfTomorrow" in unchecked(report)


def test_the_table_agrees_with_the_headers_at_hand():
    if not (cuda.TOOLKIT / "include/cudaTypedefs.h").exists():
        pytest.skip("needs CUDA's headers, from the test extra")
    script = Path(__file__).parents[2] / "scripts/driver_functions.py"
    made = subprocess.check_output([sys.executable, script, cuda.TOOLKIT / "include"], text=True)
    rows = [line.split() for line in made.splitlines() if line[:1].isdigit()]
    dated = {name: Version(release) for release, *names in rows for name in names}

    assert len(dated) > 500 and dated.items() <= releases().items()
    assert first_release("cuMemAlloc_v2") == Version("3.2")


@pytest.mark.parametrize("folder", [None, "/usr/lib64"])
def test_a_profile_says_which_libraries_the_driver_has(build, folder):
    decoder = build.library("elsewhere/libnvcuvid.so.1")
    library = build.library("lib/libvideo.so", needs=[decoder])

    def hosts(*libraries):
        driver = {"version": "580", "folder": folder, "libraries": list(libraries) or None}
        return cuda.profile(build, driver)

    lacking = [("driver-unreachable", "error", "libnvcuvid.so.1")]
    assert judged_both_ways(build, library, hosts=hosts("libcuda.so.1")) == lacking
    assert judged_both_ways(build, library, hosts=hosts("libcuda.so.1", decoder.name)) == []
    assert "whether the driver has libnvcuvid.so.1" in unchecked(check(library, hosts=hosts()))


@pytest.mark.parametrize(
    ("compat", "level", "expected"),
    [
        ("13.2", "12.6", []),
        ("12.9", "12.6", [("driver-too-old", "error", "CUDA 13.0")]),
        ("13.0", "13.2", [("driver-mismatch", "warning", "libcuda.so.1")]),
    ],
)
def test_jetsons_compat_library_names_only_its_cuda(build, compat, level, expected):
    note = json.dumps({"format": 1, "CUDA version": compat}).encode().ljust(64, b"\0")
    head = b"\x13\0\0\0\x40\0\0\0\0\0\0\0NVIDIA Corporation\0\0"
    source = cuda.section(head + note, name=".note.cuda.fwd_compatibility")
    driver = build.library("compat/libcuda.so.1", source)
    cuda.package(build, cudart=cuda.runtime(build, "13.0"), needs=[driver])

    report = check(build.root / "site", hosts=cuda.profile(build, {"cuda": level}, ["Orin"]))

    assert judged(report) == expected
