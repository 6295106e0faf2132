"""`gpuprobe fix`: the steps are few, do no harm, and work when they are run."""

import json
import os
import subprocess
import sys

import pytest

import gpuprobe
from tests.support.command import gpuprobe as run
from tests.support.command import refusal
from tests.support.programs import require
from tests.support.repairs import after, installers, pack


def package(build, name, needs, version="1.0", site="site", requires=(), **options):
    module = build.extension(f"{site}/{name}/_C", needs=needs, **options)
    source = build.write(f"{site}/{name}/__init__.py", "from . import _C")
    build.distribution(name, version, [module, source], site=site, requires=requires)
    return module


def importing(build, names):
    return f"PYTHONPATH={build.root}/site {sys.executable} -c 'import {names}'"


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_fault_behind_another_is_mended_in_the_same_round(build):
    require("patchelf")
    inner = build.library("site/app/deep/libinner.so.1")
    outer = build.library("site/app/lib/libouter.so.1", needs=[inner], runpath="$ORIGIN")
    package(build, "app", [outer], runpath="$ORIGIN/lib")
    outer.rename(f"{outer}.2")
    before = files_of(build.root)

    plan = gpuprobe.fix(build.root / "site")

    assert len(gpuprobe.check(build.root / "site").errors) == 1
    assert files_of(build.root) == before
    assert [step.verified for step in plan.steps] == [True, True] and not plan.remaining
    assert not after(plan, importing(build, "app"))


def test_a_patch_spares_the_cache_and_keeps_an_rpath(build):
    require("patchelf")
    inherited = build.library("site/app/lib/libinherited.so")
    far = build.library("site/app/far/libfar.so", needs=[inherited])
    module = package(build, "app", [far], rpath="$ORIGIN/lib")
    cached, original = build.root / "cached", module.read_bytes()
    os.link(module, cached)
    beside = build.write(f"{module}.new", "the user's")

    plan = gpuprobe.fix(build.root / "site")

    assert [step.verified for step in plan.steps] == [True]
    assert not after(plan, importing(build, "app"))
    assert cached.read_bytes() == original != module.read_bytes()
    assert beside.read_text() == "the user's"


def test_one_variable_is_shorter_than_a_patch_for_each_file(build, monkeypatch):
    shared = build.library("site/common/libshared.so")
    for name in ("one", "two"):
        package(build, name, [shared])
    monkeypatch.setenv("LD_LIBRARY_PATH", "/kept")

    plan = gpuprobe.fix(build.root / "site")

    assert [step.verified for step in plan.steps] == [True]
    assert "likewise libshared.so" not in plan.steps[0].why
    kept = f'[ "$LD_LIBRARY_PATH" = {shared.parent}:/kept ]'
    assert not after(plan, f"{importing(build, 'one, two')} && {kept}")


def test_no_step_breaks_what_works(build, monkeypatch):
    """The folder that shadows one package's library has the only copy of another's."""
    good = build.library("site/app/lib/libthing.so", "int thing_new(void) { return 0; }")
    old = build.library("old/libthing.so")
    code = "int thing_new(void); int use(void) { return thing_new(); }"
    package(build, "app", [good], source=code, runpath="$ORIGIN/lib")
    package(build, "other", [build.library("old/libonly.so")])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(old.parent))

    plan = gpuprobe.fix(build.root / "site")

    assert [step.verified for step in plan.steps] == [True]
    assert not after(plan, importing(build, "app, other"))


def test_a_private_copy_is_not_borrowed(build):
    copy = build.library("site/heavy/lib/libunusual.so.1")
    build.distribution("heavy", "1.0", [copy], site="site")
    package(build, "app", [copy])

    plan = gpuprobe.fix(build.root / "site")

    assert not plan.steps
    assert "heavy 1.0 has it, for its own use" in plan.remaining[0].message
    assert "heavy" not in plan.remaining[0].fix


def test_installs_are_joined_and_their_folders_reached(build, tmp_path):
    require("patchelf")
    names = {"cublas": "libcublas.so.12", "cufft": "libcufft.so.11"}
    libraries = [build.library(f"index/nvidia/{part}/lib/{name}") for part, name in names.items()]
    for part, library in zip(names, libraries, strict=True):
        build.distribution(f"nvidia-{part}-cu12", "1.0", [library], site="index")
    package(build, "app", libraries)

    plan = gpuprobe.fix(build.root / "site")

    assert " nvidia-cublas-cu12 nvidia-cufft-cu12 " in plan.steps[0].shell
    assert not plan.remaining and not any(step.verified for step in plan.steps)
    variables = installers(pack(build.root / "index", tmp_path / "wheels"))
    assert not after(plan, importing(build, "app"), **variables)


@pytest.fixture
def half_mendable(build):
    linked = build.library("site/app/liblinked.so.1")
    package(build, "app", [linked], runpath="$ORIGIN")
    linked.rename(f"{linked}.2")
    package(build, "lost", [build.library("elsewhere/liblost$(touch marker).so")])
    return build.root / "site"


def test_the_json_has_the_steps_and_what_remains(half_mendable):
    done = run("fix", half_mendable, "--format", "json")

    plan = json.loads(done.stdout)
    assert (done.returncode, list(plan), plan["schema"]) == (1, ["schema", "steps", "remaining"], 1)
    assert [list(each) for each in plan["steps"]] == [["shell", "why", "verified"]]
    (left,) = plan["remaining"]
    assert [each["shell"] for each in left["actions"]] == [None, None]
    assert run("fix", half_mendable, "--ignore", "missing-library:liblost*").returncode == 0


def test_the_script_can_be_sourced(half_mendable, tmp_path):
    run("fix", half_mendable, "--format", "sh", "-o", tmp_path / "fix.sh")

    twice = '. ./fix.sh; . ./fix.sh; false; echo "alive $-"'
    done = subprocess.run(["sh", "-c", twice], cwd=tmp_path, capture_output=True, text=True)

    assert done.stdout == "alive \n"
    assert (half_mendable / "app/liblinked.so.1").is_symlink()
    assert not (tmp_path / "marker").exists()


def test_what_cannot_be_done_is_refused(half_mendable, tmp_path):
    assert "no such file" in refusal(run("fix", tmp_path / "absent"))
    assert "changes nothing" in refusal(
        run("fix", half_mendable, "--write-baseline", tmp_path / "b")
    )
    assert not (tmp_path / "b").exists()


def test_a_healthy_build_has_no_step(build):
    package(build, "app", [])
    done = run("fix", build.root / "site")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "no error to fix")
