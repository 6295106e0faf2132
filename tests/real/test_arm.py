"""Real aarch64 wheels on an emulated Cortex-A72. benchmarks/arm.py has the whole table."""

import pytest

from gpuprobe import check
from tests.support.arm_root import PYTHON, really, root, site

pytestmark = pytest.mark.real
CORE = "cortex-a72"


@pytest.mark.parametrize(
    ("lot", "blamed"),
    [("torch-2.4.0", "libarm_compute"), ("torch-2.9.1", None), ("torch-2.10.0", "libc10.so")],
)
def test_torch_fails_just_where_it_runs_lse_atomics(lot, blamed):
    report = check(site(lot), imports=["torch"], sysroot=root(), python=PYTHON, cpu=CORE)

    assert really(lot, "torch", CORE) == ("SIGILL" if blamed else "runs")
    assert len(report.errors) == bool(blamed)
    for finding in report.errors:
        assert (finding.subject, finding.details["basis"]) == ("LSE atomics", "must")
        assert blamed in finding.message
        assert finding.details["instruction"] in finding.message
