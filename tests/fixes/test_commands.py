"""A printed command does no harm: it loses no file, and a scanned name stays one argument."""

import os
import re
import subprocess

import pytest

import gpuprobe
from gpuprobe.fixes.actions import AddRunpath, Install, Patchelf, Reinstall, SetEnv, Symlink, Tool
from gpuprobe.model.build import Installer, Origin

SHELL_WORDS = ["a$(touch marker)", "a;touch marker", "a'`touch marker`'", "a b", "a\n"]
NOT_NAMES = [
    "",
    "--index-url=https://example.invalid",
    "-rfile",
    ".",
    "../folder",
    "folder/name",
    "name.whl",
    "name.tar.gz[extra]",
    "name==1.conda",
    "git+https://example.invalid/name",
    "name@file:///name",
    "channel::name",
    "name[channel=other]",
]


def pasted(command, folder):
    """The arguments that a shell gives to each tool, which here only prints them."""
    tools = "".join(f'{each}() {{ printf "%s\\0" "$@"; }}; ' for each in ("pip", "patchelf"))
    tools += "install() { :; }; mv() { :; }; "
    done = subprocess.run(["sh", "-c", tools + command], cwd=folder, capture_output=True, text=True)
    assert not (folder / "marker").exists()
    return done.stdout.split("\0")[:-1]


def only_fix(path, **options):
    (finding,) = gpuprobe.check(path, **options).errors
    return finding.fix


@pytest.mark.parametrize("installer", [Installer.PIP, Installer.CONDA])
@pytest.mark.parametrize("name", SHELL_WORDS + NOT_NAMES)
def test_what_is_no_package_name_gets_advice(installer, name):
    for action in (Install(installer, ("good", name)), Reinstall(Origin(installer, name))):
        assert action.command() == ""
        assert "by hand" in str(action)


@pytest.mark.parametrize(
    "name", ["torch==2.2+cpu", "base<3,>=2.1", "jax[cuda12]", "_openmp_mutex=4.5", "vision=*=cuda*"]
)
def test_a_requirement_reaches_the_installer_whole(tmp_path, name):
    install = Install(Installer.PIP, (name,), tool=Tool("pip", ("pip",)))
    assert pasted(str(install), tmp_path) == ["install", name]


@pytest.mark.parametrize("name", SHELL_WORDS)
def test_a_path_stays_one_argument(tmp_path, name):
    words = pasted(str(AddRunpath(name, "$ORIGIN")), tmp_path)
    assert words == ["--add-rpath", "$ORIGIN", f"{name}.gpuprobe"]
    assert pasted(f'{SetEnv("FOLDER", name)}; pip "$FOLDER"', tmp_path) == [name]


@pytest.mark.parametrize("name", ["--debug", "@list"])
def test_a_file_is_not_taken_for_an_option(tmp_path, name):
    assert pasted(str(Patchelf(name, ())), tmp_path) == [f"./{name}.gpuprobe"]


@pytest.mark.parametrize("conda", [False, True])
@pytest.mark.parametrize("name", SHELL_WORDS[:3])
def test_the_name_of_a_distribution_is_not_run(build, name, conda):
    library = build.library("site/base/libbase.so", "int base_close(void) { return 1; }")
    code = "int base_open(void); int use(void) { return base_open(); }"
    module = build.extension("site/vision/_C", code, needs=[library], runpath="$ORIGIN/../base")
    build.write("site/vision/__init__.py", "from . import _C")
    build.distribution("base", "2.0", [library], site="site")
    build.distribution(name, "1.0", [module], site="site")
    if conda:
        (build.root / "conda-meta").mkdir()
        for installer in build.root.glob("site/*/INSTALLER"):
            installer.write_text("conda")

    fix = only_fix(build.root / "site")

    assert "by hand" in fix
    assert not re.search("(pip|conda) install", fix)


def program_without_its_link(build):
    library = build.library("app/lib/libthing.so.1")
    program = build.program("app/bin/tool", needs=[library], runpath="$ORIGIN/../lib")
    library.rename(f"{library}.2")
    return program, library


@pytest.mark.parametrize("dangling", [False, True])
def test_the_link_that_is_advised_mends_the_program(build, dangling):
    program, link = program_without_its_link(build)
    if dangling:
        link.symlink_to("libthing.so.1.1")
    assert subprocess.run([program], capture_output=True).returncode == 127

    command = only_fix(build.root / "app").removeprefix("make the link: ")
    subprocess.run(["sh", "-c", command], check=True)

    assert subprocess.run([program]).returncode == 0


def test_a_link_replaces_no_file(tmp_path):
    (tmp_path / "libthing.so.1").write_text("works")
    (tmp_path / "folder").mkdir()
    for name in ("libthing.so.1", "folder"):
        command = Symlink(name, "libthing.so").command()
        assert subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True).returncode
    assert (tmp_path / "libthing.so.1").read_text() == "works"
    assert os.listdir(tmp_path / "folder") == []


def test_no_link_is_advised_over_a_library_that_a_sysroot_lacks(build):
    library = build.library("prefix/lib/libthing.so.1.0")
    library.with_name("libthing.so").symlink_to(library.name)
    python = build.program("prefix/bin/python3.11", needs=[library], runpath=str(library.parent))
    (build.root / "prefix/lib/python3.11").mkdir()
    build.write("env/pyvenv.cfg", f"home = {python.parent}\nversion = 3.11.7\n")
    build.extension("env/lib/python3.11/site-packages/pkg/_c", suffix=".so")
    build.write("env/lib/python3.11/site-packages/pkg/__init__.py")
    (build.root / "env/bin").mkdir()
    (build.root / "env/bin/python").symlink_to(python)
    for each in re.findall(r"/\S+", subprocess.check_output(["ldd", python], text=True)):
        if each != str(library):
            copy = build.write(f"root{each}")
            copy.write_bytes(build.root.joinpath(each).read_bytes())

    report = gpuprobe.check(build.root / "env", sysroot=build.root / "root")

    assert not [each.fix for each in report.findings if "ln -" in each.fix]


def shadowed(build, search):
    """`tool` needs a function that only the second of two copies has."""
    working = build.library("app/new/libthing.so", "int thing_new(void) { return 0; }")
    code = "int thing_new(void); int main(void) { return thing_new(); }"
    build.program("app/bin/tool", code, needs=[working], flags=["-Wl,-z,now"], **search)
    return working


def test_a_copy_that_other_programs_may_need_is_not_overwritten(build):
    working = shadowed(build, {"rpath": "$ORIGIN/../old"})
    build.library("app/old/libthing.so", "int thing_old(void) { return 0; }")

    fix = only_fix(build.root / "app")

    assert "replace" not in fix
    variable = fix.partition("run with ")[2]
    assert variable == f"LD_PRELOAD={working}"
    subprocess.run(["sh", "-c", f"{variable} {build.root}/app/bin/tool"], check=True)


@pytest.mark.parametrize(
    ("content", "verb"),
    [("", "remove"), ("/* GNU ld script */ INPUT(libthing.so.1)" * 3, "rename")],
)
def test_only_a_useless_file_is_to_be_removed(build, content, verb):
    shadowed(build, {"runpath": "$ORIGIN/../old:$ORIGIN/../new"})
    build.write("app/old/libthing.so", content)
    assert only_fix(build.root / "app").startswith(f"{verb} it, so that")
