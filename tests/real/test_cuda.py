"""The CUDA rules on PyPI's torch, and on NVIDIA's own stubs and driver library."""

import shutil

import pytest

from gpuprobe import check
from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.nvidia import driver_functions, stubs
from gpuprobe.gpu.nvidia.fatbin import read_containers
from gpuprobe.gpu.nvidia.runtime import stored_version
from gpuprobe.model.version import Version
from gpuprobe.resolve.gpu.facts import gather_cuda
from tests.support import cuda
from tests.support.environments import environment, python_of, site_packages
from tests.support.findings import errors, warnings
from tests.support.oracles import run_error
from tests.support.resolving import resolved

pytestmark = pytest.mark.real

DRIVER = "580.65.06"
SUMMARY = "CUDA 13.0, sm_75 sm_80 sm_86 sm_90 sm_100 sm_120, driver 580 or newer"


@pytest.mark.parametrize("gpu", ["T4", "H100", "RTX 5090"])
def test_torch_passes(gpu):
    report = check(environment("torch-cuda"), gpus=[gpu], driver=DRIVER, expect="cuda=13.0")

    assert errors(report) == []
    others = [each for each in warnings(report) if each[0] not in ("missing-library", "load-order")]
    assert others == ([("gpu-unsupported", "sm_75")] if gpu == "T4" else [])  # torch.linalg
    assert report.paths[0].summary == SUMMARY


def test_torch_fails_on_a_v100():
    report = check(environment("torch-cuda"), gpus=["V100"], driver=DRIVER)

    assert errors(report) == [("gpu-unsupported", "sm_70")]
    assert {each.rpartition("/")[2] for each in report.errors[0].details["files"]} >= {
        "libtorch_cuda.so",
        "_C_stable.so",
    }


def test_torch_fails_on_driver_570_as_it_really_does_on_575():
    venv, compat = environment("torch-cuda"), environment("cuda-driver") / "cuda-compat"
    code = "import torch; torch.cuda.init()"

    assert "too old" in run_error(python_of(venv), "-c", code, LD_LIBRARY_PATH=compat)
    for driver in ("570", "575.57.08"):
        (finding,) = check(venv, gpus=["H100"], driver=driver).errors
        assert finding.rule == "driver-too-old"
        assert "needs driver 580 or newer" in finding.message


def test_expectations_of_real_builds():
    listed = "7.5;8.0;8.6;9.0;10.0;12.0"

    assert errors(check(environment("torch-cuda"), expect_arch=listed)) == []
    assert errors(check(environment("torch-cuda"), expect_arch="8.9"))[0][1] == "sm_89"
    for name in ("torch-cpu", "conda"):
        assert errors(check(environment(name), expect="cuda")) == [("unexpected-build", "cuda")]
        assert errors(check(environment(name), expect="cpu")) == []


def _components(name):
    facts = gather_cuda(resolved(environment(name)), complete=True)
    known = (each for each in facts.needs.components if each.built)
    return {each.name: (str(each.built), str(each.loaded)) for each in known}


def test_components_are_those_that_torch_reports():
    code = """if True:
        import torch
        assert torch.backends.cudnn.version() == 92400 and torch.cuda.nccl.version() == (2, 30, 7)
    """
    assert run_error(python_of(environment("torch-cuda")), "-c", code) == ""
    assert _components("torch-cuda") == {
        "cuDNN": ("9.24.0", "9.24.0"),
        "NCCL": ("2.30.7", "2.30.7"),
    }


def test_an_old_torch_with_its_components_linked_in():
    report = check(environment("torch-1.4"), gpus=["V100"], driver="410.48")

    assert errors(report) == [("driver-too-old", "CUDA 10.1")]


@pytest.mark.parametrize(
    "name",
    [
        "torch/lib/libtorch_cuda_linalg.so",
        "torchvision/_C_stable.so",
        "nvidia/nccl/lib/libnccl.so.2",
    ],
)
def test_architectures_equal_cuobjdumps(name):
    """benchmarks/fat_binaries.py compares every library."""
    library = site_packages(environment("torch-cuda")) / name

    assert cuda.as_cuobjdump_counts(read_containers(read_elf(library))) == cuda.cuobjdump(library)


def test_nvidias_stubs_runtime_and_driver(tmp_path):
    parts = environment("cuda-driver")
    folder = parts / "targets/x86_64-linux/lib"
    driver = read_elf(shutil.copy(parts / "cuda-compat/libcuda.so.1", tmp_path))

    assert stubs.is_stub(read_elf(folder / "stubs/libcuda.so"))
    assert stubs.is_stub(read_elf(folder / "stubs/libnvidia-ml.so"))
    assert not stubs.is_stub(driver)
    assert stubs.driver_version(driver) == Version("575.57.08")
    assert stubs.forward_compatibility(driver) == (Version("12.9"), (535, 550, 560, 565, 570, 575))
    assert stored_version(read_elf(folder / "libcudart.so.12")) == Version("12.9")


def test_the_table_of_functions_is_what_the_real_driver_exports():
    path = environment("cuda-driver") / "cuda-compat/libcuda.so.1"
    names = (name.decode() for name in read_elf(str(path)).symbols.export_names)
    exported = {name for name in names if name in driver_functions.releases()}
    dated = {name for name, at in driver_functions.releases().items() if at <= Version("12.9")}

    assert len(exported) > 500 and exported <= dated
    assert dated - exported == {"cuWGLGetDevice", "cuEventCreateFromEGLSync"}  # Windows, Tegra
