"""The tables, against themselves and against the one toolkit at hand."""

import subprocess

import pytest

from gpuprobe.gpu import declared
from gpuprobe.gpu.nvidia import toolkits
from gpuprobe.gpu.nvidia.capabilities import capability, runs_on
from gpuprobe.gpu.nvidia.gpus import parse_architectures
from gpuprobe.model.cuda import Arch
from gpuprobe.model.version import Version as V
from gpuprobe.tables import table
from tests.support import cuda


def test_releases_are_in_order():
    for column in zip(*(each[:3] for each in toolkits.releases()), strict=True):
        assert list(column) == sorted(column)


@pytest.mark.parametrize(
    ("release", "driver"),
    [
        ("10.1", "418.39"),
        ("11.0", "450.51.05"),
        ("11", "450.80.02"),
        ("11.8", "450.80.02"),
        ("12.9", "525"),
        ("13.9", "580"),
        ("14.0", None),
    ],
)
def test_minimum_driver(release, driver):
    assert toolkits.minimum_driver(V(release)) == (driver and V(driver))


@pytest.mark.parametrize(
    ("driver", "release"),
    [("430.64", "10.1"), ("570", "12.8"), ("570.124.06", "12.8"), ("900", None), ("340", None)],
)
def test_cuda_level(driver, release):
    assert toolkits.cuda_level(V(driver)) == (release and V(release))


def test_compiler_limits_of_the_table_are_the_headers():
    cuda.run("nvcc", "--version")
    header = (cuda.TOOLKIT / "include/crt/host_config.h").read_text()

    assert toolkits.compiler_limits(None, header) == toolkits.compiler_limits(V("13.0")) == (15, 20)
    assert toolkits.compiler_limits(V("9.1"), header).gcc == 15
    assert toolkits.compiler_limits(V("9.1")).gcc == 6
    assert toolkits.compiler_limits(V("14.0")) == (None, None)


def test_the_capabilities_of_13_0_are_those_that_its_nvcc_lists():
    rows = [
        capability(int(number)) for number in table("gpu/nvidia/capabilities.toml")["capabilities"]
    ]
    listed = {f"sm_{r.number}" for r in rows if r.since <= V("13.0") <= (r.until or V("99"))}

    assert listed == set(cuda.run("nvcc", "--list-gpu-code").split())


@pytest.mark.parametrize("ptx", ["80", "90", "90a", "100a", "100f", "103f", "120f"])
def test_ptx_runs_where_ptxas_compiles_it(ptx, build):
    cuda.run("ptxas", "--version")
    source = build.write("k.ptx", f".version 9.0\n.target sm_{ptx}\n.address_size 64\n")
    (arch,) = parse_architectures(f"compute_{ptx}")
    for gpu in (75, 80, 89, 90, 100, 103, 110, 120, 121):
        suffix = arch.suffix if gpu == arch.number else ""
        command = [
            cuda.TOOLKIT / "bin/ptxas",
            f"-arch=sm_{gpu}{suffix}",
            source,
            "-o",
            f"{source}.o",
        ]

        assert runs_on(arch, gpu) == (subprocess.run(command, capture_output=True).returncode == 0)


@pytest.mark.parametrize(
    ("arch", "gpus"),
    [
        (Arch(70), [70, 75]),
        (Arch(80), [80, 86, 89]),
        (Arch(86), [86, 89]),
        (Arch(87), [87]),
        (Arch(100, "a"), [100]),
        (Arch(100, "f"), [100, 103]),
        (Arch(101), [101, 110]),
        (Arch(120), [120, 121]),
    ],
)
def test_machine_code(arch, gpus):
    every = (70, 72, 75, 80, 86, 87, 89, 90, 100, 101, 103, 110, 120, 121)

    assert [gpu for gpu in every if runs_on(arch, gpu, V("13.0"))] == gpus


def test_orin_runs_desktop_code_from_13_2():
    assert runs_on(Arch(80), 87, V("13.2"))


@pytest.mark.parametrize(
    ("source", "claim"),
    [
        ("cuda: Optional[str] = '13.0'\nhip: Optional[str] = None", ("cuda", V("13.0"))),
        ('cuda = "10.1"', ("cuda", V("10.1"))),
        ("cuda = None\nhip = '6.3.42131-fa1d09cbd'", ("rocm", V("6.3"))),
        ("__version__ = '2.9.0+cpu'\ncuda = None", ("cpu", None)),
        ("__version__ = '0.29.1+cu130'\nif x:\n    cuda = x", ("cuda", V("13.0"))),
        ("__version__ = '1.0+cu92'", ("cuda", V("9.2"))),
        ("__version__ = '1.0+cu12'", ("cuda", V("12"))),
        ("__version__ = '1.0'", None),
    ],
)
def test_version_files(source, claim):
    assert declared.of_version_file(source) == claim


@pytest.mark.parametrize(
    ("name", "release"),
    [
        ("cuda12.8-libcublas-12.8.4.1-lib", "12.8"),
        ("cuda_cudart-12.4.127", "12.4"),
        ("cudatoolkit-11.8.0", "11.8"),
        ("libcublas-12.4.5.8", None),
    ],
)
def test_store_names(name, release):
    assert declared.of_store_path(f"/nix/store/{'a' * 32}-{name}/lib") == (release and V(release))
