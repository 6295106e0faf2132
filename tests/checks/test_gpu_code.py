"""`gpu-unsupported` and `ptx-too-new`, on real fat binaries."""

import pytest

from gpuprobe import check
from tests.support import cuda
from tests.support.cuda import judged, unchecked

NO_CODE, NEW_PTX = "gpu-unsupported", "ptx-too-new"


def on(build, gpu, driver="595.45.04", path="site"):
    return check(build.root / path, gpus=[gpu] if gpu else [], driver=driver)


@pytest.mark.parametrize(
    ("targets", "gpu", "severity"),
    [
        ("sm_80 sm_90", "H100", None),
        ("sm_86", "RTX 4090", None),
        ("sm_100f", "B300", None),
        ("sm_86", "A100", "error"),
        ("sm_80 sm_90", "RTX 5090", "error"),
        ("sm_100a compute_100a", "B300", "error"),
        ("sm_90 compute_90", "T4", "error"),
        ("sm_80", "Orin", "error"),
        ("sm_80 compute_80", "H100", "note"),
    ],
)
def test_an_extension_against_a_gpu(build, targets, gpu, severity):
    cuda.package(build, targets)

    found = judged(on(build, gpu))

    assert [each[:2] for each in found] == ([(NO_CODE, severity)] if severity else [])


def test_the_finding_names_the_gpu_the_code_and_the_last_toolkit_for_it(build):
    module = cuda.package(build, "sm_75 sm_80", "sm_75 sm_80 sm_89")

    (finding,) = on(build, "V100", "580.65.06").findings

    assert (finding.file, finding.subject) == (str(module), "sm_70")
    assert "V100 (sm_70): it is built for sm_75 sm_80, and no PTX" in finding.message
    assert "CUDA 12.9 or older" in finding.fix


def test_each_gpu_generation_is_judged_once(build):
    cuda.package(build, "sm_80")

    assert judged(on(build, "H100;H200;A100;T4")) == [
        (NO_CODE, "error", "sm_75"),
        (NO_CODE, "error", "sm_90"),
    ]


def test_partial_cover_is_a_note(build):
    cuda.package(build, "sm_80 sm_90", "sm_90a")

    (finding,) = on(build, "A100").findings

    assert finding.severity == "note"
    assert "1 of the 2 source files" in finding.message


def test_a_container_without_kernels_is_no_cover(build):
    cuda.package(build, cuda.container("sm_75", kernel=False), "sm_90")

    assert judged(on(build, "T4")) == [(NO_CODE, "error", "sm_75")]


def test_the_main_library_decides_and_a_secondary_one_is_a_note(build):
    main = build.library("site/pkg/libmain.so", cuda.section(*["sm_80 sm_90"] * 3))
    side = build.library("site/pkg/libside.so", cuda.section("sm_75 sm_90"))
    cuda.package(build, needs=[side, main])

    assert [(f.severity, f.file) for f in on(build, "A100").findings] == [("note", str(side))]
    assert [(f.severity, f.file) for f in on(build, "T4").findings] == [("error", str(main))]


def test_a_large_supporting_library_is_not_the_main_one(build):
    main = build.library("site/pkg/libmain.so", cuda.section("sm_80"))
    magma = build.library("lib/libmagma.so.2", cuda.section(*["sm_90"] * 3))
    cuda.package(build, needs=[main, magma])

    assert judged(on(build, "A100")) == [(NO_CODE, "note", "sm_80")]


def test_a_plugin_beside_its_larger_library_is_a_note_unless_it_is_named(build):
    main = build.library("lib/libmain.so", cuda.section(*["sm_75 sm_80"] * 3))
    build.library("lib/liblinalg.so", cuda.section("sm_80"), needs=[main], runpath="$ORIGIN")

    assert judged(on(build, "T4", path="lib")) == [(NO_CODE, "note", "sm_75")]
    assert judged(on(build, "T4", path="lib/liblinalg.so")) == [(NO_CODE, "error", "sm_75")]


def test_an_optional_module_for_one_generation_is_a_warning(build):
    cuda.package(build, "sm_80 sm_90")
    build.extension("site/pkg/_hopper", cuda.section(*["sm_90a"] * 3))

    assert judged(on(build, "A100")) == [(NO_CODE, "warning", "sm_80")]
    assert judged(on(build, "T4")) == [(NO_CODE, "error", "sm_75")]


def test_one_of_several_builds_of_a_library_is_a_note(build):
    build.write("site/pkg/__init__.py", "NAMES = ['libk_cuda126.so', 'libk_cuda130.so']")
    build.library("site/pkg/libk_cuda126.so", cuda.section("sm_80"))
    build.library("site/pkg/libk_cuda130.so", cuda.section("sm_80 sm_120"))

    assert judged(on(build, "RTX 5090")) == [(NO_CODE, "note", "sm_120")]
    assert judged(on(build, "T4")) == [(NO_CODE, "error", "sm_75")]


@pytest.mark.parametrize("name", ["libcufft.so.12", "libnvjpeg.36e11081.so.13"])
def test_the_fat_binary_of_a_library_that_only_nvidia_builds_is_not_judged(build, name):
    vendored = build.library(f"site/pkg/{name}", cuda.section(*["sm_75"] * 3))
    cuda.package(build, "sm_90", needs=[vendored])

    assert judged(on(build, "H100")) == []


@pytest.mark.parametrize(
    ("gpu", "driver", "expected"),
    [
        ("H100", "550.54.14", (NEW_PTX, "error", "sm_90")),
        ("H100", "570.26", (NO_CODE, "note", "sm_90")),
        ("A100", "550.54.14", None),
    ],
)
def test_ptx_counts_only_where_no_machine_code_fits(build, gpu, driver, expected):
    code = cuda.container("sm_80 compute_80", isa="8.7")
    cuda.package(build, code, cudart=cuda.runtime(build, "12.8"))

    report = on(build, gpu, driver)

    assert judged(report, NEW_PTX, NO_CODE) == ([expected] if expected else [])
    assert all("570.26" in each.fix for each in report.errors)


def test_the_version_of_the_ptx_counts_and_not_the_toolkits(build):
    code = cuda.container("compute_80", isa="8.5")
    cuda.package(build, code, cudart=cuda.runtime(build, "12.6"))

    assert on(build, "H100", "555.42.02").errors == ()


def test_nothing_but_ptx_fails_on_any_gpu(build):
    code = cuda.container("compute_80", isa="8.7")
    cuda.package(build, code, cudart=cuda.runtime(build, "12.8"))

    report = check(build.root / "site", hosts=cuda.profile(build, "550.54.14", gpus=[]))

    assert judged(report, NEW_PTX) == [(NEW_PTX, "error", "PTX 8.7")]
    assert report.paths[0].summary == "CUDA 12.8, compute_80, driver 570.26 or newer"


def test_a_driver_that_is_too_old_is_the_one_cause(build):
    cuda.package(build, "compute_80")

    assert [each.rule for each in on(build, "H100", "570.26").errors] == ["driver-too-old"]


def test_what_is_not_known_is_not_checked(build):
    cuda.package(build, "sm_80 compute_80")

    for report, words in (
        (on(build, "sm_130"), "sm_130 is not in gpuprobe's tables"),
        (on(build, "H100", "900.1"), "driver 900.1 is newer than gpuprobe's tables"),
        (check(build.root / "site", hosts=cuda.profile(build, "580", [])), "no GPU on this host"),
    ):
        assert report.errors + report.warnings == ()
        assert words in unchecked(report)


def test_a_damaged_fat_binary_is_not_checked(build):
    cuda.package(build, cuda.container("sm_80")[:-200])

    report = on(build, "H100")

    assert report.findings == ()
    assert "its fat binary has a container of an impossible size" in unchecked(report)


def test_a_file_without_section_headers_is_not_checked(build):
    source = "void __cudaRegisterFatBinary(); void start(void) { __cudaRegisterFatBinary(); }"
    module = cuda.package(build, "sm_80", source=source)
    data = bytearray(module.read_bytes())
    data[40:48], data[60:64] = bytes(8), bytes(4)
    module.write_bytes(data)

    assert "no section headers" in unchecked(on(build, "H100"))


def test_relocatable_ptx_is_neither_a_pass_nor_a_failure(build):
    cuda.package(build, "sm_80", source=cuda.section("compute_80", name="__nv_relfatbin"))

    report = on(build, "H100")

    assert report.findings == ()
    assert "only its relocatable code fits" in unchecked(report)
