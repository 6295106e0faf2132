"""Arm cores by name and in profiles, held against QEMU, gcc and archspec."""

import json
import subprocess

import archspec.cpu
import pytest

from gpuprobe.cpu.aarch64 import cores
from gpuprobe.cpu.aarch64.features import known, of_hwcaps
from gpuprobe.cpu.names import parse_cpu
from gpuprobe.host.select import hosts_for
from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from tests.support.arm import CROSS, emulate_arm
from tests.support.programs import require

PROBE = """
#include <stdio.h>
#include <sys/auxv.h>
int main(void) { long id; __asm__("mrs %0, midr_el1" : "=r"(id));
                 printf("%lu %lu %lu", getauxval(AT_HWCAP), getauxval(AT_HWCAP2), id); }
"""
MACROS = {"atomics": "ATOMICS", "asimdrdm": "QRDMX", "asimddp": "DOTPROD", "crc32": "CRC32"}
MACROS |= {"jscvt": "JCVT", "fcma": "COMPLEX", "frint": "FRINT", "sve": "SVE", "sve2": "SVE2"}
MACROS |= {"i8mm": "MATMUL_INT8", "fphp": "FP16_SCALAR_ARITHMETIC"}


def hosts(build, *profiles, **options):
    files = [build.write(f"{n}.json", json.dumps(each)) for n, each in enumerate(profiles)]
    return hosts_for(Options.of(hosts=files, **options))


def test_cores_have_what_the_emulator_announces(build):
    probe = build.program("probe", PROBE, compiler=CROSS)
    for name in ("cortex-a53", "cortex-a72", "cortex-a76", "neoverse-n1", "a64fx"):
        first, second, midr = map(int, emulate_arm(name, probe).stdout.split())

        assert (cores.name_of(midr), of_hwcaps(first, second)) == (name, parse_cpu(name).features)


@pytest.mark.parametrize("name", ["cortex_a72", "neoverse_n1", "neoverse_v1", "neoverse_v2"])
def test_cores_have_what_archspec_lists(name):
    assert parse_cpu(name).features == known(archspec.cpu.TARGETS[name].features)


@pytest.mark.parametrize("name", ["armv8-a", "armv8.2-a", "armv8.4-a", "armv8.6-a", "armv9-a"])
def test_versions_have_what_gcc_uses(name):
    command = [require(CROSS), f"-march={name}", "-dM", "-E", "-x", "c", "/dev/null"]
    defined = subprocess.check_output(command, text=True).split()

    used = {feature for feature, macro in MACROS.items() if f"__ARM_FEATURE_{macro}" in defined}
    assert parse_cpu(name).features.intersection(MACROS) == used


@pytest.mark.parametrize(
    ("name", "hint"),
    [("neoverse-v9", "neoverse-v2"), ("cortx-a72", "cortex-a72"), ("gravitron3", "graviton3")],
)
def test_an_unknown_core_gets_only_arm_names(name, hint):
    with pytest.raises(InputError, match=f"did you mean[^?]*{hint}") as raised:
        hosts_for(Options(cpu=name))

    assert "x86" not in str(raised.value)


def test_a_core_of_another_architecture_takes_nothing_from_this_machine():
    (host,) = hosts_for(Options(cpu="grace", page_size="64 KiB"))

    assert (host.live, host.machine, host.libc, host.page_size) == (False, "aarch64", None, 65536)


@pytest.mark.parametrize(
    ("cpu", "features"),
    [
        ({"features": "fp asimd evtstrm crc32 cpuid"}, {"crc32"}),
        ({"name": "Cortex-A72", "features": ["fp", "asimd"]}, set()),
        ({"name": "Raspberry Pi 4", "features": "aes"}, {"crc32", "aes"}),
        ("aarch64", None),
    ],
)
def test_only_a_whole_list_of_flags_says_what_is_lacking(build, cpu, features):
    (host,) = hosts(build, {"cpu": cpu})

    assert (host.machine, host.cpu and host.cpu.features) == ("aarch64", features)


def test_in_a_mixed_fleet_an_override_is_for_the_hosts_that_can_have_it(build):
    fleet = {"cpu": "haswell"}, {"cpu": "grace", "page_size": "16K"}

    found = hosts(build, *fleet, cpu="orin", page_size=65536)
    assert [(h.cpu.name, h.page_size) for h in found] == [("haswell", None), ("orin", 65536)]


@pytest.mark.parametrize(
    ("profile", "options", "cause"),
    [
        ({"cpu": "haswell"}, {"cpu": "grace"}, "no host is one"),
        ({"cpu": "haswell"}, {"page_size": "64K"}, "only 4K pages"),
        ({"cpu": "haswell", "page_size": 65536}, {}, "must be 4096 on x86_64"),
        ({"cpu": "grace", "page_size": 64}, {}, "not a page size"),
        ({"cpu": "grace"}, {"page_size": "huge"}, "not a page size"),
    ],
)
def test_what_no_host_can_have_is_refused(build, profile, options, cause):
    with pytest.raises(InputError, match=cause):
        hosts(build, profile, **options)
