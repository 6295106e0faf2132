"""Fixtures for every test, and the rule that only GPU tests may skip in CI."""

import os

import pytest

from tests.support.builder import Builder

_LOADER_VARIABLES = (
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LD_BIND_NOW",
    "PYTHONPATH",
    "OPENBLAS_CORETYPE",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail tests that skip, but GPU ones")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and item.config.getoption("--no-skips") and "gpu" not in item.keywords:
        report.outcome = "failed"
        report.longrepr = f"skips are forbidden here: {report.longrepr[-1]}"
    return report


@pytest.fixture(autouse=True)
def _clean_environment(monkeypatch):
    """The developer's own settings must not decide a verdict."""
    for name in _LOADER_VARIABLES:
        if name in os.environ:
            monkeypatch.delenv(name)


@pytest.fixture
def build(tmp_path):
    return Builder(tmp_path / "build")
