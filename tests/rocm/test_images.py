"""Container images on AMD's GPUs."""

import errno
import json

import pytest

import gpuprobe
from gpuprobe.host import live
from gpuprobe.model.rocm import KFD, AmdGpu, ClosedDevice
from tests.support import cuda, images, rocm
from tests.support.cuda import judged
from tests.support.images import SITE, files_in, layer, python_layer

RULE, OVERRIDE = "gpu-unsupported", "HSA_OVERRIDE_GFX_VERSION"
LIBRARIES = "opt/rocm/lib"


@pytest.fixture
def image(build, tmp_path):
    """A package for gfx942, gfx90a and gfx1030, with a rocBLAS that lacks gfx90a."""
    needs = [
        build.library(f"root/{LIBRARIES}/{n}") for n in ("libamdhip64.so.6", "librocblas.so.4")
    ]
    for target in ("gfx942", "gfx1030"):
        build.write(f"root/{LIBRARIES}/rocblas/library/TensileLibrary_lazy_{target}.dat")
    source = rocm.section("gfx942 gfx90a gfx1030")
    build.extension(f"root/{SITE}/app/_C", source, needs=needs, runpath=f"/{LIBRARIES}")
    build.write(f"root/{SITE}/app/__init__.py", "from . import _C\n")
    layers = [python_layer(), layer(files_in(build.root / "root"))]
    return lambda *variables: images.oci_archive(tmp_path / "app.tar", layers, Env=variables)


def test_an_images_own_rocm_is_judged(image):
    path = image()
    report = gpuprobe.check(path, gpus=["MI300X"], require_gpu=True)

    assert (report.findings, report.not_checked) == ((), ())
    (finding,) = gpuprobe.check(path, gpus=["MI250"]).findings
    assert (finding.severity, finding.subject) == ("error", "gfx90a")
    assert finding.file.endswith(f"/{LIBRARIES}/librocblas.so.4")
    assert judged(gpuprobe.check(path, gpus=["H100"], driver="580.65.06", require_gpu=True)) == [
        (RULE, "error", "ROCm")
    ]


def test_the_override_is_the_images_and_not_this_shells(image, monkeypatch):
    monkeypatch.setenv(OVERRIDE, "10.3.0")
    (step,) = gpuprobe.fix(image(), gpus=["gfx1031"]).steps

    assert (step.dockerfile, step.verified) == (f"ENV {OVERRIDE}=10.3.0", False)
    monkeypatch.delenv(OVERRIDE)
    report = gpuprobe.check(image(f"{OVERRIDE}=10.3.0"), gpus=["gfx1031"])
    assert judged(report) == [(RULE, "note", OVERRIDE)]


def test_an_images_requirements_have_its_targets(image, build):
    needs = gpuprobe.requires(image())
    saved = build.write("needs.json", json.dumps(gpuprobe.requirements_document(needs)))

    assert needs.rocm.value == "6"
    assert judged(gpuprobe.check(saved, gpus=["MI250", "MI300X"]), RULE) == [
        (RULE, "error", "gfx90a")
    ]


def test_a_container_is_not_kept_from_the_devices_that_this_user_is(image, monkeypatch):
    fields = {
        "amd_gpus": (AmdGpu("MI300X", "gfx942", node=1),),
        "closed_devices": (ClosedDevice(KFD, errno.EACCES, "render", 109),),
    }
    monkeypatch.setattr(live, "_amd_fields", lambda system: fields)

    assert judged(gpuprobe.check(image(), driver="none", require_gpu=True)) == []


def test_a_cuda_image_on_amds_gpus_is_one_finding(build, tmp_path):
    build.extension(f"root/{SITE}/app/_C", cuda.section("sm_90"))
    build.write(f"root/{SITE}/app/__init__.py", "from . import _C\n")
    layers = [python_layer(), layer(files_in(build.root / "root"))]
    path = images.oci_archive(tmp_path / "a.tar", layers, Env=["NVIDIA_REQUIRE_CUDA=cuda>=12.4"])
    report = gpuprobe.check(path, gpus=["MI300X"], driver="none", require_gpu=True)

    assert judged(report) == [(RULE, "error", "CUDA")]
