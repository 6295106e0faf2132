"""`gpu-unsupported` on AMD's GPUs, for builds and for their saved requirements."""

import json

import pytest

import gpuprobe
from gpuprobe import check
from tests.support import cuda, rocm
from tests.support.cuda import judged, judged_both_ways, unchecked

RULE, OVERRIDE = "gpu-unsupported", "HSA_OVERRIDE_GFX_VERSION"


@pytest.fixture
def site(build):
    return build.root / "site"


def _only(site, gpu, **options):
    (finding,) = check(site, gpus=[gpu], **options).findings
    return finding


def test_only_its_own_or_a_generic_target_runs_on_a_gpu(build, site):
    rocm.package(build, "gfx90a:xnack- gfx942 gfx11-generic")
    report = check(site, gpus=["MI300X", "MI250", "RX 7900 XTX", "gfx1151"])

    assert (report.findings, report.not_checked) == ((), ())
    assert report.paths[0].summary.startswith("ROCm 6, gfx90a:xnack- gfx942 gfx11-generic")
    assert judged_both_ways(build, site, gpus=["MI100", "gfx90a:xnack+"]) == [
        (RULE, "error", "gfx908"),
        (RULE, "error", "gfx90a"),
    ]


def test_a_feature_that_is_not_stated_proves_nothing(build, site, monkeypatch):
    rocm.package(build, "gfx90a:xnack+ gfx906:sramecc+")
    finding = _only(site, "MI250")

    assert (finding.severity, "HSA_XNACK=1" in finding.fix) == ("warning", True)
    assert "whether MI50 (gfx906) has sramecc on" in unchecked(check(site, gpus=["MI50"]))
    monkeypatch.setenv("HSA_XNACK", "1")
    assert judged(check(site, gpus=["MI250"])) == []


def test_bundles_that_differ(build, site):
    rocm.package(build, "gfx950", "gfx942 gfx1100", "gfx942 gfx1100", "gfx942 gfx1100")

    assert judged_both_ways(build, site, gpus=["gfx942", "gfx950", "gfx908"]) == [
        (RULE, "error", "gfx908"),
        (RULE, "warning", "gfx950"),
        (RULE, "note", "gfx942"),
    ]


def test_spirv_runs_anywhere_by_jit(build, site):
    rocm.package(build, "gfx942 amdgcnspirv")

    assert "by JIT" in _only(site, "gfx1201").message
    assert judged(check(site, gpus=["gfx942"])) == []


def test_a_damaged_bundle_is_not_checked(build, site):
    rocm.package(build, "gfx942", rocm.bundle("gfx942", 4))
    report = check(site, gpus=["gfx90a"])

    assert judged(report) == []
    assert "newer than gpuprobe" in unchecked(report)


def test_a_gpu_that_is_newer_than_the_tables(build, site):
    rocm.package(build, "gfx12-generic")
    report = check(site, hosts=cuda.profile(build, None, [{"target": "gfx1209"}]))

    assert judged(report) == []
    assert "gfx1209 is not in gpuprobe's tables" in unchecked(report)


def test_the_override_is_advised_for_a_sibling_and_honoured(build, site, monkeypatch):
    rocm.package(build, "gfx1030 gfx90a")

    assert f"{OVERRIDE}=10.3.0, which AMD does not support" in _only(site, "RX 6700 XT").fix
    assert OVERRIDE not in _only(site, "MI100").fix + _only(site, "gfx1100").fix
    for value, gpu, expected in [
        ("10.3.0", "gfx1031", [(RULE, "note", OVERRIDE)]),
        ("10.3.0", "gfx1030", []),
        ("9.0.10", "gfx1100", [(RULE, "warning", OVERRIDE)]),
        ("10.3.1", "gfx1030", [(RULE, "error", "gfx1031"), (RULE, "note", OVERRIDE)]),
        ("", "gfx1030", [(RULE, "warning", OVERRIDE)]),
        ("10.3", "gfx1031", [(RULE, "error", OVERRIDE)]),
    ]:
        monkeypatch.setenv(OVERRIDE, value)
        assert judged(check(site, gpus=[gpu])) == expected, value


def test_fix_plans_the_override_unless_it_breaks_another_host(build, site):
    rocm.package(build, "gfx1030 gfx942")
    hosts = [
        build.write(f"{gpu}.json", json.dumps({"gpus": [gpu]})) for gpu in ("gfx1031", "MI300X")
    ]
    (step,) = gpuprobe.fix(site, gpus=["gfx1031"]).steps

    assert step.shell == f"export {OVERRIDE}=10.3.0"
    assert "AMD does not support" in step.why
    assert not gpuprobe.fix(site, hosts=hosts).steps


def test_a_distributions_rocm_may_run_a_siblings_code(build):
    hip = build.library(f"{cuda.store('clr-6.3.3')}/lib/libamdhip64.so.6")
    cuda.package(build, cudart=None, needs=[hip], source=rocm.section("gfx1030"))

    assert judged_both_ways(build, build.root / "site", RULE, gpus=["gfx1031", "gfx942"]) == [
        (RULE, "error", "gfx942"),
        (RULE, "warning", "gfx1031"),
    ]


def _blas(build, name, *files):
    for file in files:
        build.write(f"rocm/lib/{file}")
    return build.library(f"rocm/lib/lib{name}.so.4")


@pytest.mark.parametrize(
    "files",
    [
        ["rocblas/library/TensileLibrary_lazy_gfx942.dat", "rocblas/library/x_gfx90a.co"],
        ["library/TensileLibrary_gfx942.dat"],
        ["rocblas/library/gfx942/TensileLibrary_lazy_gfx942.dat.zlib"],
        ["rocblas/2.47.0/library/TensileLibrary.dat", "rocblas/2.47.0/library/K.so-0-gfx942.hsaco"],
    ],
)
def test_rocblas_needs_its_files_for_the_gpu(build, site, files):
    rocm.package(build, "gfx942 gfx90a", needs=[_blas(build, "rocblas", *files)])
    finding = _only(site, "MI300X,MI250")

    assert (finding.severity, finding.subject) == ("error", "gfx90a")
    assert finding.file.endswith("librocblas.so.4")


def test_rocms_libraries_share_the_finding_of_a_package_with_no_code(build, site):
    lazy = "library/TensileLibrary_lazy_"
    rocblas = _blas(build, "rocblas", f"rocblas/{lazy}gfx942.dat", f"rocblas/{lazy}gfx1030.dat")
    hipblaslt = _blas(build, "hipblaslt", f"hipblaslt/{lazy}gfx942.dat")
    rocm.package(build, "gfx942 gfx1030", needs=[rocblas, hipblaslt])

    assert len(_only(site, "MI100").details["files"]) == 3
    assert judged_both_ways(build, site, gpus=["gfx1030"]) == [(RULE, "warning", "gfx1030")]


def test_rocblas_without_its_folder_is_not_checked_until_that_is_named(build, site, monkeypatch):
    rocm.package(
        build, "gfx942", needs=[_blas(build, "rocblas", "other/TensileLibrary_gfx90a.dat")]
    )

    assert "no rocblas/library beside it" in unchecked(check(site, gpus=["gfx942"]))
    monkeypatch.setenv("ROCBLAS_TENSILE_LIBPATH", str(build.root / "rocm/lib/other"))
    assert _only(site, "gfx942").severity == "error"


def _packed(build, **archives):
    rocm.package(build, source=rocm.reference("k", [".kpack/k_@GFXARCH@.kpack"], bundles=2))
    for target, keys in archives.items():
        build.write(f"site/pkg/.kpack/k_{target}.kpack", rocm.archive(target, *keys))


def test_kernels_in_kpack_archives(build, site, monkeypatch):
    _packed(build, gfx942=["k#0", "k#1"], gfx1100=["other#0"])

    assert judged_both_ways(build, site, gpus=["gfx942", "gfx1100", "gfx1151"]) == [
        (RULE, "error", "gfx1100"),
        (RULE, "error", "gfx1151"),
    ]
    assert "device package for gfx1151" in _only(site, "gfx1151").fix
    more = build.write("more.kpack", rocm.archive("gfx1151", "k#0", "k#1"))
    monkeypatch.setenv("ROCM_KPACK_PATH_PREFIX", str(more))
    assert judged(check(site, gpus=["gfx1151", "gfx942"])) == []


def test_a_near_empty_archive_hides_a_full_one(build, site):
    _packed(build, **{"gfx90a": ["k#0", "k#1"], "gfx90a:xnack-": ["other#0"]})
    finding = _only(site, "gfx90a:xnack-")

    assert (finding.severity, "hides" in finding.message) == ("error", True)
    assert judged(check(site, gpus=["gfx90a:xnack+"])) == []


@pytest.mark.parametrize(
    ("content", "why"),
    [(b"KPAK", "damaged"), (rocm.archive("gfx942", version=2), "newer")],
    ids=str,
)
def test_an_archive_that_cannot_be_read_is_not_checked(build, site, content, why):
    _packed(build)
    build.write("site/pkg/.kpack/k_gfx942.kpack", content)
    report = check(site, gpus=["gfx942"])

    assert (judged(report), why in unchecked(report)) == ([], True)


@pytest.mark.parametrize(
    ("options", "release"),
    [
        ({"source": '__asm__(".ident \\"AMD clang version 19 (x roc-6.4.4 25224)\\"");'}, "6.4"),
        ({"runpath": "/opt/rocm/lib:/opt/rocm/core-7.14/lib"}, "7.14"),
        ({}, "7"),
    ],
)
def test_the_release_is_told(build, options, release):
    source = options.get("source", "") + rocm.section("gfx942")
    needs = [build.library("rocm/libhipblas.so.3")]
    cuda.package(build, cudart=None, needs=needs, source=source, runpath=options.get("runpath"))

    assert gpuprobe.requires(build.root / "site").rocm.value == release


def test_diff_counts_only_the_gpus_that_are_lost(build):
    old = build.library("old/libk.so", rocm.section("gfx908 gfx90a:xnack- gfx1100"))
    new = build.library("new/libk.so", rocm.section("gfx90a gfx11-generic"))
    (change,) = gpuprobe.diff(old.parent, new.parent).architectures

    assert change[1:] == (("gfx90a", "gfx11-generic"), ("gfx908",))


def test_a_rebuild_for_one_more_gpu_is_no_worse(build):
    old, new = (
        build.library(f"{name}/libk.so", flags=[rocm.compiled(build, "k", targets)])
        for name, targets in (("old", "gfx90a"), ("new", "gfx90a gfx942"))
    )
    difference = gpuprobe.diff(old.parent, new.parent)

    assert (difference.architectures[0].added, difference.worse) == (("gfx942",), False)


def test_requirements_without_the_new_key_open_and_are_not_checked(build, site):
    rocm.package(build, "gfx942")
    document = gpuprobe.requirements_document(gpuprobe.requires(site))
    del document["builds"][0]["cuda"]["amd_code"]
    report = check(build.write("old.json", json.dumps(document)), gpus=["gfx90a"])

    assert document["gpu_architectures"][0]["names"] == ["gfx942"]
    assert "save them again" in unchecked(report)
