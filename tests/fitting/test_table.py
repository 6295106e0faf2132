"""The table that is shipped."""

import pytest

from gpuprobe.fitting.suits import suits
from gpuprobe.fitting.table import family_of
from gpuprobe.host.select import hosts_for
from gpuprobe.model.options import Options
from gpuprobe.tables import table
from tests.support.fleet import profile


def test_a_row_is_read_from_a_wheel_or_names_its_source():
    rows = table("fitting/builds.toml")["builds"]
    assert {row["family"] for row in rows} == table("fitting/families.toml").keys()
    for row in rows:
        assert row["verified"] != ("source" in row)
        assert row["vendor"] == "none" or (row["toolkit"] and row["code"])


@pytest.mark.parametrize(
    ("package", "host", "pin"),
    [
        ("torch", {"gpus": ["V100"], "driver": "535"}, "torch==2.14.1+cu126"),
        ("torch", {"gpus": ["RTX 5090"], "driver": "570"}, "torch==2.11.0+cu128"),
        ("torch", {"gpus": ["K80"], "driver": "470"}, "torch==2.7.1+cu118"),
        ("torch", {"gpus": ["V100"], "driver": "535", "glibc": "2.17"}, "torch==2.6.0"),
        ("torch", {"gpus": ["V100", "RTX 5090"], "driver": "580"}, "torch==2.10.0"),
        ("torch", {"gpus": ["GTX 1080", "RTX 5090"], "driver": "580"}, None),
        ("torch", {"gpus": ["MI300X"]}, "torch==2.11.0+rocm7.2"),
        ("torch", {"gpus": ["RX 6700 XT"]}, None),
        ("jaxlib", {"gpus": ["RX 6700 XT"]}, "jax[rocm7-local]==0.12.1"),
        ("jaxlib", {"gpus": ["V100"], "driver": "535"}, "jax[cuda12]==0.12.1"),
        ("cupy-cuda13x", {"gpus": ["K80"], "driver": "470"}, "cupy-cuda11x==13.6.0"),
        (
            "onnxruntime-gpu",
            {"gpus": ["V100"], "driver": "535"},
            "onnxruntime-gpu[cuda,cudnn]==1.26.0",
        ),
        ("jaxlib", {"cpu": "opteron_g3"}, None),
        ("jaxlib", {"cpu": "sandybridge"}, "jax==0.11.2"),
        ("onnxruntime-gpu", {"gpus": ["V100"], "driver": "470"}, "onnxruntime-gpu==1.18.1"),
        ("numpy", {"cpu": "opteron_g3"}, "numpy==2.3.5"),
    ],
)
def test_the_newest_build_for_a_host(tmp_path, package, host, pin):
    (host,) = hosts_for(Options(hosts=[str(profile(tmp_path, "host", machine="x86_64", **host))]))
    builds = [b for b in family_of(package).builds() if (b.vendor == "none") == (host.gpus is None)]
    assert builds
    assert next((each.pin for each in builds if suits(each, host)), None) == pin
