"""Random compositions of ways to find, load and guard a library, held against a real import.

GPUPROBE_IDIOMS=1000 tries more seeds than the quick share.
"""

import os

import pytest

import gpuprobe
from tests.support.findings import errors, warnings
from tests.support.idioms import Package, Parts
from tests.support.oracles import run_error

_IMPORT = "import pkg; assert b'/_ext.' in open('/proc/self/maps', 'rb').read(), 'WITHOUT'"


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return Parts(tmp_path_factory.mktemp("parts"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUPROBE_IDIOMS", "60"))))
def test_no_false_error_and_no_silent_failure(build, parts, seed):
    package = Package(build, parts, seed)
    failure = run_error(package.python, "-c", _IMPORT)
    without_extension = failure.endswith("WITHOUT\n")

    for imports in ([], ["pkg"]):
        report = gpuprobe.check(build.root, imports=imports)

        if failure and not without_extension:
            assert errors(report) or warnings(report), package.source
        else:
            # An ABI break is an error also where the import goes on without the extension.
            allowed = [("undefined-symbol", "dep")] * without_extension
            assert errors(report) in ([], allowed), package.source
