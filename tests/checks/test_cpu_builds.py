"""Will it use the GPU? CPU builds of frameworks, in the summary and under --require-gpu."""

import pytest

import gpuprobe
from tests.support import cuda
from tests.support.fleet import save

GATE = {"gpus": "H100", "driver": "580.65.06", "require_gpu": True}
BUILD_INFO = "tensorflow/python/platform/build_info.py"
CPU = {
    "torch": ("torch/version.py", "cuda: Optional[str] = None\nhip = None\n"),
    "jax": ("jaxlib/version.py", ""),
    "tensorflow": (BUILD_INFO, "[('is_cuda_build', False), ('is_rocm_build', False)]"),
    "onnxruntime": ("onnxruntime/capi/onnxruntime_pybind11_state.so", None),
}
GPU = [
    ("torch", "torch/version.py", "cuda = None\nxpu = '20250101'\n"),
    ("torch", "torch/version.py", "cuda = None\nhip = '6.3'\n"),
    ("jax", "jax_plugins/xla_cuda12/__init__.py", ""),
    ("tensorflow", BUILD_INFO, "[('is_cuda_build', False), ('is_rocm_build', True)]"),
    ("onnxruntime", "onnxruntime/capi/libonnxruntime_providers_cuda.so", None),
]


def add(build, name, path, text):
    build.write(f"site/{name}/__init__.py")
    build.library(f"site/{path}") if text is None else build.write(f"site/{path}", text)
    build.extension("site/other/_C")
    return build.root / "site"


def judged(path, **options):
    report = gpuprobe.check(path, **GATE, **options)
    return [each[1:] for each in cuda.judged(report, "unexpected-build")]


@pytest.mark.parametrize("name", CPU)
def test_a_cpu_build_is_named_and_fails_the_gate(build, name):
    site = add(build, name, *CPU[name])
    plain = gpuprobe.check(site)

    assert f"CPU only ({name})" in plain.paths[0].summary
    assert not cuda.judged(plain, "unexpected-build")
    assert judged(site) == judged(save(build.root / "saved.json", site)) == [("error", name)]


@pytest.mark.parametrize(("name", "path", "text"), GPU)
def test_a_gpu_build_is_not_called_cpu_only(build, name, path, text):
    add(build, name, *CPU[name])
    site = add(build, name, path, text)

    assert "CPU only" not in gpuprobe.check(site).paths[0].summary
    assert judged(site) == []


def test_beside_a_gpu_framework_it_matters_only_where_it_is_imported(build):
    cuda.package(build, "sm_90", name="torch")
    site = add(build, "onnxruntime", *CPU["onnxruntime"])

    assert judged(site) == [("note", "onnxruntime")]
    assert judged(site, expect="cuda") == [("note", "cuda")]
    assert judged(site, imports="torch") == []
    assert judged(site, imports=["torch", "onnxruntime"]) == [("error", "onnxruntime")]


def test_a_companion_does_not_stand_in_for_its_framework(build):
    cuda.package(build, "sm_90", name="triton")

    assert judged(add(build, "torch", *CPU["torch"])) == [("error", "torch")]


def test_an_expectation_leaves_one_finding(build):
    site = add(build, "torch", *CPU["torch"])

    assert judged(site, expect="cuda") == [("error", "cuda")]
    assert judged(site, expect="cpu") == []
