"""Images that buildah builds on a slim Debian. The oracle is a chroot of what umoci unpacks."""

import shutil
import subprocess
import sys

import pytest

import gpuprobe
from tests.support import images
from tests.support.debian import slim_debian
from tests.support.environments import run
from tests.support.programs import require

pytestmark = pytest.mark.real

INSTALL = "RUN apt-get update && apt-get install -y --no-install-recommends"
VENV = "ENV PATH=/opt/venv/bin:/usr/sbin:/usr/bin\n"


@pytest.fixture
def built(tmp_path):
    """Builds a Dockerfile's further lines on the slim Debian, and gives the image."""
    storage = ("--root", tmp_path / "store", "--runroot", tmp_path / "run", "--storage-driver=vfs")
    base = images.oci_folder(tmp_path / "base", [slim_debian().read_bytes()])
    (context := tmp_path / "context").mkdir()

    def build(lines, tag):
        (context / "Dockerfile").write_text(f"FROM oci:base\n{lines}\n")
        options = ("--isolation=chroot", "--network=host", "--disable-compression")
        command = [require("buildah"), *storage, "bud", *options, "-t", f"oci:out:{tag}", context]
        subprocess.run(command, check=True, cwd=base.parent)
        return f"{tmp_path}/out:{tag}"

    yield build
    shutil.rmtree(tmp_path)


def install(requirement, python, site):
    flags = ("--no-cache-dir", "--no-compile", "--only-binary=:all:", "--python-version", python)
    run(sys.executable, "-m", "pip", "install", *flags, "--target", site, requirement)


def error_of(image, module):
    """The last line that importing it prints."""
    root = f"{image.replace(':', '-')}-root"
    subprocess.run([require("umoci"), "raw", "unpack", "--image", image, root], check=True)
    command = [require("chroot"), root, "/opt/venv/bin/python", "-c", f"import {module}"]
    done = subprocess.run(command, env={}, capture_output=True, text=True)
    return done.stderr.strip().splitlines()[-1] if done.returncode else None


def test_opencv_needs_libgl1_and_the_printed_line_mends_it(built, tmp_path):
    install("opencv-python==4.12.0.88", "3.11", tmp_path / "context/site")
    lines = f"""RUN python3 -m venv --without-pip /opt/venv
COPY site /opt/venv/lib/python3.11/site-packages
{VENV}"""
    broken = built(lines, "broken")
    assert "libGL.so.1" in error_of(broken, "cv2")

    errors = {each.subject: each for each in gpuprobe.check(broken).errors}
    (step,) = gpuprobe.fix(broken).steps

    assert set(errors) == {"libGL.so.1", "libglib-2.0.so.0", "libgthread-2.0.so.0"}
    assert errors["libGL.so.1"].fix.startswith(f"{INSTALL} libgl1  # ")
    assert errors["libGL.so.1"].details["layer"]["number"] == 2
    assert step.dockerfile == f"{INSTALL} libglib2.0-0 libgl1"
    mended = built(lines + step.dockerfile, "mended")
    assert error_of(mended, "cv2") is None
    report = gpuprobe.check(mended)
    assert (report.verdict, report.warnings) == ("pass", ())


def test_a_venv_that_was_copied_onto_another_python(built, tmp_path):
    """As from a build stage whose /usr/bin/python3 is 3.12."""
    site = "lib/python3.12/site-packages"
    venv = images.venv("venv", "python3.12", "/usr/bin/python3")
    context = images.unpack(tmp_path / "context", images.layer(venv))
    install("markupsafe==3.0.2", "3.12", context / "venv" / site)
    image = built(f"COPY venv /opt/venv\n{VENV}", "copied")

    assert "No module named 'markupsafe'" in error_of(image, "markupsafe")
    (error,) = gpuprobe.check(image).errors
    assert error.rule == "python-abi"
    assert "3.11" in error.message and "3.12" in error.message


def test_a_slim_debian_has_nothing_to_report():
    report = gpuprobe.check(slim_debian())

    assert (report.findings, report.not_checked) == ((), ())
    assert report.paths[0].files > 300
