"""`kubectl get nodes -o json` as hosts."""

import json
import random

import pytest

import gpuprobe
from gpuprobe.host.profile.files import read_profiles
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Driver, Gpu
from gpuprobe.model.version import Version
from tests.support import command, cuda
from tests.support.clusters import HASWELL, cluster, discovered, gke_node, node

H100 = discovered("NVIDIA-H100-80GB-HBM3", "9.0", "580.65.06", "13.0")


@pytest.fixture
def read(tmp_path):
    def hosts(*nodes, text=None, encoding="utf-8"):
        (path := tmp_path / "nodes.json").write_text(text or cluster(*nodes), encoding)
        return read_profiles([str(path)])

    return hosts


def test_a_piped_cluster_is_judged_node_by_node(build):
    cuda.package(build, "sm_90")
    nodes = cluster(
        node("fits", H100, flags=HASWELL),
        node("old", discovered("NVIDIA-H100-PCIe", "9.0", "550.54.15", "12.4")),
        node("t4", discovered("Tesla-T4-SHARED", "7.5", "580.65.06", "13.0")),
        node("arm", H100, arch="arm64"),
        node("bare"),
        node("windows", os="windows"),
    )
    words = ("check", build.root / "site", "--host", "-", "--format", "json")
    done = command.gpuprobe(*words, input=nodes)
    report = json.loads(done.stdout)
    errors = {(e["host"], e["rule"]) for e in report["findings"] if e["severity"] == "error"}
    assert errors == {
        ("old", "driver-too-old"),
        ("t4", "gpu-unsupported"),
        ("arm", "wrong-architecture"),
    }
    gaps = {each["what"]: each["hosts"] for each in report["not_checked"]}
    assert gaps["the NVIDIA driver"] == ["bare"]
    assert "windows" not in done.stdout


def test_a_missing_cpu_flag_fails_and_a_hidden_one_is_not_checked(build):
    file = build.library("libplain.so")
    nodes = cluster(node("new", flags=HASWELL), node("old", flags="AESNI AVX CMPXCHG8"))
    report = gpuprobe.check(file, hosts=build.write("nodes.json", nodes), min_cpu="x86-64-v3")
    assert [(each.host, each.rule) for each in report.findings] == [("old", "cpu-level")]
    assert "whether the CPU has bmi1, bmi2, f16c, lzcnt, pclmulqdq" in cuda.unchecked(report)


@pytest.mark.parametrize(
    ("flags", "level", "has", "assumed"),
    [
        (HASWELL, 3, "sse4_2 aes fma", "bmi1 bmi2 f16c lzcnt pclmulqdq rdrand rdseed"),
        (f"{HASWELL} X86_64_V1 X86_64_V2 X86_64_V3", 3, "bmi2", "pclmulqdq rdrand rdseed"),
        (f"{HASWELL} AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL AVX512VNNI", 4, "avx512_vnni", ""),
        ("AESNI AVX AVX2 FMA3 SHA SSE4A", 3, "sha_ni sse4a", ""),
        ("CMPXCHG8 FXSR", 2, "", ""),
        ("CMPXCHG8 FXSR X86_64_V1", 1, "", ""),
    ],
)
def test_x86_flags(read, flags, level, has, assumed):
    cpu = read(node("a", flags=flags))[0].cpu
    assert cpu.level == level
    assert set(has.split()) <= cpu.features - cpu.assumed
    assert not assumed or cpu.assumed == set(assumed.split())


def test_a_whitelisted_list_of_flags_proves_no_lack(read):
    assert read(node("a", flags="AVX512F"))[0].cpu is None


def test_an_arm_node_has_features_and_a_page_size(read):
    flags, pages = "AES ASIMD ATOMICS FP SVE2", {"hugepages-512Mi": "0"}
    grace, bare = read(
        node("a", flags=flags, arch="arm64", capacity=pages), node("b", arch="arm64")
    )
    assert (grace.machine, grace.page_size) == ("aarch64", 65536)
    assert grace.cpu.features == {"aes", "atomics", "sve2"}
    assert (bare.cpu, bare.page_size) == (None, None)


def test_the_older_labels_of_gpu_feature_discovery(read):
    labels = {
        "nvidia.com/cuda.driver.major": "570",
        "nvidia.com/cuda.driver.minor": "26",
        "nvidia.com/cuda.driver.rev": "",
        "nvidia.com/cuda.runtime.major": 12,
        "nvidia.com/cuda.runtime.minor": "8",
        "nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb-SHARED",
    }
    (host,) = read(node("a", labels))
    assert host.driver == Driver(Version("570.26"), cuda=Version("12.8"))
    assert host.gpus == (Gpu("NVIDIA A100 SXM4 40GB", 80),)


@pytest.mark.parametrize(
    ("accelerator", "capability"),
    [
        ("nvidia-tesla-t4", 75),
        ("nvidia-l4-vws", 89),
        ("nvidia-a100-80gb", 80),
        ("nvidia-h100-mega-80gb", 90),
        ("nvidia-h200-141gb", 90),
        ("nvidia-gb200", 100),
        ("nvidia-rtx-pro-6000", 120),
        ("nvidia-z9000", None),
    ],
)
def test_gke(read, accelerator, capability):
    (host,) = read(gke_node("a", accelerator))
    assert [gpu.capability for gpu in host.gpus] == [capability]
    assert (host.runtime, host.driver.version) == ("gke", Version("580.65.06"))


def test_gke_without_its_own_plugin_has_no_runtime(read):
    off = {"gke-no-default-nvidia-gpu-device-plugin": "true"}
    assert read(gke_node("a", labels=off))[0].runtime is None


def test_an_offered_gpu_shows_only_that_there_is_a_driver(read):
    (host,) = read(node("a", capacity={"nvidia.com/gpu": "8"}))
    assert (host.driver, host.gpus) == (Driver(), None)


def test_every_form_gives_the_same_host(read):
    one = node("a", H100, flags=HASWELL)
    expected = read(one)
    assert read(text=json.dumps(one)) == expected
    assert read(text=cluster(one).replace("\n", "\r\n"), encoding="utf-16") == expected
    assert read(text=cluster(one).replace('"true"', "true"), encoding="utf-8-sig") == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (cluster(), "lists no Linux node"),
        (cluster({"kind": "Pod"}), "holds a 'Pod', not a node"),
        (cluster(node("a"), node("a")), "node a: is listed twice"),
        (cluster(node("a", arch="vax")), "node a: unknown architecture"),
        (cluster(node("a", {"nvidia.com/cuda.driver-version.full": "new"})), "is no version"),
        (cluster(node("a"))[:-40], "is cut short"),
        ("apiVersion: v1\nitems: []\n", "-o json"),
        ("NAME   STATUS   ROLES\n", "-o json"),
    ],
)
def test_bad_lists_are_refused(read, text, words):
    with pytest.raises(InputError, match=words):
        read(text=text)


def test_a_kubectl_that_failed_is_no_pass(build):
    done = command.gpuprobe("check", build.library("liba.so"), "--host", "-", input="")
    assert command.refusal(done) == "gpuprobe: standard input: is empty"


def test_any_damage_gives_hosts_or_an_input_error(read):
    chance, refused = random.Random(1), 0
    for _ in range(300):
        document = json.loads(cluster(node("a", H100, flags="AESNI"), gke_node("b")))
        parent, key = document, "items"
        while isinstance(value := parent[key], dict | list) and value and chance.random() < 0.85:
            keys = range(len(value)) if isinstance(value, list) else list(value)
            parent, key = value, chance.choice(keys)
        parent[key] = chance.choice([None, [], {}, 0, 1.5, True, "", "x", "9" * 40, "1.2.3"])
        try:
            assert read(text=json.dumps(document))
        except InputError:
            refused += 1
    assert 0 < refused < 300
