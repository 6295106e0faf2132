"""A build with nothing for a GPU does not pay for the CUDA rules."""

import subprocess
import sys

from gpuprobe import check
from tests.support.findings import errors

PROGRAM = "import gpuprobe, sys; gpuprobe.check(sys.argv[1], driver='none'); print(*sys.modules)"


def imported(path):
    return set(subprocess.check_output([sys.executable, "-c", PROGRAM, path], text=True).split())


def test_only_a_build_that_links_cuda_loads_the_gpu_rules_and_their_tables(build):
    runtime = build.library("libcudart.so.12")

    plain = imported(build.library("libplain.so"))
    linked = imported(build.library("libk.so", needs=[runtime], runpath="$ORIGIN"))

    assert "tomllib" in linked - plain
    assert sum(name.startswith("gpuprobe.") for name in linked - plain) >= 10


def test_what_the_user_states_is_still_judged(build):
    plain = build.library("libplain.so")

    assert errors(check(plain, expect="cuda")) == [("unexpected-build", "cuda")]
    assert errors(check(plain, expect_arch="8.0")) == [("unexpected-build", "cuda")]
    assert errors(check(plain, driver="none", require_gpu=True)) == [
        ("driver-missing", "libcuda.so.1")
    ]
