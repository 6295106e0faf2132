"""A build with nothing for a GPU does not pay for the CUDA rules."""

import subprocess
import sys

from gpuprobe import check
from tests.support.findings import errors

PROGRAM = "import gpuprobe, sys; gpuprobe.check(sys.argv[1], driver='none'); print(*sys.modules)"
COSTLY = {"gpuprobe.model.cuda", "gpuprobe.cuda.records", "gpuprobe.checks.cuda"}


def imported(path):
    return set(subprocess.check_output([sys.executable, "-c", PROGRAM, path], text=True).split())


def test_only_a_build_that_links_cuda_imports_them(build):
    runtime = build.library("libcudart.so.12")

    assert imported(build.library("libplain.so")).isdisjoint(COSTLY)
    assert imported(build.library("libk.so", needs=[runtime], runpath="$ORIGIN")) >= COSTLY


def test_what_the_user_states_is_still_judged(build):
    plain = build.library("libplain.so")

    assert errors(check(plain, expect="cuda")) == [("unexpected-build", "cuda")]
    assert errors(check(plain, expect_arch="8.0")) == [("unexpected-build", "cuda")]
    assert errors(check(plain, driver="none", require_gpu=True)) == [
        ("driver-missing", "libcuda.so.1")
    ]
