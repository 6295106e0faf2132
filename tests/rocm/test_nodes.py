"""A cluster's nodes with AMD's GPUs."""

import pytest

from gpuprobe import check
from gpuprobe.gpu.amd.gpus import gpu_with_id
from gpuprobe.gpu.amd.targets import gpu_table
from gpuprobe.host.profile.files import read_profiles
from tests.support import cuda, rocm
from tests.support.clusters import cluster, discovered, node

H100 = discovered("NVIDIA-H100-80GB-HBM3", "9.0", "580.65.06", "13.0")
MI300X = {"amd.com/gpu.product-name": "AMD_Instinct_MI300X_OAM", "amd.com/gpu.device-id": "74a1"}


@pytest.mark.parametrize(
    ("labels", "capacity", "targets"),
    [
        (MI300X, {}, ["gfx942"]),
        ({"amd.com/gpu.device-id": "74b5"}, {}, ["gfx942"]),
        ({**MI300X, "amd.com/gpu.product-name": "AMD_Radeon_Graphics"}, {}, ["gfx942"]),
        (
            {"amd.com/gpu.product-name": "Radeon_RX_7600", "amd.com/gpu.device-id": "1"},
            {},
            ["gfx1102"],
        ),
        (
            {"beta.amd.com/gpu.device-id.738c": "2", "beta.amd.com/gpu.device-id.740f": "1"},
            {},
            ["gfx908", "gfx90a"],
        ),
        (
            {
                "amd.com/gpu.product-name": "MI100",
                "amd.com/gpu.device-id.738c": "1",
                "amd.com/gpu.device-id.ffff": "1",
            },
            {},
            ["gfx908", None],
        ),
        ({}, {"amd.com/gpu": "8"}, [None]),
        ({}, {"amd.com/gpu": "0"}, None),
    ],
)
def test_the_labels_of_amds_labeller(build, labels, capacity, targets):
    nodes = build.write("nodes.json", cluster(node("a", labels, capacity=capacity)))
    (host,) = read_profiles([str(nodes)])

    assert (host.amd_gpus and [gpu.target for gpu in host.amd_gpus]) == targets


def test_every_device_id_is_a_products():
    assert all(gpu_with_id(each).target for ids in gpu_table()["devices"].values() for each in ids)


def test_each_vendors_build_fails_on_the_others_pool(build):
    pools = node("h100", H100), node("mi300x", MI300X), node("both", H100 | MI300X)
    nodes = build.write("nodes.json", cluster(*pools))
    for name, source, failing in (
        ("cuda", cuda.section("sm_90"), "mi300x"),
        ("rocm", rocm.section("gfx942"), "h100"),
    ):
        report = check(build.library(f"{name}/libk.so", source), hosts=[nodes], require_gpu=True)
        assert [(each.host, each.rule) for each in report.findings] == [
            (failing, "gpu-unsupported")
        ]
