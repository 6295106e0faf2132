"""Levels and named CPUs, held against gcc and archspec."""

import re
import subprocess

import archspec.cpu
import pytest

from gpuprobe.cpu.names import parse_cpu
from gpuprobe.cpu.x86_64 import levels
from gpuprobe.cpu.x86_64.features import FEATURES, known
from gpuprobe.model.errors import InputError
from tests.support.programs import require


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("x86-64", 1),
        ("x86_64-linux", 1),
        ("x86-64-v2", 2),
        ("x86_64-v2-linux", 2),
        ("x86_64_v3", 3),
        (" X86-64-V4\n", 4),
        ("gccarch-x86-64-v3", 3),
        ("gccarch-znver3", 3),
        ("Opteron 6100", 1),
        ("SandyBridge", 2),
        ("skylake_avx512", 4),
        ("zen4", 4),
    ],
)
def test_spellings(text, level):
    assert parse_cpu(text).level == level


@pytest.mark.parametrize(
    ("text", "hint"), [("haswel", "mean haswell"), ("x86-64-v5", "x86-64-v4"), ("", "a level")]
)
def test_an_unknown_name_gets_suggestions(text, hint):
    with pytest.raises(InputError, match=hint):
        parse_cpu(text)


@pytest.mark.parametrize("name", [*levels.NAMES.values(), "amdfam10", "bdver2", "znver2"])
def test_features_are_those_that_gcc_enables(name):
    command = [require("gcc"), f"-march={name}", "-Q", "--help=target"]
    enabled = re.findall(r"-m(\S+)\s+\[enabled\]", subprocess.check_output(command, text=True))

    assert parse_cpu(name).features == {f.name for f in FEATURES.values() if f.gcc in enabled}


def test_every_name_of_archspec_has_its_level():
    for name, target in archspec.cpu.TARGETS.items():
        if target.family.name == "x86_64":
            assert parse_cpu(name).level >= levels.parse_level(target.generic.name), name


def test_flags_in_other_spellings():
    assert known(["pni", "abm", "SSE4.1", "avx512vnni", "fpu"]) == {
        *("sse3", "lzcnt", "sse4_1", "avx512_vnni")
    }
