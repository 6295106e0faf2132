"""Which side a path is read from under `--sysroot`, and how a report names it."""

import shlex
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

import gpuprobe
from gpuprobe.elf.file import read_elf
from tests.support.builder import SUFFIX, Builder
from tests.support.findings import errors
from tests.support.loading import DEFINES, USES

GONE = [("missing-library", "libgone.so")]
SITE = f"lib/python3.{sys.version_info.minor}/site-packages"


@pytest.fixture
def image(tmp_path):
    """A root file system with this machine's loader and libc, and a quotable name."""
    image = Builder(tmp_path / "an image")
    loader = read_elf(sys.executable).interpreter
    libc = next(each for each in Path("/proc/self/maps").read_text().split() if "/libc.so" in each)
    for path, place in ((loader, loader[1:]), (libc, "usr/lib/libc.so.6")):
        image.write(place, Path(path).read_bytes())
    return image


@pytest.fixture
def gone(tmp_path):
    return Builder(tmp_path / "link").library("libgone.so", DEFINES)


def check(image, path, **options):
    return gpuprobe.check(path, sysroot=image.root, **options)


def test_a_package_behind_an_absolute_link_is_imported(image, gone):
    image.extension("src/app/_C", USES, needs=[gone])
    image.extension("src/app/_other")
    image.write("src/app/__init__.py", "from . import _C\n")
    image.write(f"opt/venv/{SITE}/empty.py")
    image.write("opt/venv/pyvenv.cfg")
    (image.root / f"opt/venv/{SITE}/app").symlink_to("/src/app")

    report = check(image, "/opt/venv")

    assert errors(report) == GONE
    assert report.errors[0].file == f"{image.root}/opt/venv/{SITE}/app/_C{SUFFIX}"
    assert report.paths[0].folders == (f"{image.root}/opt/venv/{SITE}", f"{image.root}/opt/venv")


def test_a_path_on_both_sides_is_the_sysroots_unless_it_is_relative(
    image, build, gone, monkeypatch
):
    here = build.program("app/tool")
    there = image.program(here.relative_to("/"), needs=[gone])
    monkeypatch.chdir(build.root)

    assert [each.file for each in check(image, here.parent).errors] == [str(there)]
    assert check(image, "app").findings == ()


def test_the_root_is_the_sysroots(image, gone):
    tool = image.program("bin/tool", needs=[gone])
    image.program("proc/1/exe", needs=[gone])

    for path in ("/", image.root):
        (finding,) = check(image, path).errors
        assert (finding.file, finding.details["files"]) == (str(tool), [str(tool)])


def test_a_build_outside_takes_its_neighbours_along_but_nothing_else(image, build):
    library = build.library("lib/libgone.so", DEFINES)
    near = build.program("bin/near", needs=[library], runpath="$ORIGIN/../lib")
    far = build.program("bin/far", needs=[library], runpath=str(library.parent))

    assert check(image, near).findings == ()
    assert [each.file for each in check(image, far).errors] == [str(far)]

    shutil.copy(library, image.root / "usr/lib")
    assert check(image, far).findings == ()


def test_a_command_names_the_file_past_an_absolute_link(image, gone):
    tool = image.program("srv/app/bin/tool", needs=[gone])
    image.library("srv/app/lib/libgone.so", DEFINES)
    image.write("opt/app/README")
    (image.root / "opt/app/bin").symlink_to("/srv/app/bin")
    (image.root / "opt/app/lib").symlink_to("/srv/app/lib")

    (finding,) = check(image, "/opt/app").errors

    assert "patchelf" in finding.fix and shlex.quote(str(tool)) in finding.fix


def test_the_library_path_may_name_a_folder_from_either_side(image, gone):
    image.library("opt/lib/libgone.so", DEFINES)
    tool = image.program("usr/bin/tool", needs=[gone])

    assert errors(check(image, tool)) == GONE
    for folder in ("/opt/lib", f"{image.root}/opt/lib"):
        assert check(image, tool, library_path=folder).findings == ()


def test_tree_and_why_name_files_that_can_be_opened(image, gone):
    library = image.library("usr/lib/libgone.so", DEFINES)
    tool = image.program("usr/bin/tool", needs=[gone])

    assert str(library) in repr(gpuprobe.tree("/usr/bin/tool", sysroot=image.root))
    assert str(library) in repr(gpuprobe.why("answer", tool, sysroot=image.root))


def test_tree_names_a_wheels_member_as_check_does(build, gone):
    member = build.extension("app/_C", USES, needs=[gone])
    with zipfile.ZipFile(wheel := build.root / "app-1-py3-none-any.whl", "w") as archive:
        archive.write(member, f"app/{member.name}")

    assert gpuprobe.tree(wheel).path == f"{wheel}/app/{member.name}"
    assert gpuprobe.why("answer", wheel)[0].needed_by[0].file == f"{wheel}/app/{member.name}"
