"""`imports --undecided` runs what the static check could not decide, and nothing else."""

import shlex
import sys
import venv

import pytest

import gpuprobe
from tests.support.command import gpuprobe as command

SITE = f"env/lib/python3.{sys.version_info.minor}/site-packages"
# No tracer can know the name, and the variable decides what really happens.
PRELOADS = """
import ctypes, os
if os.environ.get("CHOSEN"):
    ctypes.CDLL(bytes.fromhex(os.environ["CHOSEN"]).decode(), ctypes.RTLD_GLOBAL)
from . import _C
"""
CHOOSES = """
import importlib, os
importlib.import_module(bytes.fromhex(os.environ["CHOSEN"]).decode(), __name__)
"""


@pytest.fixture
def python(build):
    venv.create(build.root / "env", symlinks=True)
    build.write(f"{SITE}/bystander.py", "raise SystemExit('it was imported')")
    return build.root / "env/bin/python"


@pytest.fixture(params=["library", "symbol"])
def library(build, request):
    """What `pkg._C` cannot load without, and does not find by itself."""
    library = build.library(f"{SITE}/pkg/far/libdep.so", "int dep;")
    needs = [library] if request.param == "library" else []
    build.extension(f"{SITE}/pkg/_C", "extern int dep; int *use = &dep;", needs=needs)
    build.write(f"{SITE}/pkg/__init__.py", PRELOADS)
    return library


def settled(python, *modules, **options):
    return gpuprobe.check_imports(*modules, python=python, undecided=True, **options)


def test_the_printed_command_settles_a_preload_that_works(build, python, library, monkeypatch):
    monkeypatch.setenv("CHOSEN", bytes(library).hex())
    (warning,) = gpuprobe.check(build.root / "env").findings
    words = shlex.split(warning.fix.rpartition("run gpuprobe ")[2])

    done = command(*words, "--strict")

    assert warning.details["undecided"] == ["pkg"]
    assert done.returncode == 0, done.stdout + done.stderr
    assert "import pkg loads what was in doubt" in done.stdout
    assert "bystander" not in done.stdout


@pytest.mark.parametrize("named", [(), ("pkg",)])
def test_an_import_that_fails_makes_it_an_error(python, library, named, monkeypatch):
    monkeypatch.setenv("CHOSEN", b"libm.so.6".hex())

    report = settled(python, *named)

    (error,) = report.findings
    assert error.severity == "error" and error.rule != "import-failed"
    assert "undecided" not in f"{error.message} {error.fix} {list(error.details)}"
    assert [each.module for each in report.imports] == ["pkg"]


def test_a_file_that_the_import_does_without_stays_a_warning(build, python, monkeypatch):
    build.extension(f"{SITE}/pkg/_C", needs=[build.library("gone/libgone.so")])
    build.write(f"{SITE}/pkg/__init__.py", CHOOSES)
    monkeypatch.setenv("CHOSEN", b"json".hex())

    (warning,) = settled(python).findings

    assert (warning.severity, "undecided" in warning.details) == ("warning", False)
    assert ("really", "import pkg works without it") in warning.evidence


def test_an_ignored_warning_starts_no_import(python, library):
    assert settled(python, ignore=["missing-library", "undefined-symbol"]).imports == ()
