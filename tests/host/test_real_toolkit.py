"""The probe and `host --check`, held against NVIDIA's own nvcc and ptxas."""

import os
import re

import pytest

from gpuprobe.api.host import check_host, probe_host
from gpuprobe.tables import table, text
from tests.support.cuda import TOOLKIT, run
from tests.support.machines import script
from tests.support.oracles import run_error


@pytest.fixture(autouse=True)
def _nvcc(monkeypatch):
    run("nvcc", "--version")
    for name in ("CUDA_HOME", "CUDAHOSTCXX", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(("major", "refused"), [(15, False), (16, True)])
def test_host_compiler_agrees_with_nvcc(build, monkeypatch, major, refused):
    gcc = script(build, "gcc", f'exec gcc -U__GNUC__ -D__GNUC__={major} "$@"')
    monkeypatch.setenv("NVCC_CCBIN", str(gcc))

    said = run_error(TOOLKIT / "bin/nvcc", "-E", build.write("empty.cu"))
    rules = [each.rule for each in check_host(toolkit=TOOLKIT).errors]

    assert ("unsupported GNU version" in said) == refused
    assert rules == (["host-compiler"] if refused else [])


def test_the_toolkit_is_found_behind_a_wrapper(build, monkeypatch):
    wrapper = script(build, "usr/bin/nvcc", f'exec {TOOLKIT}/bin/nvcc "$@"')
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")

    toolkit = probe_host().toolkit

    assert (toolkit.folder, str(toolkit.version)) == (str(TOOLKIT), "13.0")
    assert "cuBLAS" in toolkit.lacks and "nvvm" not in toolkit.lacks


@pytest.mark.parametrize("arch", ["sm_75", "sm_90", "sm_120"])
def test_the_smoke_kernel_assembles(build, arch):
    cubin = build.root / "smoke.cubin"

    run("ptxas", f"-arch={arch}", build.write("smoke.ptx", text("host/smoke.ptx")), "-o", cubin)

    assert b".text.smoke" in cubin.read_bytes()


def test_the_errors_are_named_as_in_cuda_h():
    declared = re.findall(r"(CUDA_ERROR_\w+) += (\d+)", (TOOLKIT / "include/cuda.h").read_text())

    listed = {(row[0], code) for code, row in table("host/cuda_errors.json")["rows"].items()}

    assert listed <= set(declared)
