"""Pipes, devices, loops of links and unreadable files, in place of each file that is read."""

import os
import venv

import pytest

from tests.support import cuda
from tests.support.confined import assert_all_say, confined, every_command

KINDS = {
    "pipe": os.mkfifo,
    "device": lambda path: path.symlink_to("/dev/zero"),
    "loop": lambda path: path.symlink_to(path.name),
    "unreadable": lambda path: (path.write_text("#"), path.chmod(0)),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def replace(path, kind):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    KINDS[kind](path)


@every_kind
def test_a_library_that_is_needed(pair, kind):
    replace(pair.one, kind)

    outcomes = pair.run()

    assert (outcomes["check"].status, outcomes["tree"].status) == (1, 1)
    assert_all_say("libone.so", outcomes)
    assert outcomes["check"].text.count("error[") == 1
    assert "note[" not in outcomes["check"].text
    assert "nothing exports it" in outcomes["why"].text


@every_kind
def test_the_path_that_is_given(pair, kind):
    replace(pair.one, kind)

    for status, text in every_command(pair.one, pair.one, pair.old).values():
        assert (status, text.count("\n")) == (2, 1) and "libone.so" in text


@every_kind
def test_a_source(package, kind):
    replace(package.start, kind)

    assert_all_say("what pkg/__init__.py may load", package.run(), ("check", "requires"))


@every_kind
def test_all_the_metadata_of_a_package(package, kind):
    for name in ("RECORD", "METADATA", "INSTALLER", "../more.pth", "../pkg/version.py"):
        replace(package.metadata / name, kind)

    outcomes = package.run()

    assert outcomes["check"].status == 1
    assert_all_say("libone.so", outcomes, ("check", "tree", "requires"))


@every_kind
@pytest.mark.parametrize(
    "names",
    [
        "pyvenv.cfg bin/python3",
        "conda-meta/one-1-0.json",
        "nix-support/propagated-build-inputs nix-support/gpuprobe-min-cpu",
    ],
    ids=["venv", "conda", "nix"],
)
def test_the_metadata_of_a_prefix(build, kind, names):
    prefix = build.root / (cuda.store("one-1") if "nix" in names else "prefix")
    library = build.library(prefix / "lib/libone.so", needs=[build.library("old/libgone.so")])
    for name in names.split():
        replace(prefix / name, kind)

    assert_all_say("libgone.so", every_command(prefix, library, build.root / "old"))


@every_kind
def test_a_profile_a_baseline_requirements_or_a_wheel(pair, kind):
    saved, wheel = pair.old / "saved.json", pair.old / "one-1-py3-none-any.whl"
    replace(saved, kind)
    replace(wheel, kind)

    outcomes = confined(
        ["check", pair.folder, "--host", saved],
        ["check", pair.folder, "--host", pair.old],
        ["check", pair.folder, "--baseline", saved],
        ["tree", pair.entry, "--host", saved],
        ["why", "one", pair.folder, "--host", saved],
        *([name, file] for name in ("check", "requires") for file in (saved, wheel)),
        ["diff", saved, pair.folder],
    )

    for status, text in outcomes:
        assert (status, text.count("\n")) == (2, 1) and str(pair.old) in text


def test_a_folder_that_cannot_be_read(package):
    package.start.parent.chmod(0)
    outcomes = package.run()
    package.start.parent.chmod(0o755)

    assert_all_say("a folder that cannot be read", outcomes, ("check", "why", "requires", "diff"))
    assert (outcomes["tree"].status, outcomes["why"].status) == (2, 2)
    assert "gone" not in outcomes["check"].text


def test_an_import_reads_only_its_own_folders_of_an_environment(build):
    venv.create(build.root / "env", symlinks=True)
    (site,) = build.root.glob("env/lib/*/site-packages")
    build.write(site / "pkg/__init__.py", "from . import part")
    locked = [build.write(site / each / "__init__.py").parent for each in ("pkg/part", "other")]
    for folder in locked:
        folder.chmod(0)
    (outcome,) = confined(["check", build.root / "env", "--import", "pkg"])
    for folder in locked:
        folder.chmod(0o755)

    assert "pkg/part (a folder that cannot be read)" in outcome.text
    assert "other" not in outcome.text


def test_folders_that_link_to_each_other(package):
    (package.folder / "pkg/lib/up").symlink_to("..")
    (package.folder / "pkg/again").symlink_to(".")
    (package.folder / "pkg/loop").symlink_to("loop")

    outcomes = package.run()

    assert outcomes["check"].status == 1
    assert "in 2 files" in outcomes["check"].text


@pytest.mark.parametrize("name", [".so", ".libs/libtwo.so", ".hidden.so"])
@pytest.mark.parametrize("there", [False, True])
def test_a_library_that_belongs_to_no_package_name(build, package, name, there):
    if there:
        build.library(f"site/{name}", "", needs=[build.library("libgone.so")])
    (package.metadata / "RECORD").write_text(f"{name},,\n")

    assert "error[missing-library] pkg/_C" in package.run()["check"].text
