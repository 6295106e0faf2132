"""The fat binary reader, against what nvcc wrote and what cuobjdump lists."""

import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuprobe.elf.file import read_elf
from gpuprobe.gpu.nvidia.fatbin import DamagedFatBinaryError, read_containers
from gpuprobe.gpu.nvidia.kernels import read_kernels, toolkit_of
from gpuprobe.gpu.traits import Traits
from gpuprobe.model import limits
from gpuprobe.model.cuda import arch_names
from gpuprobe.model.version import Version
from tests.support import cuda
from tests.support.builder import Builder

ALL_FORMS = "sm_75 sm_90a sm_100f sm_120 compute_80 compute_90a compute_100f"


def _targets(kernels):
    return [(arch_names(t.arch for t in each.targets), each.number) for each in kernels.containers]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    build = Builder(tmp_path_factory.mktemp("nvcc"))
    output = build.root / "kernel.o"
    code = "-gencode=arch=compute_90,code=[sm_90,compute_90]"
    cuda.nvcc("-c", code, build.write("kernel.cu", cuda.KERNEL), "-o", output)
    return output


@pytest.mark.parametrize("compress", [None, "none", "size", "speed"])
def test_every_form_of_target_and_compression(build, compress):
    code = cuda.container(ALL_FORMS, isa="8.8", compress=compress)
    library = build.library("libk.so", cuda.section(code, "sm_86"))
    elf = read_elf(library)

    first, second = read_containers(elf)

    assert sorted(str(each.arch) for each in first) == sorted(ALL_FORMS.split())
    assert {(each.major, each.minor) for each in first if each.arch.ptx} == {(8, 8)}
    assert all(each.zstd for each in first) == (compress == "size")
    assert cuda.as_cuobjdump_counts([first, second]) == cuda.cuobjdump(library)


@pytest.mark.parametrize("compress", ["size", "speed"])
def test_packed_code_unpacks_to_what_was_packed(build, compress):
    code = [cuda.container("sm_80", compress=each) for each in ("none", compress)]
    elf = read_elf(build.library("libk.so", cuda.section(*code)))

    (plain,), (packed,) = read_containers(elf)

    assert packed.stored < plain.stored
    assert packed.content(elf.source) == plain.content(elf.source)


@pytest.mark.parametrize("compress", [None, "size", "speed"])
@pytest.mark.parametrize("targets", ["sm_80 sm_120", "compute_80"])
def test_containers_without_kernels_are_left_out(build, targets, compress):
    empty, real = (
        cuda.container(each, kernel=kernel, compress=compress)
        for each, kernel in ((targets, False), ("sm_90", True))
    )
    elf = read_elf(build.library("libk.so", cuda.section(empty, real, real)))

    assert _targets(read_kernels(elf)) == [(["sm_90"], 2)]


def test_linking_with_nvcc_adds_an_architecture_that_does_not_count(build, compiled):
    library = build.root / "libk.so"
    cuda.nvcc("-shared", compiled, "-o", library)
    elf = read_elf(library)
    kernels = read_kernels(elf)

    assert "sm_75" in cuda.cuobjdump(library)
    assert cuda.as_cuobjdump_counts(read_containers(elf)) == cuda.cuobjdump(library)
    assert _targets(kernels) == [(["sm_90", "compute_90"], 1)]
    assert toolkit_of(elf, kernels) == Version("13.0")


def test_relocatable_ptx_is_kept_apart(build):
    source, library = build.write("kernel.cu", cuda.KERNEL), build.root / "libk.so"
    cuda.nvcc("-shared", "-rdc=true", "-arch=sm_80", source, "-o", library)

    kernels = read_kernels(read_elf(library))

    assert _targets(kernels) == [(["sm_80"], 1)]
    assert "compute_80" in arch_names(kernels.unlinked)


@pytest.mark.parametrize("strip", [[], ["-Xlinker=--strip-all"]])
def test_a_static_runtime_and_its_version(build, compiled, strip):
    static, shared = build.root / "libstatic.so", build.root / "libshared.so"
    cuda.nvcc("-shared", *strip, compiled, "-o", static)
    cuda.nvcc("-shared", "-cudart=none", compiled, "-l:libcudart.so.13", "-o", shared)

    assert Traits(read_elf(static)).runtime_version == Version("13.0")
    assert not Traits(read_elf(shared)).static_runtime
    assert Traits(read_elf(cuda.CUDART)).runtime_version.text == "13.0"


def test_a_static_runtime_without_kernels(build):
    source = "int cudaFree(void *); int start(void) { return cudaFree(0); }"
    flags = [cuda.TOOLKIT / "lib/libcudart_static.a", "-s"]
    traits = Traits(read_elf(build.library("libk.so", source, flags=flags)))

    assert traits.uses_cuda
    assert traits.runtime_version == Version("13.0")


def test_padding_between_containers(build):
    elf = read_elf(build.library("libk.so", cuda.section("sm_80", bytes(24), "sm_90", bytes(8))))

    assert [str(each[0].arch) for each in read_containers(elf)] == ["sm_80", "sm_90"]


@pytest.mark.parametrize(
    ("at", "layout", "value"),
    [
        (0, "<I", 7),
        (4, "<H", 2),
        (6, "<H", 0),
        (8, "<Q", 1 << 60),
        (8, "<Q", 24),
        (20, "<I", 0),
        (24, "<Q", 1 << 60),
        (32, "<I", 1 << 30),
        (44, "<I", 0),
    ],
)
def test_damage_is_refused(build, at, layout, value):
    damaged = bytearray(cuda.container("sm_80"))
    struct.pack_into(layout, damaged, at, value)
    elf = read_elf(build.library("libk.so", cuda.section("sm_90", bytes(damaged))))

    with pytest.raises(DamagedFatBinaryError):
        read_containers(elf)


def test_too_many_entries(build, monkeypatch):
    monkeypatch.setattr(limits, "FAT_BINARY_ENTRIES", 5)
    elf = read_elf(build.library("libk.so", cuda.section(*["sm_80 sm_90"] * 3)))

    with pytest.raises(DamagedFatBinaryError, match="more than 5 entries"):
        read_containers(elf)


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    code = [cuda.container("sm_80 compute_80", compress=each) for each in ("size", "speed")]
    return Builder(tmp_path_factory.mktemp("fuzz")).library("libk.so", cuda.section(*code))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.integers(0, 100) | st.integers(0, 2500), st.binary(min_size=1, max_size=8)),
        max_size=4,
    )
)
def test_any_damage_gives_kernels_or_a_reason(victim, changes):
    found = read_elf(victim).sections[".nv_fatbin"]
    data = bytearray(victim.read_bytes())
    for at, value in changes:
        start = found.offset + at % (found.size - 8)
        data[start : start + len(value)] = value
    (mutant := victim.with_name("libmutant.so")).write_bytes(data)
    traits = Traits(read_elf(mutant))

    assert (traits.kernels is None) == bool(traits.unread)
    assert traits.toolkit is None or traits.kernels
