"""`host --smoke`, against a small libcuda that fails as real ones do."""

import pytest

from gpuprobe.api.host import check_host
from gpuprobe.checks.host.smoke_failed import judge_smoke
from gpuprobe.host.smoke import smoke_test
from gpuprobe.model.host import Gpu, Host
from gpuprobe.model.machine import Machine
from tests.support.findings import errors
from tests.support.machines import CRASH, HANG, libcuda, probe, stub


@pytest.fixture
def smoke(build, monkeypatch):
    def smoke(timeout=60, **options):
        monkeypatch.setenv("LD_LIBRARY_PATH", str(libcuda(build, **options)))
        return check_host(static=False, smoke=True, timeout=timeout)

    return smoke


def test_the_kernel_runs_on_each_gpu(smoke):
    report = smoke(count=2)

    assert report.findings == ()
    assert report.passed == ("the smoke kernel on GPU 0 (Test)", "the smoke kernel on GPU 1 (Test)")


def test_a_wrong_result_is_caught(smoke):
    (error,) = smoke(fault=("cuLaunchKernel", "return 0")).errors

    assert "128 of the kernel's 128 results are wrong" in error.message


@pytest.mark.parametrize(
    ("code", "name", "words"),
    [
        (802, "CUDA_ERROR_SYSTEM_NOT_READY", "fabric manager"),
        (999, "CUDA_ERROR_UNKNOWN", "nvidia_uvm"),
        (777, "CUDA_ERROR_OF_THE_FUTURE", "error 777"),
    ],
)
def test_an_error_is_named_and_explained(smoke, code, name, words):
    report = smoke(fault=("cuInit", f"return {code}"))

    assert errors(report) == [("smoke-failed", name)]
    assert words in report.errors[0].message


def test_starting_with_no_gpu_is_no_pass(smoke):
    assert errors(smoke(count=0)) == [("smoke-failed", "CUDA_ERROR_NO_DEVICE")]


@pytest.mark.parametrize(
    ("fault", "words"), [("return 214", "ECC"), (CRASH, "crashes"), (HANG, "no answer")]
)
def test_one_bad_gpu_does_not_hide_the_others(smoke, fault, words):
    fault = ("cuCtxSynchronize", f"if (current == 1) {fault}")

    report = smoke(count=3, fault=fault, timeout=1.5 if words == "no answer" else 60)

    (error,) = report.errors
    assert words in error.message and "cuCtxSynchronize" in error.message
    assert (error.details["gpus"], len(report.passed)) == ([1], 2)


def test_gpus_that_fail_alike_are_one_finding(smoke):
    (error,) = smoke(count=4, fault=("cuModuleLoadData", "return 221")).errors

    assert error.details["gpus"] == [0, 1, 2, 3]


def test_a_start_that_crashes(smoke):
    (error,) = smoke(fault=("cuInit", CRASH)).errors

    assert "crashes" in error.message and "cuInit" in error.message


def test_a_stub_in_front_is_what_gets_tried(build):
    libcuda(build)

    test = smoke_test(probe(build, LD_LIBRARY_PATH=stub(build, "stubs")), 60)

    assert [launch.error_name for launch in test.launches] == ["CUDA_ERROR_STUB_LIBRARY"]


def test_no_library_is_a_failure(build):
    stack = probe(build)

    (finding,) = judge_smoke(smoke_test(stack, 60), Machine(Host(), stack))

    assert (finding.severity, finding.subject) == ("error", "libcuda.so.1")


def test_gpus_that_cuda_hides_are_listed_as_not_checked(build):
    libcuda(build)
    stack = probe(build)

    (gap,) = judge_smoke(smoke_test(stack, 60), Machine(Host(gpus=(Gpu("T4"),) * 3), stack))

    assert "2 of 3 GPUs" in gap.what
