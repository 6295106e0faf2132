"""The plan for a bare Debian names the packages that a real OpenCV, or Triton, lacks there."""

import os
import shutil
import subprocess
import sys

import pytest

from sample_libs import scenario
from tests.support.command import gpuprobe
from tests.support.programs import require

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Debian 12 with Python, from the mirror that this machine's apt is set up with."""
    if os.geteuid():
        pytest.skip("needs root, for chroot")
    query = [require("apt-get"), "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirror = min(subprocess.check_output(query, text=True).split(), key=len)
    root = tmp_path_factory.mktemp("debian") / "root"
    options = ["--variant=apt", "--include=python3", "--skip=chroot/mount", "--quiet"]
    subprocess.run([require("mmdebstrap"), *options, "bookworm", root, mirror], check=True)
    for name in ("hosts", "resolv.conf"):
        shutil.copyfile(f"/etc/{name}", root / "etc" / name)
    yield root
    shutil.rmtree(root)


def test_system_packages_are_installed_in_one_round(root, tmp_path):
    site = "/usr/local/lib/python3.11/dist-packages"
    target = ["--python-version=3.11", "--only-binary=:all:", "--target", f"{root}{site}"]
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *target]
    subprocess.run([*pip, "opencv-python==4.10.0.84"], check=True)
    real = ["chroot", root, "python3", "-c", "import cv2"]
    assert "libGL.so.1" in subprocess.run(real, capture_output=True, text=True).stderr

    done = gpuprobe("fix", site, "--sysroot", root, "--format", "sh", "-o", tmp_path / "fix.sh")

    script = (tmp_path / "fix.sh").read_text()
    assert done.returncode == 0, script
    (line,) = (each for each in script.splitlines() if each and not each.startswith("#"))
    packages = line.partition("apt-get install ")[2].partition(" -y")[0]
    assert sorted(packages.split()) == ["libgl1", "libglib2.0-0"]
    subprocess.run(["sh", "-c", ". ./fix.sh"], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)
    subprocess.run(real, check=True)


def test_a_c_compiler_is_installed_in_one_round(root, tmp_path):
    scenario.read("no-c-compiler", "broken").build(root / "app")
    (root / "app/launcher.c").write_text("#include <stdlib.h>\n")
    work = "PYTHONPATH=site python3 -c 'import triton.runtime' && gcc -shared launcher.c"
    real = ["chroot", root, "sh", "-c", f"cd /app && {work}"]
    assert (
        "Failed to find C compiler" in subprocess.run(real, capture_output=True, text=True).stderr
    )

    flags = ["--import=app", "--gpu=H100", "--driver=580.65.06", "--strict", "--format=sh"]
    gpuprobe("fix", "/app/site", "--sysroot", root, *flags, "-o", tmp_path / "fix.sh")

    assert "apt-get install gcc libc6-dev " in (tmp_path / "fix.sh").read_text()
    subprocess.run(["sh", "-c", ". ./fix.sh"], cwd=tmp_path, stdin=subprocess.DEVNULL, check=True)
    subprocess.run(real, check=True)
