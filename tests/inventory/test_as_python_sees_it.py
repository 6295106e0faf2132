"""An environment is judged as its own interpreter finds it."""

import shutil
import subprocess
import sys
import venv

import pytest

import gpuprobe
from tests.support.findings import errors

VERSION = f"3.{sys.version_info.minor}"
SITE = f"lib/python{VERSION}/site-packages"


def imports(env, module):
    command = [env / "bin/python", "-B", "-c", f"import {module}"]
    return subprocess.run(command, capture_output=True, cwd="/").returncode == 0


def broken_package(build, site, name):
    library = build.library("gone/libgone.so")
    build.extension(f"{site}/{name}/_C", needs=[library])
    build.write(f"{site}/{name}/__init__.py", "from . import _C")


@pytest.fixture
def env(build):
    venv.create(build.root / "env", symlinks=True)
    return build.root / "env"


@pytest.fixture
def user_site(build, monkeypatch):
    monkeypatch.setenv("PYTHONUSERBASE", str(build.root / "local"))
    monkeypatch.delenv("PYTHONNOUSERSITE", raising=False)
    broken_package(build, f"local/{SITE}", "shadowed")


def test_a_venv_whose_python_is_now_of_another_version(build, env):
    build.write(f"env/{SITE}/app.py")
    (env / f"lib/python{VERSION}").rename(env / "lib/python3.9")

    assert not imports(env, "app")
    for options in ({}, {"imports": "app"}):
        (error,) = gpuprobe.check(env, **options).errors
        assert error.rule == "python-abi"
        assert "3.9" in error.message and VERSION in error.message
    assert gpuprobe.requires(env).builds


def test_what_an_upgraded_venv_left_behind_is_not_judged(build, env):
    broken_package(build, "env/lib/python3.10/site-packages", "app")
    build.write(f"env/{SITE}/app.py")

    report = gpuprobe.check(env)

    assert imports(env, "app")
    assert report.findings == ()
    assert [each.what for each in report.not_checked] == ["lib/python3.10/site-packages"]


@pytest.mark.parametrize(("system", "off"), [(True, ""), (True, "1"), (False, "")])
def test_the_user_site_counts_where_python_searches_it(build, user_site, monkeypatch, system, off):
    env = build.root / "env"
    venv.create(env, symlinks=True, system_site_packages=system)
    build.write(f"env/{SITE}/app.py", "try: import shadowed\nexcept ModuleNotFoundError: pass")
    monkeypatch.setenv("PYTHONNOUSERSITE", off)
    searched = system and not off

    assert imports(env, "app") != searched
    assert ("libgone" in str(gpuprobe.check(env, imports="app").findings)) == searched
    assert ("user site" in str(gpuprobe.check(env).not_checked)) == searched


def test_a_venvs_own_package_comes_before_the_user_site(build, user_site):
    env = build.root / "env"
    venv.create(env, symlinks=True, system_site_packages=True)
    build.write(f"env/{SITE}/shadowed.py")

    assert imports(env, "shadowed")
    assert gpuprobe.check(env, imports="shadowed").findings == ()


def test_the_user_site_shadows_a_conda_environment(build, user_site):
    env = build.root / "conda"
    build.write("conda/conda-meta/history")
    build.write(f"conda/{SITE}/shadowed/__init__.py")
    (env / "bin").mkdir()
    (env / "bin/python").symlink_to(sys._base_executable)

    assert errors(gpuprobe.check(env)) == [("missing-library", "libgone.so")]


def test_links_into_a_cache_that_is_gone_are_one_error(build, env):
    files = [build.extension("cache/app/_C"), build.write("cache/app/__init__.py")]
    for file in (*files, build.write("cache/pure/__init__.py", "x = 1")):
        link = env / SITE / file.relative_to(build.root / "cache")
        link.parent.mkdir(exist_ok=True)
        link.symlink_to(file)
    build.write(f"env/{SITE}/user.py", "from pure import x")
    build.write(f"env/{SITE}/apart.py")
    assert gpuprobe.check(env).findings == ()

    shutil.rmtree(build.root / "cache")

    (finding,) = gpuprobe.check(env).findings
    assert finding.severity == "error"
    assert "app, pure" in finding.message and f"{build.root}/cache" in finding.message
    for module in ("user", "apart"):
        assert (gpuprobe.check(env, imports=module).verdict == "pass") == imports(env, module)
    (error,) = gpuprobe.check_imports("user", python=env / "bin/python").errors
    assert error.rule == "bad-elf"


def test_a_bare_folder_for_another_python_asks_for_that_one(build):
    module = build.extension("site/pkg/_C", suffix=".cpython-38-x86_64-linux-gnu.so")
    build.write("site/pkg/__init__.py", "from . import _C")
    build.distribution("pkg", "1.0", [module], site="site")

    (guessed,) = gpuprobe.check(build.root / "site").findings
    (named,) = gpuprobe.check(build.root / "site", python=sys.executable).findings

    assert "--python" in guessed.fix and sys.executable not in guessed.fix
    assert "the Python that runs gpuprobe" in guessed.message
    assert sys.executable in named.fix
