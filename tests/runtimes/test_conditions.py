"""The grammar of NVIDIA_REQUIRE_*, and the variables around it."""

import pytest

from gpuprobe.model.container import Runtime
from gpuprobe.model.host import Driver, Gpu
from gpuprobe.model.version import Version
from gpuprobe.runtimes.conditions import evaluate
from gpuprobe.runtimes.variables import capabilities, requirements

H100, GEFORCE, T4 = Gpu("H100", 90), Gpu("NVIDIA GeForce RTX 4090", 89), Gpu("Tesla T4", 75)
BRANCHES = "cuda>=12.8 " + " ".join(
    f"brand={brand},driver>={branch},driver<{branch + 1}"
    for branch in (535, 550)
    for brand in ("unknown", "tesla", "nvidia", "quadro")
)


@pytest.mark.parametrize(
    ("condition", "driver", "gpus", "answer"),
    [
        (BRANCHES, "570.26", [GEFORCE], "MET"),
        (BRANCHES, "570.26", None, "MET"),
        (BRANCHES, "550.54.15", [H100], "MET"),
        (BRANCHES, "550", [H100], "MET"),
        (BRANCHES, "550.54.15", [GEFORCE], "UNMET"),
        (BRANCHES, "550.54.15", [H100, GEFORCE], "UNMET"),
        (BRANCHES, "550.54.15", [Gpu("sm_89", 89)], "UNKNOWN"),
        (BRANCHES, "550.54.15", None, "UNKNOWN"),
        (BRANCHES, "545.23.06", None, "UNMET"),
        (BRANCHES, None, [H100], "UNKNOWN"),
        ("cuda>=12.8", "999.1", None, "MET"),
        ("cuda>=99", "999.1", None, "UNKNOWN"),
        ("CUDA=12.8.0,Driver!=570.124", "570.26", None, "MET"),
        ("driver>570.124", "570.26", None, "UNMET"),
        ("arch>=8.0", None, [H100, T4], "UNMET"),
        ("arch>=7.5,brand!=GeForce", None, [H100, T4], "MET"),
        ("  ", "570.26", None, "MET"),
        ("cuda>=12.8, ", "570.26", None, "MET"),
        ("cuda >= 12.8", "570.26", None, "INVALID"),
        ("cuda==12.8", "570.26", None, "INVALID"),
        ('"cuda>=12.8"', "570.26", None, "INVALID"),
        ("brand>tesla", "570.26", [H100], "INVALID"),
        ("cuda>=12.8 nonsense", "570.26", None, "MET"),
        ("cuda>=12.8 nonsense", None, None, "UNKNOWN"),
    ],
)
def test_conditions(condition, driver, gpus, answer):
    assert evaluate(condition, Driver(driver and Version(driver)), gpus).name == answer


@pytest.mark.parametrize(
    ("variables", "runtime", "expected"),
    [
        ({"NVIDIA_REQUIRE_X": "a", "NVIDIA_REQUIRE_JETPACK_HOST_MOUNTS": "b"}, "legacy", ["a"]),
        ({"CUDA_VERSION": "12.4.1"}, "legacy", ["cuda>=12.4"]),
        ({"CUDA_VERSION": "12.4.1"}, "enroot", []),
        ({"CUDA_VERSION": "12.4.1", "NVIDIA_REQUIRE_CUDA": "a"}, "legacy", ["a"]),
        ({"NVIDIA_REQUIRE_X": "a", "NVIDIA_DISABLE_REQUIRE": "true"}, "legacy", []),
        ({"NVIDIA_REQUIRE_X": "a", "NVIDIA_DISABLE_REQUIRE": "false"}, "legacy", ["a"]),
        ({"NVIDIA_REQUIRE_X": "a", "NVIDIA_DISABLE_REQUIRE": "false"}, "enroot", []),
    ],
)
def test_which_variables_count(variables, runtime, expected):
    assert list(requirements(variables, Runtime(runtime)).values()) == expected


def test_default_capabilities():
    assert capabilities({}, Runtime.LEGACY) == ("compute", "utility")
    assert capabilities({}, Runtime.ENROOT) == ("utility",)
    assert "video" in capabilities({"CUDA_VERSION": "12.4.1"}, Runtime.LEGACY)
