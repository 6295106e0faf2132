"""`unexpected-build`."""

import sys

import pytest

from gpuprobe import check
from gpuprobe.model.errors import InputError
from tests.support import cuda
from tests.support.cuda import judged, unchecked

RULE = "unexpected-build"


def found(build, path="site", **options):
    return [each[1:] for each in judged(check(build.root / path, driver="none", **options), RULE)]


def _flavoured(build, flavour):
    if flavour == "rocm":
        hip = build.library("rocm/libamdhip64.so.6")
        cuda.package(build, cudart=None, needs=[hip])
        build.write("site/pkg/version.py", "cuda = None\nhip: str = '6.3.42131-fa1d09cbd'")
    else:
        cuda.package(build, cudart=cuda.CUDART if flavour == "cuda" else None)


@pytest.mark.parametrize("built", ["cuda", "rocm", "cpu"])
def test_each_flavour_against_each(build, built):
    _flavoured(build, built)

    for expect in ("cuda", "rocm", "cpu"):
        assert found(build, expect=expect) == ([] if expect == built else [("error", expect)])


def test_a_rocm_build_is_named_and_not_judged(build):
    _flavoured(build, "rocm")

    report = check(build.root / "site", driver="none", expect="rocm=6.3")

    assert (report.findings, report.paths[0].summary) == ((), "ROCm 6.3")
    assert "AMD" in unchecked(report)


@pytest.mark.parametrize(
    ("expect", "fits"),
    [("13", True), ("13.0", True), ("13.0.2", True), ("13.1", False), ("12", False)],
)
def test_the_release(build, expect, fits):
    cuda.package(build, "sm_90")

    assert found(build, expect=f"cuda={expect}") == ([] if fits else [("error", f"cuda={expect}")])


@pytest.mark.parametrize("told_by", ["version.py", "local version", "requirement"])
def test_the_release_is_the_builds_and_not_that_of_a_later_runtime(build, told_by):
    module = cuda.package(build, cudart=cuda.runtime(build, "12.9"))
    if told_by == "version.py":
        build.write("site/pkg/version.py", "cuda = '12.6'")
    version = "1.0+cu126" if told_by == "local version" else "1.0"
    requires = ["nvidia-cuda-runtime-cu12==12.6.77"] if told_by == "requirement" else []
    build.distribution("pkg", version, [module], site="site", requires=requires)

    assert found(build, expect="cuda=12.6") == []
    assert found(build, expect="cuda=12.9") == [("error", "cuda=12.9")]


@pytest.mark.parametrize("allowed", ["~=12.0", ">=12.1", ">=12.0,<13"])
def test_a_range_of_runtimes_tells_only_the_major(build, allowed):
    module = cuda.package(build, cudart=cuda.runtime(build, "12.9"))
    requires = [f"nvidia-cuda-runtime-cu12{allowed}"]
    build.distribution("pkg", "1.0", [module], site="site", requires=requires)

    report = check(build.root / "site", driver="none", expect="cuda=12.2")

    assert report.errors == ()
    assert "the files show only CUDA 12" in unchecked(report)


def test_onnx_runtime_states_its_own_release(build):
    cuda.package(build, name="onnxruntime", cudart=cuda.runtime(build, "12.9"))
    build.write("site/onnxruntime/capi/build_and_package_info.py", "cuda_version = '12.2'\n")

    assert found(build, expect="cuda=12.2") == []
    assert found(build, expect="cuda=12.9") == [("error", "cuda=12.9")]


def test_a_release_that_the_files_do_not_show_is_not_checked(build):
    cuda.package(build, cudart=build.library("cuda/libcudart.so.12"))

    report = check(build.root / "site", driver="none", expect="cuda=12.8")

    assert report.errors == ()
    assert "the files show only CUDA 12" in unchecked(report)


def test_words_and_leftovers_do_not_make_a_cuda_build(build):
    cuda.package(build, cudart=None, name="torch")
    build.write("site/torch/version.py", "cuda = '12.8'")
    cuda.runtime(build, "12.8", folder="site/nvidia/cuda_runtime/lib")
    assert found(build, expect="cuda") == [("error", "cuda")]

    build.write("site/torch/version.py", "cuda = None")
    cuda.package(build, name="cuda")
    assert found(build, expect="cuda") == [("error", "cuda")]


def test_a_back_end_that_is_a_plugin_does(build):
    cuda.package(build, cudart=None)
    build.library("site/pkg/libbackend.so", cuda.section("sm_90"))

    assert found(build, expect="cuda", expect_arch="9.0") == []


def test_the_vendors_own_library_is_a_cuda_build(build):
    cuda.runtime(build, "12.8", folder="out/lib")

    assert found(build, "out", expect="cuda=12.8") == []


@pytest.mark.parametrize("kernels", [True, False])
def test_an_output_that_lost_cuda_while_its_input_has_it(build, kernels):
    site = f"lib/python3.{sys.version_info.minor}/site-packages"
    framework, output = cuda.store("frame-2.0"), cuda.store("vision-1.0")
    core = build.library(f"{framework}/{site}/frame/libcore.so", cuda.section("sm_90"))
    build.extension(f"{framework}/{site}/frame/_C", needs=[core], runpath="$ORIGIN")
    build.write(f"{framework}/{site}/frame/__init__.py", "from . import _C")
    source = cuda.section("sm_80") if kernels else ""
    build.extension(f"{output}/{site}/vision/_C", source, needs=[core], runpath=core.parent)
    build.write(f"{output}/{site}/vision/__init__.py", "import frame\nfrom . import _C")
    build.write(f"{output}/nix-support/propagated-build-inputs", str(build.root / framework))

    assert found(build, output, expect_arch="8.0") == ([] if kernels else [("error", "cuda")])


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("8.0;8.6+PTX", []),
        ("8.0;8.6+PTX;9.0a", []),
        ("8.0+PTX;8.6+PTX", [("error", "compute_80")]),
        ("8.0;8.6+PTX;9.0", [("error", "sm_90")]),
        ("8.0;8.6+PTX;8.9", [("error", "sm_89")]),
        ("8.6", [("note", "sm_80 compute_86")]),
    ],
)
def test_the_exact_code_must_be_there(build, listed, expected):
    usual = "sm_80 sm_86 compute_86"
    cuda.package(build, usual, usual, f"{usual} sm_89 sm_90a")

    assert found(build, expect_arch=listed) == expected


def test_an_architecture_that_only_the_linker_added_is_not_there(build):
    cuda.package(build, cuda.container("sm_75", kernel=False))

    assert found(build, expect_arch="7.5") == [("error", "sm_75")]


def test_a_bad_expectation_is_refused(build):
    cuda.package(build, cudart=None)

    with pytest.raises(InputError, match="--expect: cannot read 'cdua'"):
        check(build.root / "site", expect="cdua")


@pytest.mark.parametrize("built", ["cuda", "rocm"])
def test_a_package_for_both_vendors_fits_either_build(build, built):
    _flavoured(build, built)
    build.write("site/both/__init__.py", "NAMES = ['libk_cuda.so', 'libk_rocm.so']")
    build.library("site/both/libk_cuda.so", cuda.section("sm_90"))
    build.library("site/both/libk_rocm.so", cuda.section("sm_90", "sm_90", name=".hip_fatbin"))

    report = check(build.root / "site", driver="none", expect=built)

    assert [each.rule for each in report.findings] == ["driver-missing"] * (built == "cuda")
    assert report.paths[0].summary.lower().startswith(built)
