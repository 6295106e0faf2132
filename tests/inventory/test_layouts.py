"""Finding the files and the interpreter of each kind of build."""

import os
import shlex
import subprocess
import sys
import venv
from importlib.machinery import EXTENSION_SUFFIXES

import pytest

import gpuprobe
from gpuprobe.elf.cache import ElfCache
from gpuprobe.fs.local import LOCAL
from gpuprobe.inventory.build import read_inventory
from tests.support.findings import errors, notes

SITE = f"lib/python3.{sys.version_info.minor}/site-packages"


def scanned(path, **options):
    return read_inventory(str(path), ElfCache(LOCAL), **options)


def names(found):
    return sorted(os.path.relpath(file.path, found.root) for file in found.files)


def stored(letter, name):
    return f"store/{letter * 32}-{name}"


def test_a_venv(build):
    venv.create(build.root / "env", symlinks=True)
    build.extension(f"env/{SITE}/pkg/_C")
    found = scanned(build.root / "env")

    assert found.layout == "venv"
    assert [file.package for file in found.files if file.site] == ["pkg"]
    assert found.interpreter.version == sys.version_info[:2]
    assert found.interpreter.suffixes == tuple(EXTENSION_SUFFIXES)
    assert not found.interpreter.assumed


def test_an_editable_install_fails_where_its_import_does(build):
    venv.create(build.root / "env", symlinks=True)
    library = build.library("project/pkg/libdep.so")
    build.extension("project/pkg/_C", needs=[library], runpath="$ORIGIN")
    build.extension("project/build/pkg/_stale", needs=[library])
    build.write("project/pkg/__init__.py", "from . import _C")
    build.write(f"env/{SITE}/__editable__.pkg.pth", f"{build.root}/project\n")
    importing = [build.root / "env/bin/python", "-c", "import pkg"]

    assert subprocess.run(importing).returncode == 0
    assert gpuprobe.check(build.root / "env").findings == ()
    library.unlink()
    assert subprocess.run(importing, capture_output=True).returncode == 1
    assert errors(gpuprobe.check(build.root / "env")) == [("missing-library", "libdep.so")]


def test_a_prefix_that_lost_the_link_of_a_soname(build):
    library = build.library("prefix/lib/libdep.so.1")
    program = build.program("prefix/bin/tool", needs=[library], runpath="$ORIGIN/../lib")
    library.rename(library.with_name("libdep.so.1.2"))
    (finding,) = gpuprobe.check(build.root / "prefix").findings

    assert subprocess.run([program], capture_output=True).returncode == 127
    subprocess.run(shlex.split(finding.fix.removeprefix("make the link: ")), check=True)
    assert subprocess.run([program]).returncode == 0


def test_a_venv_whose_python_is_gone(build):
    build.write("env/pyvenv.cfg", "home = /nowhere/bin\nversion = 3.9.1\n")
    build.write("env/lib/python3.9/site-packages/module.py")
    (build.root / "env/bin").mkdir()
    (build.root / "env/bin/python").symlink_to("/nowhere/bin/python3.9")

    assert errors(gpuprobe.check(build.root / "env")) == [("missing-library", "python")]


def test_a_conda_base_leaves_out_its_cache_and_other_environments(build):
    build.write("conda/conda-meta/history")
    for folder in ("lib", "pkgs/a/lib", "envs/b/lib"):
        build.library(f"conda/{folder}/liba.so")

    assert names(scanned(build.root / "conda")) == ["lib/liba.so"]


def test_a_prefix_for_another_python_is_not_held_against_this_one(build):
    build.extension(
        "prefix/lib/python3.7/site-packages/m", suffix=".cpython-37m-x86_64-linux-gnu.so"
    )
    report = gpuprobe.check(build.root / "prefix")

    assert report.findings == ()
    assert "the Python C API" in [gap.what for gap in report.not_checked]


def test_a_package_folder_belongs_to_the_site_above(build):
    build.write("site/pkg/__init__.py")
    build.extension("site/pkg/sub/_C")
    found = scanned(build.root / "site/pkg")

    assert found.sites[0] == str(build.root / "site")
    assert [file.package for file in found.files] == ["pkg"]


def test_split_outputs_and_propagated_inputs(build):
    out, lib, dev = (
        stored(c, f"tool-1.0{s}") for c, s in zip("abc", ["", "-lib", "-dev"], strict=True)
    )
    first, second = build.root / stored("d", "first-1"), build.root / stored("f", "second-1")
    build.program(f"{out}/bin/tool")
    build.library(f"{lib}/lib/libtool.so")
    build.write(f"{dev}/nix-support/propagated-build-inputs", f"{build.root / lib} {first} ")
    build.write(first / "nix-support/propagated-build-inputs", f"{second} {first} ")
    (build.root / "result").symlink_to(out)
    (build.root / "result-dev").symlink_to(dev)
    found = scanned(build.root / "result")

    assert found.layout == "nix"
    assert sorted(os.path.basename(file.path) for file in found.files) == ["libtool.so", "tool"]
    assert found.inputs == (str(first), str(second))


def test_a_wrapper_sets_the_library_path_of_its_program(build):
    out = build.root / stored("a", "tool-1.0")
    library = build.library(f"{stored('b', 'dep-1')}/lib/libdep.so")
    program = build.program(out / "bin/.tool-wrapped", needs=[library])
    assert errors(gpuprobe.check(out)) == [("missing-library", "libdep.so")]

    lines = [
        "#! /bin/sh -e",
        "LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+':'$LD_LIBRARY_PATH':'}",
        f"LD_LIBRARY_PATH='{library.parent}'$LD_LIBRARY_PATH",
        "export LD_LIBRARY_PATH",
        f'exec -a "$0" "{program}" "$@"',
    ]
    build.write(out / "bin/tool", "\n".join(lines))
    assert gpuprobe.check(out).findings == ()
    assert gpuprobe.check(out / "bin/tool").findings == ()


def test_links_to_folders_are_followed_once_and_never_upwards(build):
    build.library("top/lib/liba.so")
    build.library("outside/libb.so")
    (build.root / "top/lib64").symlink_to("lib")
    (build.root / "top/lib/up").symlink_to("../..")
    (build.root / "top/more").symlink_to("../outside")

    assert names(scanned(build.root / "top")) == ["lib/liba.so", "more/libb.so"]


def test_a_pipe_that_nothing_needs_is_a_note(build):
    build.library("top/liba.so")
    os.mkfifo(build.root / "top/libpipe.so")
    report = gpuprobe.check(build.root / "top")

    assert (report.verdict, notes(report)) == ("pass", [("bad-elf", "libpipe.so")])


def test_pure_python_passes_with_its_windows_launchers(build):
    build.write("site/pkg/__init__.py")
    build.write("site/pkg/t64.exe", b"MZ\x90\0")
    report = gpuprobe.check(build.root / "site")

    assert (report.verdict, report.paths[0].files) == ("pass", 0)


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "no such file"),
        ({"top/a/b/": None}, "empty folder"),
        ({"top/__init__.py": b"", "top/_C.pyd": b"MZ\x90\0"}, "Mach-O or PE"),
        ({"top/_C.so": b"\xcf\xfa\xed\xfe" + bytes(60)}, "Mach-O or PE"),
        ({"top/a-1-py3-none-any.whl": b"PK", "top/a-1.tar.gz": b""}, r"name them.*top/\*\.whl"),
        ({"top": b"plain text"}, "not an ELF file"),
    ],
)
def test_what_cannot_be_checked(build, files, said):
    for name, content in files.items():
        if content is None:
            (build.root / name).mkdir(parents=True)
        else:
            build.write(name, content)

    with pytest.raises(gpuprobe.InputError, match=said):
        gpuprobe.check(build.root / "top")


def test_a_dangling_result(build):
    (build.root / "result").symlink_to(f"/nix/{stored('a', 'gone')}")

    with pytest.raises(gpuprobe.InputError, match=r"dangling link .* collected"):
        gpuprobe.check(build.root / "result")
