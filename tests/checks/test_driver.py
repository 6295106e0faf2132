"""`driver-missing`, `driver-too-old` and the host's own `driver-mismatch`."""

import pytest

from gpuprobe import check
from gpuprobe.host.select import hosts_for
from gpuprobe.model.options import Options
from gpuprobe.resolve.gpu.facts import gather_cuda
from tests.support import cuda
from tests.support.cuda import judged, profile, unchecked
from tests.support.resolving import resolved

TOO_OLD, MISSING, MISMATCH = "driver-too-old", "driver-missing", "driver-mismatch"


@pytest.mark.parametrize(
    ("release", "driver", "severity"),
    [
        ("12.8", "570.26", None),
        ("12.8", "570.124.06", None),
        ("12.8", "525.60.13", "note"),
        ("12.8", "520.61.05", "error"),
        ("11.8", "450.80.02", "note"),
        ("11.8", "450.51.05", "error"),
        ("11.8", "450", "note"),
        ("11.0", "450.51.05", None),
        ("10.2", "440.33", None),
        ("10.2", "418.87", "error"),
        ("10.2", "580.65.06", None),
        ("13.9", "580.65.06", "note"),
        ("12.8", {"cuda": "12.6"}, "note"),
        ("13.0", {"cuda": "12.7"}, "error"),
        ("10.2", {"cuda": "10.1"}, "error"),
    ],
)
def test_a_runtime_against_a_driver(build, release, driver, severity):
    cuda.package(build, cudart=cuda.runtime(build, release))

    found = judged(check(build.root / "site", hosts=profile(build, driver, [])))

    assert found == ([(TOO_OLD, severity, f"CUDA {release}")] if severity else [])


def test_the_real_runtime_names_the_driver_that_it_needs(build):
    cuda.package(build, "sm_80 sm_90 compute_90")

    report = check(build.root / "site", driver="570.26", gpus=["H100"])

    (finding,) = report.findings
    assert (
        "needs driver 580 or newer, but the host has driver 570.26 (CUDA 12.8)" in finding.message
    )
    assert report.paths[0].summary == "CUDA 13.0, sm_80 sm_90 compute_90, driver 580 or newer"


def test_a_static_runtime_counts(build):
    source = "int cudaFree(void *); int start(void) { return cudaFree(0); }"
    library = build.library("libk.so", source, flags=[cuda.TOOLKIT / "lib/libcudart_static.a"])

    assert judged(check(library, driver="570"), TOO_OLD) == [(TOO_OLD, "error", "CUDA 13.0")]


def test_a_missing_runtime_still_names_its_major(build):
    cuda.package(build, cudart=cuda.runtime(build, "13.0"), runpath="")

    assert check(build.root / "site", hosts=profile(build, "570")).paths[0].summary == (
        "CUDA 13, driver 580 or newer"
    )


@pytest.mark.parametrize(("compress", "errors"), [("size", ["zstd"]), ("speed", [])])
def test_zstd_is_outside_minor_version_compatibility(build, compress, errors):
    code = cuda.container("sm_90", compress=compress)
    cuda.package(build, code, cudart=cuda.runtime(build, "12.8"))

    old, new = (check(build.root / "site", driver=each, gpus=["H100"]) for each in ("535", "550"))

    assert [each.subject for each in old.errors] == errors
    assert new.errors == ()
    assert old.paths[0].summary.endswith(f"driver {550 if errors else 525} or newer")


def test_one_file_for_each_cuda_needs_only_one_that_runs(build):
    build.write("site/pkg/__init__.py", "NAMES = ['libk12.so', 'libk13.so']")
    for major in (12, 13):
        runtime = cuda.runtime(build, f"{major}.0")
        build.library(f"site/pkg/libk{major}.so", needs=[runtime], runpath=runtime.parent)

    fits, neither = (
        check(build.root / "site", driver=each, gpus=["T4"]) for each in ("570", "470")
    )

    assert judged(fits) == [(TOO_OLD, "note", "CUDA 13.0")]
    assert judged(neither) == [(TOO_OLD, "error", "CUDA 12.0")]
    assert fits.paths[0].summary.endswith("driver 525 or newer")


def test_a_fleet_of_drivers_is_judged_as_each_is_alone(build):
    """A driver that is too old has more of the build read, and the others must not see that."""
    cuda.package(build, "sm_80", cudart=cuda.runtime(build, "12.8"))
    runtime = cuda.runtime(build, "13.0")
    build.extension("site/pkg/_optional", needs=[runtime], runpath=runtime.parent)
    drivers = ("580.1", "470.1", "580.2", "570.1", "470.2")
    hosts = [build.write(f"{v}.json", f'{{"driver": "{v}", "gpus": ["A100"]}}') for v in drivers]

    together = check(build.root / "site", hosts=hosts)

    alone = [check(build.root / "site", hosts=[each]) for each in hosts]
    assert {*map(repr, together.findings)} == {repr(f) for each in alone for f in each.findings}
    assert [bool(each.errors) for each in alone] == [False, True, False, False, True]


def test_a_cuda_newer_than_the_tables_is_not_checked(build):
    cuda.package(build, cudart=cuda.runtime(build, "14.0"))

    report = check(build.root / "site", driver="580.65.06", gpus=["H100"])

    assert report.findings == ()
    assert "CUDA 14.0 is not in gpuprobe's tables" in unchecked(report)


@pytest.mark.parametrize(
    ("gpu", "driver", "rule"), [("RTX 5090", "535", TOO_OLD), ("V100", "590", "gpu-unsupported")]
)
def test_a_driver_that_does_not_run_the_gpu(build, gpu, driver, rule):
    cuda.package(build, cudart=cuda.runtime(build, "12.0"))

    assert [f.rule for f in check(build.root / "site", driver=driver, gpus=[gpu]).warnings] == [
        rule
    ]


def test_no_driver_is_a_note_unless_a_gpu_is_required(build):
    cuda.package(build, "sm_90")

    report = check(build.root / "site", driver="none")
    required = check(build.root / "site", driver="none", require_gpu=True)

    assert judged(report) == [(MISSING, "note", "libcuda.so.1")]
    assert "the driver's version" in unchecked(report)
    assert judged(required) == [(MISSING, "error", "libcuda.so.1")]


@pytest.mark.parametrize(
    ("driver", "gpus", "expected"),
    [("none", [], ["libcuda.so.1"]), ("580", [], ["GPU"]), ("580", ["T4"], [])],
)
def test_require_gpu_holds_for_a_cpu_build_too(build, driver, gpus, expected):
    cuda.package(build, cudart=None)
    hosts = profile(build, driver, gpus)

    report = check(build.root / "site", hosts=hosts, require_gpu=True)

    assert judged(report) == [(MISSING, "error", each) for each in expected]
    assert judged(check(build.root / "site", hosts=hosts)) == []


def test_a_cpu_build_has_nothing_said_of_gpus(build):
    cuda.package(build, cudart=None)

    report = check(build.root / "site", driver="none")

    assert (report.findings, report.paths[0].summary) == ((), "")
    assert "GPU" not in unchecked(report)


COMPAT = {"version": "580.65.06", "compat": True, "compat_branches": [535, 570, 580]}


@pytest.mark.parametrize(
    ("driver", "gpu", "words"),
    [
        ({"version": "580.95.05", "kernel_version": "580.65.06"}, "H100", "error 803"),
        ({"version": "580.65.06", "kernel_version": "580.65.06"}, "H100", None),
        ({"version": "580.65.06", "nvml_mismatch": True}, "H100", "NVML does not start"),
        ({**COMPAT, "kernel_version": "535.54.03"}, "H100", None),
        ({**COMPAT, "kernel_version": "550.54.14"}, "H100", "accepts only 535, 570, 580"),
        ({**COMPAT, "kernel_version": "590.44.01"}, "H100", "must be newer"),
        ({**COMPAT, "kernel_version": "535.54.03"}, "RTX 4090", "error 804"),
    ],
)
def test_the_hosts_libraries_against_its_kernel_module(build, driver, gpu, words):
    cuda.package(build)

    report = check(build.root / "site", hosts=profile(build, driver, [gpu]))

    assert [(f.rule, f.severity, words in f.message) for f in report.findings] == (
        [(MISMATCH, "error", True)] if words else []
    )


@pytest.mark.parametrize("driver", ["none", "470", "535", "580"])
def test_imports_are_not_followed_where_no_verdict_depends_on_them(build, driver):
    """Following torch's takes seconds. Following this one's would leave a caveat."""
    cuda.package(build, "sm_80", cudart=cuda.runtime(build, "12.8"))
    build.write("site/pkg/__init__.py", "from . import _C\nimport ctypes\nprint 'Python 2'\n")
    options = Options(driver=driver, gpus=["H100"], expect="cuda=12.8", expect_arch="8.0")
    loading = resolved(build.root / "site", hosts_for(options)[0], options)

    facts = gather_cuda(loading, complete=True)

    assert facts.needs.uses_cuda
    assert not facts.not_checked and not loading.caveats
    assert any(loading.importance(entry).caveats for entry in loading.entries)
