"""Hardware as inventories and /proc/cpuinfo name it."""

import archspec.cpu
import pytest

from gpuprobe.cpu.names import parse_cpu
from gpuprobe.host.products import cpu_named, foreign_architecture, gpus_named
from gpuprobe.host.select import hosts_for
from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from gpuprobe.tables import table


@pytest.mark.parametrize(
    ("product", "like"),
    [
        ("Intel(R) Xeon(R) CPU X5670 @ 2.93GHz", "westmere"),
        ("Intel(R) Xeon(R) CPU E5-2670 0 @ 2.60GHz", "sandybridge"),
        ("Xeon E5-2680v4", "broadwell"),
        ("2x Intel Xeon Gold 6248R", "cascadelake"),
        ("Intel(R) Xeon(R) Platinum 8375C CPU @ 2.90GHz", "icelake-server"),
        ("Xeon Platinum 8480+", "sapphirerapids"),
        ("13th Gen Intel(R) Core(TM) i9-13900K", "raptorlake"),
        ("AMD EPYC 7R32", "znver2"),
        ("AMD EPYC 7763 64-Core Processor", "znver3"),
        ("EPYC-Genoa", "znver4"),
        ("AMD Ryzen 9 7950X3D 16-Core Processor", "znver4"),
        ("AMD Ryzen Threadripper PRO 5995WX 64-Cores", "znver3"),
        ("AMD Opteron(tm) Processor 6176 SE", "opteron_g3"),
        ("AWS Graviton3", "neoverse-v1"),
        ("graviton", "cortex-a72"),
        ("NVIDIA Grace", "neoverse-v2"),
        ("GH200", "neoverse-v2"),
        ("Ampere Altra Max", "neoverse-n1"),
        ("Jetson AGX Orin", "cortex-a78ae"),
        ("Raspberry Pi 4 Model B", "raspberry-pi-4"),
        ("Apple M2 Pro", "m2"),
    ],
)
def test_a_product_has_the_features_of_its_microarchitecture(product, like):
    cpu = cpu_named(product, "cpu")

    assert (cpu.name, cpu.features) == (product, parse_cpu(like).features)


@pytest.mark.parametrize("name", ["Xeon", "Xeon 5160", "Xeon W-2295", "i9-10900X", "EPYC"])
def test_a_name_that_does_not_tell_is_not_guessed_at(name):
    with pytest.raises(InputError, match="unknown CPU"):
        cpu_named(name, "cpu")


@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_each_row_gives_a_known_cpu(machine):
    names = table("host/products.toml")[machine].values()
    assert {parse_cpu(name).machine for name in names} == {machine}


def test_architectures_agree_with_archspec():
    targets = archspec.cpu.TARGETS
    told = {name: machine for name in targets if (machine := foreign_architecture(name))}

    assert told.keys() >= {"a64fx", "cortex_a72", "m1", "neoverse_v2", "power9le", "thunderx2"}
    assert all(targets[name].family.name in (told[name], "ppc64") for name in told)


def test_a_processor_of_another_architecture_is_for_a_profile_to_name():
    with pytest.raises(InputError, match='"architecture": "ppc64le"'):
        hosts_for(Options(cpu="POWER9"))


@pytest.mark.parametrize(
    "text",
    [
        *("4x A100", "4xA100", "4 X A100", "4\u00d7 A100", "4*A100", "4 A100", "A100x4"),
        *("A100 x 4", "A100 (x4)", "A100 (4x)", "gpu:a100:4", "8 x NVIDIA A100-SXM4-80GB"),
    ],
)
def test_a_count_of_gpus_is_set_aside(text):
    assert [gpu.capability for gpu in gpus_named(text)] == [80]


def test_counts_in_a_list_and_numbers_that_are_none():
    for text in ("2x A100 + 4x T4", "2x sm_80, T4 x2", "80 sm_75"):
        (host,) = hosts_for(Options(hosts=["nixos"], gpus=[text]))

        assert [gpu.capability for gpu in host.gpus] == [80, 75]
