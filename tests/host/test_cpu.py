"""The CPUID probe, against the kernel, py-cpuinfo and emulated CPUs."""

import json
import mmap
import sys
from pathlib import Path

import pytest

from gpuprobe.cpu.names import parse_cpu
from gpuprobe.cpu.x86_64 import levels
from gpuprobe.cpu.x86_64.features import known
from gpuprobe.host.cpu import describe, probe_cpu
from tests.support.emulator import emulate

IN_LEVELS = levels.features_of(4)


def test_this_machine_as_the_kernel_sees_it():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    flags = next(line for line in lines if line.startswith("flags")).split()

    assert probe_cpu().features & IN_LEVELS == known(flags) & IN_LEVELS


@pytest.mark.parametrize(
    ("model", "level"),
    [
        ("Opteron_G3", "x86-64"),
        ("Nehalem", "x86-64-v2"),
        ("SandyBridge", "x86-64-v2"),
        ("Haswell", "x86-64-v3"),
    ],
)
def test_host_reports_the_emulated_cpu(model, level):
    done = emulate(model, sys.executable, "-m", "gpuprobe", "host", "--format", "json")
    cpu = json.loads(done.stdout)["cpu"]

    assert cpu["level"] == level
    assert set(cpu["features"]) == parse_cpu(model).features


@pytest.mark.parametrize(("enabled", "level"), [(0x03, 2), (0x07, 3), (0xE7, 4)])
def test_registers_that_the_system_does_not_save_do_not_count(enabled, level):
    assert describe(lambda leaf, subleaf: (0xFFFFFFFF,) * 4, lambda: enabled).level == level


def test_leaves_past_the_last_are_not_believed():
    def cpuid(leaf, subleaf):
        return (5, 0, 0, 0) if leaf == 0 else (0xFFFFFFFF,) * 4

    features = describe(cpuid, lambda: 0xE7).features
    assert "avx" in features and "avx2" not in features


def test_where_executable_memory_is_forbidden(monkeypatch):
    def refuse(*_):
        raise PermissionError

    level = probe_cpu().level
    monkeypatch.setattr(mmap, "mmap", refuse)
    assert probe_cpu.__wrapped__().level == level
