"""System packages are named for the target's distribution, in one line."""

import json
import re
import subprocess

import pytest

import gpuprobe
from gpuprobe.fixes.system_packages import Distro
from gpuprobe.tables import rows
from tests.support.builder import Builder

NAMES = ("libGL.so.1", "libglib-2.0.so.0", "libgthread-2.0.so.0")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A root with a C library, and a build that needs a desktop's libraries."""
    build = Builder(tmp_path_factory.mktemp("system"))
    needs = [build.library(f"elsewhere/{name}") for name in NAMES]
    module = build.extension("root/site/cv2/cv2", needs=needs)
    build.write("root/site/cv2/__init__.py", "from . import cv2")
    build.distribution("opencv-python", "4.10.0.84", [module], site="root/site")
    for each in re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/sh"], text=True)):
        build.write(f"root{each}", build.root.joinpath(each).read_bytes())
    return build.root / "root"


@pytest.mark.parametrize(
    ("release", "line"),
    [
        ('ID=debian\nVERSION_ID="12"', "apt-get install libgl1 libglib2.0-0 "),
        ("ID=debian", "apt-get install libgl1 libglib2.0-0t64 "),
        ('ID=ubuntu\r\nVERSION_ID="22.04"\r\n', "apt-get install libgl1 libglib2.0-0 "),
        ('ID=ubuntu\nVERSION_ID="24.04"', "apt-get install libgl1 libglib2.0-0t64 "),
        ("ID=fedora\nVERSION_ID=41", "dnf install libglvnd-glx glib2 "),
        ('ID="ol"\nID_LIKE="fedora"', "dnf install libglvnd-glx glib2 "),
    ],
)
def test_one_line_by_os_release(root, release, line):
    Builder(root).write("etc/os-release", release)

    plan = gpuprobe.fix(root / "site", sysroot=root)

    (step,) = plan.steps
    assert f"chroot {root} {line}" in step.shell
    assert not step.verified and not plan.remaining


@pytest.mark.parametrize("release", ["ID=plan9", "", "\0\xff=", "ID=nixos"])
def test_no_command_is_guessed_for_another_system(root, release):
    Builder(root).write("etc/os-release", release)
    plan = gpuprobe.fix(root / "site", sysroot=root)
    assert not plan.steps and len(plan.remaining) == len(NAMES)
    assert ("add libGL to" in plan.remaining[0].fix) == ("nixos" in release)


def test_each_host_gets_its_own_names_and_the_headless_twin_is_offered(root, tmp_path):
    libraries = {name: [] for name in ("libc.so.6", "libm.so.6")}
    systems = {"a": "Ubuntu 22.04.4 LTS", "b": "Rocky Linux 9.4 (Blue Onyx)"}
    for name, system in systems.items():
        profile = {"about": {"system": system}, "libraries": libraries}
        (tmp_path / f"{name}.json").write_text(json.dumps(profile))

    plan = gpuprobe.fix(root / "site", hosts=tmp_path)

    apt, dnf = plan.steps
    assert "apt-get install libgl1 libglib2.0-0 " in apt.shell
    assert dnf.shell == "dnf install libglvnd-glx glib2 -y"
    assert [{each.host for each in step.findings} for step in plan.steps] == [{"a"}, {"b"}]
    assert "opencv-python-headless==4.10.0.84" in apt.why and not plan.remaining


def test_saved_requirements_get_the_same_line(root, tmp_path):
    Builder(root).write("etc/os-release", "ID=fedora")
    saved = tmp_path / "needs.json"
    saved.write_text(json.dumps(gpuprobe.requirements_document(gpuprobe.requires(root / "site"))))

    plan = gpuprobe.fix(saved, sysroot=root)

    assert [step.action.requirements for step in plan.steps] == [("libglvnd-glx", "glib2")]
    assert not plan.remaining


def test_a_compiler_comes_with_the_headers_that_it_needs():
    assert Distro("debian").packages("gcc") == ("gcc", "libc6-dev")
    assert Distro("rpm").packages("libssl.so.3") == ("libssl.so.3()(64bit)",)


def test_the_table_is_whole():
    table = rows("fixes/system_packages.txt")
    assert len({row[0] for row in table}) == len(table) >= 200
    for row in table:
        assert len(row) >= 7 and all(re.fullmatch(r"\w[\w.+=<-]*|-", word) for word in row), row
        assert all(re.match(r"(debian|ubuntu)[\d.]*=", word) for word in row[7:]), row
