"""With no path or interpreter named, the commands take the environment that is active."""

import json
import os
import sys
import venv

import pytest

from tests.support.command import gpuprobe, refusal

SITE = f"lib/python3.{sys.version_info.minor}/site-packages"


@pytest.fixture
def env(build):
    venv.create(build.root / "env", symlinks=True)
    build.write(f"env/{SITE}/only_here.py")
    return str(build.root / "env")


@pytest.mark.parametrize("first", ["VIRTUAL_ENV", "CONDA_PREFIX"])
def test_a_bare_check_takes_the_one_that_is_first_on_the_path(build, env, first):
    build.write("conda/conda-meta/history")
    active = {"VIRTUAL_ENV": env, "CONDA_PREFIX": str(build.root / "conda")}
    path = f"{active[first]}/bin:{env}/bin:{os.environ['PATH']}"

    done = gpuprobe("check", "--format=json", variables=active | {"PATH": path})

    assert [each["path"] for each in json.loads(done.stdout)["paths"]] == [active[first]]
    assert done.stderr == f"gpuprobe: checking the active environment, {active[first]}\n"


@pytest.mark.parametrize("flag", ["--sysroot=/", f"--python={sys.executable}"])
def test_a_flag_that_speaks_of_another_environment_needs_a_path(env, flag):
    assert "give a PATH" in refusal(gpuprobe("check", flag, variables={"VIRTUAL_ENV": env}))


@pytest.mark.parametrize(
    ("words", "whose"),
    [(["only_here", "json"], "active"), (["packaging"], "own"), (["--undecided"], "active")],
)
def test_imports_keeps_its_own_python_where_that_has_the_modules(env, words, whose):
    done = gpuprobe("imports", *words, variables={"VIRTUAL_ENV": env})

    assert done.returncode == 0, done.stdout + done.stderr
    assert {"active": f"{env}/bin/python", "own": sys.executable}[whose] in done.stderr
