"""Versions and stubs, read from compiled code. tests/real holds them against NVIDIA's files."""

import struct
import subprocess
import zlib

import pytest
import zstandard

from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.amd.bundles import amd_targets
from gpuprobe.gpu.nvidia import components, stubs
from gpuprobe.model.version import Version as V
from tests.support import cuda
from tests.support.programs import require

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


def _bundle(*names):
    rows = b"".join(struct.pack("<3Q", 4096, 0, len(each)) + each for each in names)
    return b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names)) + rows


BUNDLE = _bundle(b"host-x86_64-unknown-linux", b"hipv4-amdgcn-amd-amdhsa--gfx942")


@pytest.mark.parametrize(
    ("content", "targets"),
    [
        (b"CCOB\2\0\1\0" + bytes(16) + zstandard.compress(BUNDLE), ("gfx942",)),
        (b"CCOB\3\0\0\0" + bytes(24) + zlib.compress(BUNDLE), ("gfx942",)),
        (b"CCOB\2\0\1\0" + bytes(40), ()),
        (BUNDLE[:24] + b"\xff" * 64, ()),
    ],
)
def test_packed_and_damaged_hip_bundles(build, content, targets):
    library = build.library("libk.so", cuda.section(content, name=".hip_fatbin"))

    assert amd_targets(read_elf(library)) == targets


def test_a_bundle_that_clang_made(build):
    bundler = [require("clang"), "-print-prog-name=clang-offload-bundler"]
    require(subprocess.check_output(bundler, text=True).strip())
    source = build.write(
        "k.hip",
        """
        struct dim3 { unsigned x, y, z; };
        extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
        __attribute__((global)) void store(int *place) { *place = 1; }
        """,
    )
    flags = ["--offload-arch=gfx90a:xnack-", "--offload-arch=gfx1030", "-nogpulib", "-nogpuinc"]
    subprocess.run(
        [require("clang"), "-fPIC", "-c", *flags, source, "-o", f"{source}.o"], check=True
    )
    library = build.library("libk.so", flags=[f"{source}.o"])

    assert amd_targets(read_elf(library)) == ("gfx1030", "gfx90a:xnack-")
