"""`gpu-unsupported` for NVIDIA's own libraries, and for those that a framework opens later."""

import json

import pytest

from gpuprobe import check
from tests.support import cuda
from tests.support.cuda import judged, judged_both_ways, unchecked

NO_CODE, DRIVER = "gpu-unsupported", "580.65.06"


def user_of(build, soname, source=""):
    """A package with no kernels of its own."""
    library = build.library(f"vendor/{soname}", source)
    cuda.package(build, cudart=cuda.runtime(build, "12.8"), needs=[library])
    return build.root / "site"


@pytest.mark.parametrize(
    ("soname", "version", "gpu", "fails"),
    [
        ("libcudnn.so.9", ("cudnnGetVersion", 91002), "V100", False),
        ("libcudnn.so.9", ("cudnnGetVersion", 91100), "V100", True),
        ("libcudnn.so.9", ("cudnnGetVersion", 92900), "GTX 1080", True),
        ("libcudnn.so.9", ("cudnnGetVersion", 92900), "T4", False),
        ("libcudnn.so.8", None, "V100", False),
        ("libcublas.so.12", None, "V100", False),
        ("libcublas.so.13", None, "V100", True),
        ("libnvinfer.so.10", None, "GTX 1080", True),
        ("libnvinfer.so.10", ("getInferLibVersion", 100400), "V100", False),
        ("libnvinfer.so.10", ("getInferLibVersion", 100500), "V100", True),
        ("libnvinfer.so.10", ("getInferLibVersion", 100700), "RTX 5090", True),
        ("libnvinfer.so.10", ("getInferLibVersion", 100800), "RTX 5090", False),
    ],
)
def test_a_required_library_fails_on_a_gpu_that_it_lacks(build, soname, version, gpu, fails):
    site = user_of(build, soname, cuda.returning(*version) if version else "")

    found = judged_both_ways(build, site, NO_CODE, gpus=[gpu], driver=DRIVER)

    assert [severity for _, severity, _ in found] == ["error"] * fails


def test_the_finding_names_the_release_that_dropped_the_gpu(build):
    site = user_of(build, "libcudnn.so.9", cuda.returning("cudnnGetVersion", 92900))

    (finding,) = check(site, gpus=["V100"], driver=DRIVER).errors

    assert finding.message == (
        "cuDNN 9.29.0, which pkg uses, does not run on V100 (sm_70): cuDNN dropped it in 9.11"
    )
    assert "older than 9.11" in finding.fix


def test_a_release_that_is_not_known_is_not_checked(build):
    report = check(user_of(build, "libcudnn.so.9"), gpus=["V100"], driver=DRIVER)

    assert judged(report, NO_CODE) == []
    assert "whether cuDNN runs on V100" in unchecked(report)


@pytest.mark.parametrize(("optional", "expected"), [(True, ["warning"]), (False, [])])
def test_an_optional_library_is_a_warning_and_a_leftover_nothing(build, optional, expected):
    cuda.package(build, cudart=cuda.runtime(build, "12.8"))
    library = build.library("site/nvidia/cu13/lib/libcublas.so.13")
    if optional:
        build.extension("site/pkg/_blas", needs=[library], runpath=library.parent)

    found = judged_both_ways(build, build.root / "site", NO_CODE, gpus=["V100"], driver=DRIVER)

    assert [severity for _, severity, _ in found] == expected


def test_a_profiles_library_is_judged_by_its_soname(build):
    library = build.library("elsewhere/libcublas.so.13")
    program = build.library("lib/libuser.so", needs=[library])
    host = build.write("host.json", json.dumps({"driver": DRIVER, "gpus": ["V100"]}))

    assert judged(check(program, hosts=[str(host)])) == [(NO_CODE, "error", "sm_70")]


def test_a_package_with_no_code_for_the_gpu_is_one_finding(build):
    library = build.library("vendor/libcublas.so.13")
    module = cuda.package(build, "sm_75", needs=[library])

    (finding,) = check(build.root / "site", gpus=["V100"], driver=DRIVER).findings

    assert finding.file == str(module)


@pytest.mark.parametrize(
    ("targets", "expected"),
    [("sm_90", [(NO_CODE, "warning", "sm_80")]), ("sm_80 sm_90", []), ("compute_75", [])],
)
def test_an_nccl_that_was_compiled_for_other_gpus_is_a_warning(build, targets, expected):
    site = user_of(build, "libnccl.so.2", cuda.section(targets))

    assert judged_both_ways(build, site, NO_CODE, gpus=["A100"], driver=DRIVER) == expected


def test_a_library_that_a_framework_opens_later_says_what_will_fail(build):
    name = 'const char *name = "libtorch_cuda_linalg.so";'
    code = cuda.section(*["sm_75 sm_80"] * 3)
    main = build.library("site/torch/lib/libtorch_cuda.so", name + code, runpath="$ORIGIN")
    linalg = "site/torch/lib/libtorch_cuda_linalg.so"
    build.library(linalg, cuda.section("sm_80"), needs=[main], runpath="$ORIGIN")
    cuda.package(build, name="torch", needs=[main])
    site = build.root / "site"

    assert judged_both_ways(build, site, gpus=["A100"], driver=DRIVER) == []
    assert judged_both_ways(build, site, gpus=["T4"], driver=DRIVER) == [
        (NO_CODE, "warning", "sm_75")
    ]
    (finding,) = check(site, gpus=["T4"], driver=DRIVER).findings
    assert "torch.linalg" in finding.message and "torch.linalg" in dict(finding.evidence)["fails"]
