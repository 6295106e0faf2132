"""AMD's GPUs by name, in profiles and in the kernel's topology, and fleets of both vendors."""

import errno
import json
import os
import shutil

import pytest

import gpuprobe
from gpuprobe import InputError, check
from gpuprobe.checks.registry import Stage, run
from gpuprobe.host.describe import describe
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.host.products import gpus_named
from gpuprobe.host.profile.reader import ProfileReader
from gpuprobe.report.host import rows
from gpuprobe.report.overview import host_matrix
from tests.support import cuda, machines, rocm
from tests.support.confined import confined
from tests.support.cuda import judged, judged_both_ways
from tests.support.findings import warnings

RULE = "gpu-unsupported"


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("AMD Instinct MI300X OAM", ["gfx942"]),
        ("8x mi250x", ["gfx90a"]),
        ("gpu:mi210:4", ["gfx90a"]),
        ("AMD Radeon RX7900 XTX", ["gfx1100"]),
        ("GFX90A:xnack-:sramecc+", ["gfx90a:sramecc+:xnack-"]),
        ("gfx90a;gfx942 gfx1100", ["gfx90a", "gfx942", "gfx1100"]),
        ("H100, MI300X", [90, "gfx942"]),
    ],
)
def test_names(typed, expected):
    assert [getattr(gpu, "target", None) or gpu.capability for gpu in gpus_named(typed)] == expected


@pytest.mark.parametrize(
    ("typed", "says"),
    [
        ("MI300Z", "unknown AMD GPU 'MI300Z'; did you mean MI300"),
        ("gfx943", "gfx942"),
        ("gfx11-generic", "did you mean gfx1100, gfx1101"),
        ("gfx1100:xnack+", "gfx1100 has no xnack"),
        ("H101", "did you mean H100"),
    ],
)
def test_an_unknown_name_gets_its_own_vendors(typed, says):
    with pytest.raises(InputError, match=says):
        gpus_named(typed)


def _machine(build, **variables):
    return describe(machines.system(build, **variables), None, OffLimits())


def _findings(machine, require_gpu=False):
    results = run(Stage.MACHINE, machine, require_gpu)
    return [each.finding() for each in results if hasattr(each, "finding")]


def test_the_topology_is_shown_saved_and_read_back(build):
    rocm.topology(build, 90402, 90010, 110501, 0)
    build.write("sys/class/drm/renderD128/device/product_name", "AMD Instinct MI300X OAM\n")
    machine = _machine(build)
    saved = json.dumps(gpuprobe.host_profile(machine))

    targets = [gpu.target for gpu in machine.host.amd_gpus]
    assert targets == ["gfx942:sramecc+", "gfx90a:sramecc+", "gfx1151", None]
    assert ("GPU", "AMD Instinct MI300X OAM, gfx942:sramecc+, 192.0 GiB") in rows(machine)
    assert ProfileReader().read(saved.encode(), "saved").amd_gpus == machine.host.amd_gpus
    assert "1234567890123456789" not in saved
    assert _findings(machine, require_gpu=True) == []


def test_a_container_has_only_the_gpus_that_it_has_files_for(build):
    rocm.topology(build, 90402, 90010)
    (build.root / "dev/dri/renderD128").unlink()
    assert [gpu.node for gpu in _machine(build).host.amd_gpus] == [2]

    for name in ("kfd", "dri/renderD129"):
        (build.root / "dev" / name).unlink()
    (finding,) = _findings(_machine(build), require_gpu=True)
    assert (finding.rule, finding.severity) == ("driver-unreachable", "error")
    assert "--device /dev/kfd --device /dev/dri" in finding.fix


def test_host_check_names_the_group_that_opens_the_devices(build):
    if os.geteuid() == 0:
        rocm.topology(build, 90402)
        for name in ("kfd", "dri/renderD128"):
            os.chown(build.root / "dev" / name, 1, 4321)
            os.chmod(build.root / "dev" / name, 0o660)
        expected = ["takes the group 4321", "usermod --append --groups 4321", "--group-add 4321"]
    else:  # Only root can give a file to a group that it is not in.
        rocm.topology(build, 90402)
        os.chmod(build.root / "dev/kfd", 0)
        expected = ["the mode 660"]
    prelude = f"""if True:
        from gpuprobe.host.system import LocalSystem
        LocalSystem.__new__.__defaults__ = ({str(build.root)!r},)
    """
    (outcome,) = confined(["host", "--check", "--require-gpu", "--format=json"], prelude=prelude)
    (finding,) = json.loads(outcome.text)["findings"]

    assert outcome.status == 1
    for words in (os.strerror(errno.EACCES), "/dev/kfd", *expected):
        assert words in finding["message"] + finding["fix"]


def test_an_accelerator_without_its_module_and_a_bad_override(build):
    machines.pci_device(build, "0000:05:00.0", vendor="0x1002", kind="0x120000")
    (finding,) = _findings(_machine(build))
    assert (finding.rule, "modprobe amdgpu" in finding.fix) == ("driver-missing", True)

    rocm.topology(build, 100301)
    (finding,) = _findings(_machine(build, HSA_OVERRIDE_GFX_VERSION="gfx1030"))
    assert (finding.rule, finding.severity) == (RULE, "error")


def test_an_integrated_gpu_beside_a_card_is_no_error(build):
    rocm.package(build, "gfx1100 gfx1030")
    gpus = [{"target": "gfx1100", "node": 1}, {"target": "gfx1036", "node": 2}]
    (finding,) = check(build.root / "site", hosts=cuda.profile(build, None, gpus)).findings

    assert (finding.severity, finding.subject) == ("warning", "gfx1036")
    assert "HIP_VISIBLE_DEVICES=0" in finding.fix
    assert "HSA_OVERRIDE_GFX_VERSION_2=10.3.0" in finding.fix


@pytest.mark.parametrize(("built", "gpu"), [("CUDA", "MI300X"), ("ROCm", "H100")])
def test_a_build_for_the_other_vendor_is_one_finding(build, built, gpu):
    cuda.package(build, "sm_90") if built == "CUDA" else rocm.package(build, "gfx942")
    site = build.root / "site"

    assert judged_both_ways(build, site, gpus=[gpu]) == [(RULE, "warning", built)]
    assert judged_both_ways(build, site, gpus=[gpu], require_gpu=True) == [(RULE, "error", built)]
    assert judged(check(site, gpus=["MI300X", "H100"], driver="580.65.06", require_gpu=True)) == []


def test_what_accepted_the_missing_driver_accepts_the_other_vendor(build):
    cuda.package(build, "sm_90")
    options = {"gpus": ["MI300X"], "driver": "none", "require_gpu": True}

    assert judged(check(build.root / "site", ignore=["driver-missing"], **options)) == []


def test_a_package_with_files_for_both_vendors_runs_on_either(build):
    build.write("site/both/__init__.py", "NAMES = ['libk_cuda.so', 'libk_rocm.so']")
    build.library("site/both/libk_cuda.so", cuda.section("sm_90"))
    build.library("site/both/libk_rocm.so", rocm.section("gfx942"))
    site, options = build.root / "site", {"driver": "580.65.06", "require_gpu": True}

    for gpu, expected in [("H100", []), ("MI300X", []), ("MI100", ["gfx908"])]:
        assert [f.subject for f in check(site, gpus=[gpu], **options).findings] == expected
    for gpu, built in (("H100", "CUDA"), ("MI300X", "ROCm")):
        assert check(site, gpus=[gpu]).paths[0].summary.startswith(built)


def test_the_variant_that_matters_is_the_one_for_the_hosts_gpus(build):
    build.write("site/both/__init__.py", "NAMES = ['libk_cpu.so', 'libk_cuda.so', 'libk_rocm.so']")
    build.library("site/both/libk_cpu.so")
    for vendor in ("cuda", "rocm"):
        build.library(f"site/both/libk_{vendor}.so", needs=[build.library(f"libof{vendor}.so")])

    for gpus, vendor in (("H100", "cuda"), ("MI300X", "rocm"), ("H100,MI300X", "cuda")):
        for driver in ("none", "580.65.06"):
            report = check(build.root / "site", gpus=[gpus], driver=driver)
            assert warnings(report) == [("missing-library", f"libof{vendor}.so")]


def test_a_rocm_that_is_not_installed_is_one_finding(build):
    build.write("site/pkg/__init__.py", "from . import _a, _b\n")
    for module, name in (("_a", "libamdhip64.so.7"), ("_b", "librocblas.so.5")):
        build.extension(
            f"site/pkg/{module}", needs=[build.library(f"elsewhere/{name}")], runpath=""
        )
    shutil.rmtree(build.root / "elsewhere")
    (finding,) = check(build.root / "site", gpus=["MI300X"]).findings

    assert sorted(finding.details["libraries"]) == ["libamdhip64.so.7", "librocblas.so.5"]
    assert "install ROCm's shared libraries" in finding.fix


def test_a_required_gpu_needs_the_back_end_of_the_hosts_vendor(build):
    source = "".join(f"try:\n import pkg.{m}\nexcept ImportError:\n pass\n" for m in ("_a", "_n"))
    build.write("site/pkg/__init__.py", source)
    for module, name in (("_a", "libamdhip64.so.7"), ("_n", "libcudart.so.9")):
        build.extension(
            f"site/pkg/{module}", needs=[build.library(f"elsewhere/{name}")], runpath=""
        )
    shutil.rmtree(build.root / "elsewhere")

    for gpu, needed in (("MI300X", "libamdhip64.so.7"), ("H100", "libcudart.so.9")):
        report = check(build.root / "site", gpus=[gpu], driver="580.65.06", require_gpu=True)
        assert [each.subject for each in report.errors] == [needed]


def test_a_required_gpu_and_a_profile_that_was_saved_before_amds_were_probed(build):
    rocm.package(build, "gfx942")
    site = build.root / "site"
    profile = gpuprobe.host_profile(_machine(build)) | {"libraries": None, "libc": None}
    saved = build.write("new.json", json.dumps(profile))
    del profile["about"]["gpu_vendors"]
    earlier = build.write("old.json", json.dumps(profile))

    for host, severity in ((saved, "error"), (earlier, "warning")):
        found = judged(check(site, hosts=[host], require_gpu=True))
        assert found == [("driver-missing", severity, "/dev/kfd")]


def test_a_fleet_of_both_vendors_is_one_table_with_a_finding_for_each_cause(build):
    cuda.package(build, "sm_90")
    fleet = {
        "v100": {"cpu": "x86-64-v3", "driver": "580.65.06", "gpus": ["V100"]},
        "h100": {"cpu": "x86-64-v4", "driver": "580.65.06", "gpus": ["H100"]},
        "mi300x": {"cpu": "x86-64-v4", "driver": None, "gpus": ["8x MI300X"]},
        "gh200": {"cpu": "grace", "driver": "580.65.06", "gpus": ["GH200"]},
    }
    hosts = [build.write(f"{name}.json", json.dumps(each)) for name, each in fleet.items()]
    report = check(build.root / "site", hosts=hosts, require_gpu=True)

    assert sorted((each.host, each.rule, each.severity) for each in report.findings) == [
        ("gh200", "wrong-architecture", "error"),
        ("mi300x", RULE, "error"),
        ("v100", RULE, "error"),
    ]
    assert [row[-1].text for row in host_matrix(report).rows] == ["FAIL", "PASS", "FAIL", "FAIL"]
