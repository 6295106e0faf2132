"""The table of builds and lists of requirements, against PyPI."""

import pytest

import gpuprobe
from tests.support.environments import environment

pytestmark = pytest.mark.real


@pytest.mark.parametrize(("version", "verdict"), [("2.4.6", "fail"), ("1.26.4", "pass")])
def test_numpy_before_it_is_installed_on_an_opteron(build, version, verdict):
    listed = build.write("requirements.txt", f"numpy=={version}\n")
    report = gpuprobe.check(listed, cpu="opteron_g3", python="3.11")
    assert report.verdict == verdict
    assert all("ask for numpy==2.3." in each.fix for each in report.errors)


def test_a_v100_on_driver_535_gets_a_torch_with_its_code(monkeypatch):
    """docs/builds.md has the same with --online, which fetches 7 GB."""
    venv, host = environment("torch-cuda"), {"gpus": "V100", "driver": "535"}
    (step,) = gpuprobe.fix(venv, **host).steps
    assert step.shell.endswith("/cu126 torch==2.14.1+cu126 torchvision==0.29.1+cu126")
    assert "nvidia-cudnn-cu13" in step.action.replaces

    monkeypatch.setenv("GPUPROBE_PYTORCH_INDEX", "")
    (step,) = gpuprobe.fix(venv, **host).steps
    assert step.action.requirements == ("torch==2.10.0", "torchvision==0.25.0")
