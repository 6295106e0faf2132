"""The package that is named for a missing library must have it."""

import pytest

from gpuprobe.checks.loading.suppliers import supplier_of
from gpuprobe.resolve.supplier_table import supplier_row
from gpuprobe.tables import table


@pytest.mark.parametrize(
    ("name", "pip", "conda"),
    [
        ("libcudnn.so.9", "nvidia-cudnn-cu12", "cudnn"),
        ("libcudnn.so.8", "nvidia-cudnn-cu12==8.*", "cudnn=8"),
        ("libcudnn_ops_infer.so.8", "nvidia-cudnn-cu12==8.*", "cudnn=8"),
        ("libcutensor.so.1", "cutensor-cu12==1.*", "cutensor=1"),
        ("libnvToolsExt.so.1", "nvidia-nvtx-cu12<12.9", "cuda-nvtx<12.9"),
    ],
)
def test_a_library_that_later_releases_lack(name, pip, conda):
    assert supplier_of(name, ["libcudart.so.12"])[:2] == (pip, conda)


def test_every_part_of_cudnn_has_its_supplier():
    majors = table("gpu/libraries.toml")["cudnn"].values()
    parts = {part for openers in majors for opened in openers.values() for part in opened}

    assert {supplier_row(f"{part}.so")["pip"] for part in parts} == {"nvidia-cudnn"}
