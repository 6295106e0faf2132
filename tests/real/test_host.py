"""`gpuprobe host` with NVIDIA's own stubs and user-mode driver, on a machine with no GPU."""

import pytest

from gpuprobe.api.host import check_host, probe_host
from gpuprobe.host.kernel import module_version
from gpuprobe.host.system import LocalSystem
from tests.support.environments import environment
from tests.support.findings import errors

pytestmark = pytest.mark.real


@pytest.fixture
def _stubs(tmp_path, monkeypatch):
    """Under a name that says nothing, and with the links that make them load."""
    for stub in environment("cuda-driver").glob("targets/*/lib/stubs/*.so"):
        (tmp_path / f"{stub.name}.1").write_bytes(stub.read_bytes())
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))


@pytest.fixture
def _compat(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(environment("cuda-driver") / "cuda-compat"))


def test_the_stubs_are_told_from_their_files(_stubs):
    stack = probe_host().stack

    assert stack.cuda_files[0].stub and stack.nvml_files[0].stub
    assert ("stub-driver", "libcuda.so.1") in errors(check_host())


def test_smoke_gives_error_34_on_the_stub(_stubs):
    (error,) = check_host(static=False, smoke=True).errors

    assert (error.subject, error.details["error"]) == ("CUDA_ERROR_STUB_LIBRARY", 34)


def test_smoke_finds_no_device_with_the_real_library(_compat):
    if module_version(LocalSystem({})):
        pytest.skip("needs a machine with no NVIDIA driver")

    (error,) = check_host(static=False, smoke=True).errors

    assert error.details["error"] == 100 and "no device" in error.message
    assert probe_host().host.driver is None


def test_the_real_library_says_what_it_is(_compat):
    file = probe_host().stack.cuda_files[0]

    assert (str(file.version), str(file.cuda), file.compat) == ("575.57.08", "12.9", True)
    assert 535 in file.branches
