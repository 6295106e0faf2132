"""A command uses the environment's own installer, and asks no index for what none has."""

import json
import shlex
import sys
import venv

import pytest

import gpuprobe
from tests.support.builder import Builder
from tests.support.repairs import after, installers, pack

SITE = f"env/lib/python3.{sys.version_info[1]}/site-packages"


@pytest.fixture(scope="module")
def intact(tmp_path_factory):
    build = Builder(tmp_path_factory.mktemp("intact"))
    files = [build.extension("app/_C"), build.write("app/__init__.py", "from . import _C")]
    build.distribution("app", "1.0", files)
    return build.root, [each.relative_to(build.root) for each in files]


@pytest.fixture
def env(build, intact, monkeypatch):
    """A venv without pip, in which `app` has lost its extension module. No uv is on PATH."""
    venv.create(build.root / "env", symlinks=True)
    build.write(f"{SITE}/app/__init__.py", "from . import _C")
    build.distribution("app", "1.0", intact[1], site=SITE)
    monkeypatch.setenv("PATH", str(build.root / "bin"))
    return build.root / "env"


def action(path, **options):
    (error,) = gpuprobe.check(path, **options).errors
    return error.actions[0]


def words(path, **options):
    return shlex.split(action(path, **options)["shell"])


def test_pip_is_the_environments_own(build, env):
    build.write(f"{SITE}/pip/__main__.py")
    python, *rest = words(env)
    assert python.startswith(f"{env}/bin/python")
    assert rest == ["-m", "pip", "install", "--force-reinstall", "--no-deps", "app==1.0"]


def test_a_venv_without_pip_is_named_to_another(env):
    command = words(env)
    assert command[:4] == ["python3", "-m", "pip", "--python"]
    assert command[4].startswith(f"{env}/bin/")


def test_a_venv_of_uvs_is_mended_by_uv(build, env, intact, tmp_path, monkeypatch):
    with open(env / "pyvenv.cfg", "a") as file:
        file.write("uv = 0.9\n")

    plan = gpuprobe.fix(env)

    assert plan.steps[0].shell.startswith(f"uv pip install --python {env}/bin/")
    monkeypatch.undo()
    variables = installers(pack(intact[0], tmp_path / "wheels"))
    assert not after(plan, f"{env}/bin/python -c 'import app'", **variables)


def test_a_local_wheel_is_installed_again_from_its_file(build, env, intact, tmp_path, monkeypatch):
    monkeypatch.undo()
    (wheel,) = pack(intact[0], tmp_path / "dist").iterdir()
    record = {"url": wheel.as_uri(), "archive_info": {}}
    build.write(f"{SITE}/app-1.0.dist-info/direct_url.json", json.dumps(record))
    variables = installers(pack(tmp_path, tmp_path / "none"))
    monkeypatch.setenv("PATH", variables["PATH"])

    plan = gpuprobe.fix(env)

    assert [step.verified for step in plan.steps] == [True]
    assert not after(plan, f"{env}/bin/python -c 'import app'", **variables)


def test_an_editable_project_is_rebuilt(build, env, tmp_path):
    record = {"url": tmp_path.as_uri(), "dir_info": {"editable": True}}
    build.write(f"{SITE}/app-1.0.dist-info/direct_url.json", json.dumps(record))
    assert words(env)[-2:] == ["--editable", str(tmp_path)]


@pytest.mark.parametrize(
    "record",
    ['{"url": "https://me:secret@example.invalid/app"}', '{"url": "file:///gone.whl"}', "[", "[]"],
)
def test_no_index_is_asked_for_what_came_from_elsewhere(build, env, record):
    build.write(f"{SITE}/app-1.0.dist-info/direct_url.json", record)
    found = action(env)
    assert found["shell"] is None and "secret" not in found["text"]
    assert "did not come from an index" in found["text"]


@pytest.mark.parametrize(("name", "index"), [("torch", "/whl/cpu"), ("app", None)])
def test_a_version_with_a_label_is_not_on_pypi(build, env, intact, name, index):
    (build.root / SITE / "app-1.0.dist-info").rename(build.root / "old")
    build.distribution(name, "1.0+cpu", intact[1], site=SITE)
    found = action(env)
    assert found["index"].endswith(index) if index else found["shell"] is None


def conda_prefix(build, env, files):
    (env / "pyvenv.cfg").unlink()
    build.write("env/conda-meta/history", "# cmd: /opt/bin/mamba create -c conda-forge python\n")
    build.write("env/conda-meta/py-app-1.0-h1_2.json", json.dumps({"files": files}))
    build.write(f"{SITE}/pip/__main__.py")


def test_conda_gets_the_prefix_and_its_own_name(build, env):
    conda_prefix(build, env, [f"{SITE[4:]}/app-1.0.dist-info/METADATA"])
    build.write(f"{SITE}/app-1.0.dist-info/INSTALLER", "conda")
    place = ["--prefix", str(env), "--channel", "conda-forge"]
    assert words(env) == ["mamba", "install", *place, "--force-reinstall", "py-app=1.0=h1_2", "-y"]


def test_conda_is_not_asked_for_a_wheel_that_it_did_not_install(build, env):
    conda_prefix(build, env, [])
    build.write(f"{SITE}/app-1.0.dist-info/INSTALLER", "Poetry 2.1")
    assert words(env)[1:4] == ["-m", "pip", "install"]


def test_a_folder_of_packages_is_filled_itself(build, env):
    folder = (build.root / SITE).rename(build.root / "vendored")
    assert words(folder)[-2:] == ["--target", str(folder)]


def test_nothing_is_installed_beside_gpuprobe_for_a_wheel(build, tmp_path):
    module = build.extension("site/app/_C", needs=[build.library("elsewhere/libcufft.so.11")])
    source = build.write("site/app/__init__.py", "from . import _C")
    build.distribution("app", "1.0", [module, source], site="site")
    (wheel,) = pack(build.root / "site", tmp_path / "dist").iterdir()

    found = action(wheel)

    assert found["shell"] is None
    assert found["text"].startswith("ENV/bin/python -m pip install nvidia-cufft-cu12")


def test_pip_is_not_asked_for_a_package_of_condas(build, env, monkeypatch):
    """A CUDA torchvision from pip, beside conda's libtorch for the CPU."""
    monkeypatch.undo()  # The compiler is on the usual PATH.
    (build.root / SITE / "app-1.0.dist-info").rename(build.root / "old")
    (build.root / SITE / "app").rename(build.root / "app")
    core, cuda = build.library("env/lib/libc10.so"), build.library("elsewhere/libc10_cuda.so")
    module = build.extension(f"{SITE}/torchvision/_C", needs=[core, cuda], runpath=core.parent)
    source = build.write(f"{SITE}/torchvision/__init__.py", "from . import _C")
    build.distribution("torchvision", "0.20.1", [module, source], site=SITE)
    conda_prefix(build, env, [])
    build.write("env/conda-meta/libtorch-2.5.1-cpu_0.json", '{"files": ["lib/libc10.so"]}')

    found = action(env)

    assert (found["installer"], found["packages"]) == ("conda", ["libtorch=*=cuda*"])
