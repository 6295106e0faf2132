"""Versions and stubs, read from compiled code. tests/real holds them against NVIDIA's files."""

import pytest

from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.nvidia import components, stubs
from gpuprobe.model.version import Version as V
from tests.support import cuda

COMPILERS = ["gcc", "aarch64-linux-gnu-gcc"]
NCCL = "int ncclGetVersion(int *v) { if (!v) return 4; *v = %d; return 0; }"


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("component", "name", "source", "version"),
    [
        ("NCCL", "libnccl.so.2", NCCL % 23007, "2.30.7"),
        ("NCCL", "libnccl.so.2", NCCL % 2408, "2.4.8"),
        ("NCCL", "libtorch.so", NCCL % 22005, "2.20.5"),
        ("NCCL", "libnccl.so.2", 'char *v = "NCCL version 2.20.5+cuda12.4";', "2.20.5"),
        ("NCCL", "libnccl.so.2", NCCL % 30101, None),
        ("cuDNN", "libcudnn.so.8", cuda.returning("cudnnGetVersion", 8907), "8.9.7"),
        ("cuDNN", "libcudnn_graph.so.9", cuda.returning("cudnnGetVersion", 92400), "9.24.0"),
        ("cuDNN", "libcudnn_ops.so.9", "const int cudnn_ops_infer_version = 90100;", "9.1.0"),
        ("cuDNN", "libcudnn.so.9", cuda.returning("cudnnGetVersion", 9000), None),
        ("TensorRT", "libnvinfer.so.10", cuda.returning("getInferLibVersion", 100501), "10.5.1"),
        ("TensorRT", "libnvinfer.so.8", cuda.returning("getInferLibVersion", 8601), "8.6.1"),
    ],
)
def test_library_versions(build, compiler, component, name, source, version):
    elf = read_elf(build.library(name, source, flags=["-O2"], compiler=compiler))

    assert components.library_version(component, elf) == (version and V(version))


def test_two_plausible_numbers_are_no_version(build):
    source = "int old; long cudnnGetVersion(void) { return old ? 90100 : 91000; }"
    elf = read_elf(build.library("libcudnn_graph.so.9", source))

    assert components.library_version("cuDNN", elf) is None


@pytest.mark.parametrize("compiler", COMPILERS)
def test_what_torch_was_compiled_against(build, compiler):
    source = cuda.returning("_ZN5torch4cuda4nccl7versionEv", "2L << 32 | 27 << 16 | 5")
    source += '__attribute__((visibility("hidden"))) '
    source += cuda.returning("_ZNK2at4cuda6detail9CUDAHooks12versionCuDNNEv", 91002)
    elf = read_elf(build.library("libtorch_cuda.so", source, flags=["-O2"], compiler=compiler))

    assert components.compiled_against("NCCL", elf, thorough=False) == V("2.27.5")
    assert components.compiled_against("cuDNN", elf, thorough=False) == V("9.10.2")


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize(
    ("source", "flags", "stub"),
    [
        ("int cuInit(int flags) { return -1; }", ["-nostdlib"], True),
        ("int cuInit(int flags) { return 34; }", ["-O2"], True),
        (
            'char *text = "CUDA driver is a stub library"; int cuInit(int f) { return 100; }',
            [],
            False,
        ),
        ('char *nvmlInit_v2(void) { return "libnvidia-ml.so is a stub library"; }', [], True),
        ("int nvmlInit_v2(void) { return 9; }", [], False),
        ("int other(void) { return 34; }", ["-nostdlib"], False),
    ],
)
def test_stubs(build, compiler, source, flags, stub):
    library = build.library("libany.so", source, flags=flags, compiler=compiler)

    assert stubs.is_stub(read_elf(library)) == stub


def test_a_drivers_version_is_in_its_name_or_its_banner(build):
    banner = 'char *a = "560.19", *b = "Version 575.57.08. Copyright (c) NVIDIA";'

    assert stubs.driver_version(read_elf(build.library("libcuda.so.580.142"))) == V("580.142")
    assert stubs.driver_version(read_elf(build.library("libcuda.so.1", banner))) == V("575.57.08")
    assert stubs.driver_version(read_elf(build.library("libcuda.so.1.1"))) is None
