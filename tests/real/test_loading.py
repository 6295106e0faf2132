"""Real environments: quiet where they work, and one cause where they do not."""

import os
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from gpuprobe import check
from tests.support.environments import environment, python_of, site_packages
from tests.support.findings import errors, warnings
from tests.support.oracles import import_error

pytestmark = pytest.mark.real

THROW = "_ZN5torch4cuda4nccl6detail16throw_nccl_errorE12ncclResult_t"
WORKING = {
    "torch-cpu": ("torch", "numpy"),
    "torch-cuda": ("torch", "torchvision.ops", "triton", "PIL.Image"),
    "torch-1.4": ("torch",),
    "conda": ("torch", "numpy", "scipy.linalg", "scipy.sparse"),
    "science": ("scipy.linalg", "pandas", "sklearn.svm", "pyarrow", "cv2", "onnxruntime"),
    "jax": ("jax",),
}


@pytest.mark.parametrize("name", WORKING)
def test_a_working_environment_has_no_error_and_few_warnings(name):
    folder = environment(name)
    report = check(folder, driver="none")

    assert import_error(None, *WORKING[name], python=python_of(folder)) == ""
    assert errors(report) == []
    assert len(report.warnings) <= 10, warnings(report)
    assert report.paths[0].files > 20


def test_cuda_torchvision_beside_a_cpu_torch(tmp_path):
    cpu, cuda = environment("torch-cpu"), site_packages(environment("torch-cuda"))
    mixed = _linked_copy(cpu, tmp_path / "venv")
    for each in (*cuda.glob("torchvision*"), *cuda.glob("pillow*"), cuda / "PIL"):
        _linked_copy(each, site_packages(mixed) / each.name)

    assert "torchvision::nms does not exist" in import_error(
        None, "torchvision", python=python_of(mixed)
    )
    (finding,) = check(mixed).errors
    assert finding.rule == "flavour-mismatch"
    assert all(text in finding.message for text in ("torchvision 0.29.1", "CUDA", "torch 2.13.0"))
    # The README shows this finding: `python -m scripts.readme_picture` renews it.
    picture = ElementTree.parse(Path(__file__).parents[2] / "docs/finding.svg").getroot()
    shown = "".join(picture.itertext()).replace("\xa0", " ")
    assert [text for _, text in finding.evidence if text not in shown] == []


def test_torch_1_4_imports_only_because_it_binds_lazily():
    folder = environment("torch-1.4")
    report = check(folder)

    assert import_error(None, "torch", python=python_of(folder)) == ""
    assert errors(report) == []
    assert any(THROW in str(each.details) for each in report.warnings), warnings(report)


def test_torch_1_4_with_immediate_binding(monkeypatch):
    folder = environment("torch-1.4")
    monkeypatch.setenv("LD_BIND_NOW", "1")

    assert f"undefined symbol: {THROW}" in import_error(None, "torch", python=python_of(folder))
    (finding,) = check(folder).errors
    assert (finding.rule, finding.subject) == ("undefined-symbol", THROW)
    assert finding.file.endswith("torch/lib/libtorch_python.so")
    assert "torch::cuda::nccl::detail::throw_nccl_error(ncclResult_t)" in finding.message
    assert "libtorch.so" in finding.message


@pytest.mark.parametrize("library", ["libcublasLt.so.13", "libnccl.so.2", "libc10.so"])
def test_cuda_torch_without_one_library(library, tmp_path):
    folder = _linked_copy(environment("torch-cuda"), tmp_path / "venv")
    (file,) = site_packages(folder).rglob(library)
    file.unlink()

    assert library[:7] in import_error(None, "torch", python=python_of(folder))
    assert errors(check(folder)) == [("missing-library", library)]


@pytest.mark.parametrize("names", [["libc10.so"], ["libc10.so", "libgomp-7c85b1e2.so.1"]])
def test_a_library_of_torch_1_4_in_torch_2_13(names, tmp_path):
    folder = _linked_copy(environment("torch-cpu"), tmp_path / "venv")
    old, new = (site_packages(each) / "torch/lib" for each in (environment("torch-1.4"), folder))
    for name in names:
        (new / name).unlink(missing_ok=True)
        shutil.copy(old / name, new)

    assert "ImportError" in import_error(None, "torch", python=python_of(folder))
    (finding,) = check(folder).errors
    assert finding.file == str(new / "libc10.so")
    assert "is not the one that the RECORD of torch 2.13.0+cpu lists" in finding.message


def _linked_copy(source, target):
    """A copy to break: its files are hard links, where the two folders share a file system."""

    def link(file, copy):
        try:
            os.link(file, copy)
        except OSError:
            shutil.copy2(file, copy)

    return shutil.copytree(source, target, symlinks=True, copy_function=link)
