import pytest

from gpuprobe.gpu.expectation import parse_expectation
from gpuprobe.gpu.nvidia.capabilities import capability
from gpuprobe.gpu.nvidia.gpus import is_consumer_model, parse_architectures, parse_gpus
from gpuprobe.model.cuda import arch_names
from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from gpuprobe.tables import table


@pytest.mark.parametrize(
    ("text", "capabilities"),
    [
        ("sm_86", [86]),
        ("SM86", [86]),
        ("8.6", [86]),
        ("86", [86]),
        ("12.0", [120]),
        ("sm_90a", [90]),
        ("sm_130", [130]),
        ("8.0;8.6+PTX", [80, 86]),
        (" 7.5 8.0, 9.0a; ", [75, 80, 90]),
        ("Ampere;Ada", [80, 86, 89]),
        ("RTX 4090", [89]),
        ("rtx4090", [89]),
        ("3080ti", [86]),
        ("980", [52]),
        ("T4 H100", [75, 90]),
        ("NVIDIA H100 80GB HBM3", [90]),
        ("Tesla V100-SXM2-16GB", [70]),
        ("NVIDIA GeForce RTX 4070 Laptop GPU", [89]),
        ("NVIDIA RTX A6000", [86]),
        ("Quadro RTX 6000", [75]),
        ("NVIDIA RTX 6000 Ada Generation", [89]),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", [120]),
        ("Titan RTX", [75]),
        ("B100;VR200", [100, 107]),
        ("NVIDIA A10-24Q;GRID T4-16Q;GRID A100D-1-10C", [86, 75, 80]),
        ("NVIDIA H20-3e", [90]),
        ("NVIDIA B300 SXM6 AC", [103]),
        ("NVIDIA RTX PRO 1000 Blackwell Generation Laptop GPU;RTX PRO 3000", [120, 120]),
        ("NVIDIA RTX 6000D;NVIDIA GeForce RTX 4090D", [120, 89]),
        ("NVIDIA GeForce RTX 2050", [86]),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", [89]),
        ("NVIDIA RTX 3500 Ada Generation Embedded GPU", [89]),
        ("Tesla K40m", [35]),
    ],
)
def test_what_users_type(text, capabilities):
    assert [gpu.capability for gpu in parse_gpus(text)] == capabilities


def test_every_model_is_told_from_the_others_and_has_a_known_capability():
    for number, names in table("gpu/nvidia/gpus.toml")["models"].items():
        assert capability(int(number))
        for name in names:
            assert [(gpu.name, gpu.capability) for gpu in parse_gpus(name)] == [(name, int(number))]


@pytest.mark.parametrize(
    ("typed", "meant"), [("H1000", "H100"), ("RTX 4900", "RTX 4090"), ("Hoper", "Hopper")]
)
def test_a_misspelt_name_gets_suggestions(typed, meant):
    with pytest.raises(InputError, match=f"did you mean.*{meant}"):
        parse_gpus(typed)


@pytest.mark.parametrize(
    "text",
    ["", " ; ", "sm_", "8.", "8.66", "sm_8", "RTX 6000", "nvidia", "8.6 x", "\n\0", "9" * 9999],
)
def test_anything_else_is_refused_in_one_line(text):
    with pytest.raises(InputError) as refusal:
        parse_gpus(text)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "archs"),
    [
        ("8.0;8.6+PTX", "sm_80 sm_86 compute_86"),
        ("9.0a+ptx 10.0f", "sm_90a sm_100f compute_90a"),
        ("sm_80,compute_90", "sm_80 compute_90"),
        ("80-real;90-virtual", "sm_80 compute_90"),
        ("Hopper", "sm_90 compute_90"),
    ],
)
def test_architecture_lists(text, archs):
    assert arch_names(parse_architectures(text)) == archs.split()


def test_expectations():
    assert parse_expectation(Options()) is None
    assert str(parse_expectation(Options(expect=" CUDA == 12.8"))) == "CUDA 12.8"
    assert str(parse_expectation(Options(expect="cuda=12", expect_arch="8.0"))) == "CUDA 12"
    assert str(parse_expectation(Options(expect_arch="gfx90a;gfx942"))) == "ROCm"


@pytest.mark.parametrize(
    "options",
    [
        {"expect": ""},
        {"expect": "gpu"},
        {"expect": "cuda="},
        {"expect": "cpu=3"},
        {"expect": "cuda=128"},
        {"expect_arch": ""},
        {"expect_arch": "H100"},
        {"expect_arch": "8.0;gfx90a"},
        {"expect": "cpu", "expect_arch": "8.0"},
    ],
)
def test_bad_expectations(options):
    with pytest.raises(InputError, match="--expect"):
        parse_expectation(Options(**options))


def test_consumer_models():
    assert all(map(is_consumer_model, ["RTX 4090", "NVIDIA GeForce MX450", "Titan V", "GTX 1080"]))
    assert not any(map(is_consumer_model, ["H100", "RTX A6000", "RTX 6000 Ada", "sm_86"]))
