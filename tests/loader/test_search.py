"""Where the loader looks for a library, and in what order."""

import os
import platform
import re
import subprocess
from itertools import pairwise

import archspec.cpu
import pytest

from gpuprobe import check
from gpuprobe.elf.file import read_elf
from gpuprobe.model.version import Version
from tests.support.findings import errors
from tests.support.loading import (
    DEFINES,
    LACKS,
    MAIN,
    NO_ANSWER,
    USES,
    assert_fails,
    assert_loads,
    assert_wins,
)
from tests.support.oracles import dlopen_error, run_error
from tests.support.programs import require

NO_LEAF = ("missing-library", "libleaf.so")
LEGACY_HWCAPS = Version(platform.libc_ver()[1]) < Version("2.37")


@pytest.fixture
def leaf(build):
    """On no search path, until a test puts it on one."""
    return build.library("deps/libleaf.so", DEFINES)


def _searched(program, **variables):
    """The folders in which the real loader tried libleaf.so."""
    variables = {**os.environ, **variables, "LD_DEBUG": "libs"}
    trace = subprocess.run([program], env=variables, capture_output=True, text=True).stderr
    return re.findall(r"trying file=(.*)/libleaf\.so", trace)


def test_a_library_beside_its_user_is_not_found_by_itself(build, leaf):
    assert_fails(build.library("deps/libtop.so", needs=[leaf]), NO_LEAF)


@pytest.mark.parametrize("tag", ["rpath", "runpath"])
def test_a_search_path_is_tried_from_the_left(build, leaf, tag):
    top = build.library("libtop.so", USES, needs=[leaf], **{tag: "/dead:$ORIGIN/a:${ORIGIN}/b/"})

    assert_wins(build, top, "a/libleaf.so", "b/libleaf.so")


def test_rpath_is_inherited(build, leaf):
    middle = build.library("deps/libmiddle.so", needs=[leaf])
    upper = build.library("deps/libupper.so", needs=[middle])

    assert_loads(build.library("libtop.so", needs=[upper], rpath="$ORIGIN/deps"))


def test_runpath_is_not_inherited(build, leaf):
    middle = build.library("deps/libmiddle.so", needs=[leaf])

    assert_fails(build.library("libtop.so", needs=[middle], runpath="$ORIGIN/deps"), NO_LEAF)


def test_runpath_shuts_out_inherited_rpath(build, leaf):
    middle = build.library("deps/libmiddle.so", needs=[leaf], runpath="/dead")

    assert_fails(build.library("libtop.so", needs=[middle], rpath="$ORIGIN/deps"), NO_LEAF)


def test_rpath_is_inherited_past_a_library_with_runpath(build, leaf):
    middle = build.library("deps/libmiddle.so", needs=[leaf])
    upper = build.library("deps/libupper.so", needs=[middle], runpath="$ORIGIN")

    assert_loads(build.library("libtop.so", needs=[upper], rpath="$ORIGIN/deps"))


def test_a_file_with_both_tags_passes_no_rpath_on(build, leaf):
    middle = build.library("deps/libmiddle.so", needs=[leaf])
    top = build.library("libtop.so", needs=[middle], soname="$ORIGIN/deps", runpath="$ORIGIN/deps")
    # No linker of today writes both, so the SONAME entry (14) becomes an RPATH (15).
    elf, content = read_elf(top), bytearray(top.read_bytes())
    content[elf.segment(2).offset + 16 * [tag for tag, _ in elf.dynamic].index(14)] = 15
    top.write_bytes(content)

    assert_fails(top, NO_LEAF)


def test_own_rpath_comes_before_inherited_rpath(build, leaf):
    middle = build.library("outer/libmiddle.so", USES, needs=[leaf], rpath="$ORIGIN/../own")
    top = build.library("libtop.so", needs=[middle], rpath="$ORIGIN/outer")

    assert_wins(build, top, "own/libleaf.so", "outer/libleaf.so")


def test_rpath_comes_before_library_path(build, leaf, monkeypatch):
    top = build.library("libtop.so", USES, needs=[leaf], rpath="$ORIGIN/own")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{build.root}/user")

    assert_wins(build, top, "own/libleaf.so", "user/libleaf.so")


def test_library_path_comes_before_runpath(build, leaf, monkeypatch):
    top = build.library("libtop.so", USES, needs=[leaf], runpath="$ORIGIN/own")
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{build.root}/user")

    finding = assert_wins(build, top, "user/libleaf.so", "own/libleaf.so")

    assert "LD_LIBRARY_PATH" in finding.message


def test_runpath_comes_before_the_system(build):
    top = build.library("libtop.so", USES, needs=[build.library("own/libresolv.so.2", DEFINES)])
    assert_fails(top, NO_ANSWER)

    subprocess.run([require("patchelf"), "--set-rpath", "$ORIGIN/own", top], check=True)
    assert_loads(top)


def test_the_library_path_option_replaces_the_variable(build, leaf, monkeypatch):
    top = build.library("libtop.so", needs=[leaf])
    assert_loads(
        top, lambda _: dlopen_error(top, LD_LIBRARY_PATH=leaf.parent), library_path=str(leaf.parent)
    )

    monkeypatch.setenv("LD_LIBRARY_PATH", str(leaf.parent))
    assert_loads(top)
    assert errors(check(top, library_path="")) == [NO_LEAF]


@pytest.mark.parametrize("value", ["/dead;{deps}", "/dead:", ":/dead", ".", "../deps", "{deps}//"])
def test_library_path_spellings(build, leaf, monkeypatch, value):
    top = build.library("libtop.so", needs=[leaf])
    monkeypatch.chdir(leaf.parent if "{" not in value else "/")
    monkeypatch.setenv("LD_LIBRARY_PATH", value.format(deps=leaf.parent))

    assert_loads(top)


def test_an_empty_library_path_is_not_the_current_folder(build, leaf, monkeypatch):
    monkeypatch.chdir(leaf.parent)
    monkeypatch.setenv("LD_LIBRARY_PATH", "")

    assert_fails(build.library("libtop.so", needs=[leaf]), NO_LEAF)


def test_origin_in_library_path_is_the_programs(build, leaf, monkeypatch):
    middle = build.library("lib/far/libmiddle.so", needs=[leaf])
    program = build.program("bin/app", MAIN, needs=[middle], runpath=middle.parent)
    monkeypatch.setenv("LD_LIBRARY_PATH", "$ORIGIN/../deps")

    assert_loads(program)


def test_origin_of_a_library_is_its_folder_as_opened(build, leaf):
    middle = build.library("store/libmiddle.so", USES, needs=[leaf], runpath="$ORIGIN")
    top = build.library("libtop.so", needs=[middle], runpath="$ORIGIN/tree")
    (build.root / "tree").mkdir()
    (build.root / "tree/libmiddle.so").symlink_to(middle)

    assert_wins(build, top, "tree/libleaf.so", "store/libleaf.so")


def test_origin_of_a_program_is_its_real_folder(build, leaf):
    middle = build.library("store/libmiddle.so", USES, needs=[leaf])
    program = build.program("store/app", MAIN, needs=[middle], rpath="$ORIGIN")
    (build.root / "tree").mkdir()
    (build.root / "tree/app").symlink_to(program)

    assert_wins(build, build.root / "tree/app", "store/libleaf.so", "tree/libleaf.so")


def test_dot_dot_leaves_the_folder_that_a_link_leads_to(build, leaf):
    middle = build.library("store/lib/libmiddle.so", USES, needs=[leaf], runpath="$ORIGIN/../x")
    top = build.library("libtop.so", needs=[middle], runpath="$ORIGIN/lib")
    (build.root / "lib").symlink_to("store/lib")

    assert_wins(build, top, "store/x/libleaf.so", "x/libleaf.so")


@pytest.mark.parametrize("token", ["$LIB", "${LIB}", "$PLATFORM", "$ORIGINAL", "$OTHER"])
def test_tokens_expand_as_the_loader_expands_them(build, leaf, token):
    program = build.program("app", MAIN, needs=[leaf], runpath=f"$ORIGIN/t/{token}")
    folder = min((each for each in _searched(program) if "/t/" in each), key=len)
    assert_fails(program, NO_LEAF)

    build.write(f"{folder}/libleaf.so", leaf.read_bytes())
    assert_loads(program)


def test_every_hardware_subfolder_in_the_loaders_order(build, leaf):
    middle = build.library("own/libmiddle.so", USES, needs=[leaf])
    program = build.program("app", MAIN, needs=[middle], rpath="$ORIGIN/own")
    # The loader forgets the subfolders that it has found absent, so ask with a path of its own.
    probe = build.program("probe", MAIN, needs=[leaf], rpath="$ORIGIN/own")
    folders = list(dict.fromkeys(each for each in _searched(probe) if "/own" in each))
    assert len(folders) > 1

    for winner, loser in reversed(list(pairwise(folders))):
        assert_wins(build, program, f"{winner}/libleaf.so", f"{loser}/libleaf.so")


def test_hwcaps_follow_the_hosts_cpu(build, leaf):
    middle = build.library("own/libmiddle.so", USES, needs=[leaf])
    program = build.program("app", MAIN, needs=[middle], rpath="$ORIGIN/own")
    v2, v3 = (f"own/glibc-hwcaps/x86-64-v{level}/libleaf.so" for level in (2, 3))

    for cpu, winner, loser in (("Haswell", v3, v2), ("Nehalem", v2, v3)):
        command = [require("qemu-x86_64"), "-cpu", cpu, program]
        real = lambda _, command=command: run_error(*command)  # noqa: E731
        assert_wins(build, program, winner, loser, real=real, cpu=cpu.lower())


@pytest.mark.parametrize(("emulated", "cpu"), [("Haswell", "haswell"), ("EPYC", "zen")])
def test_the_haswell_folder_is_intels_alone(build, leaf, emulated, cpu):
    program = build.program("app", USES + "int main() {}", needs=[leaf], rpath="$ORIGIN/own")
    build.library("own/haswell/libleaf.so", DEFINES)
    searched = LEGACY_HWCAPS and cpu == "haswell"

    assert bool(run_error(require("qemu-x86_64"), "-cpu", emulated, program)) != searched
    assert errors(check(program, cpu=cpu)) == ([] if searched else [NO_LEAF])


def test_the_avx512_1_folder_is_intels_alone(build, leaf):
    """QEMU has no AVX-512, so this rests on glibc's cpu-features.c and archspec's vendors."""
    program = build.program("app", USES + "int main() {}", needs=[leaf], rpath="$ORIGIN/own")
    build.library("own/avx512_1/libleaf.so", DEFINES)

    for name, target in archspec.cpu.TARGETS.items():
        if "avx2" in target.features:
            earned = target.vendor == "GenuineIntel" and "avx512vl" in target.features
            searched = LEGACY_HWCAPS and earned
            assert errors(check(program, cpu=name)) == ([] if searched else [NO_LEAF]), name


def test_a_needed_name_with_a_slash_is_a_path(build, leaf):
    by_path = build.library("deps/libleaf.so", DEFINES, soname="$ORIGIN/deps/libleaf.so")
    top = build.library("libtop.so", USES, needs=[by_path], runpath="$ORIGIN/other")
    assert_loads(top)

    build.write("other/libleaf.so", by_path.read_bytes())
    by_path.unlink()
    assert_fails(top, NO_LEAF)


def test_nodefaultlib_shuts_out_the_system(build):
    needs = [build.library("link/libresolv.so.2")]
    assert_loads(build.library("libplain.so", needs=needs))

    top = build.library("libtop.so", needs=needs, flags=["-Wl,-z,nodefaultlib"])
    assert_fails(top, ("missing-library", "libresolv.so.2"))


@pytest.mark.parametrize("machine", ["i686", "riscv64", "ppc64"])
def test_a_file_of_another_class_or_machine_is_passed_over(build, leaf, machine):
    require("ld.lld")
    flags = [f"--target={machine}-linux-gnu", "-fuse-ld=lld", "-nostdlib"]
    build.library("foreign/libleaf.so", LACKS, compiler="clang", flags=flags)
    top = build.library("libtop.so", USES, needs=[leaf], runpath="$ORIGIN/foreign:$ORIGIN/deps")
    assert_loads(top)

    leaf.unlink()
    assert_fails(top, ("wrong-architecture", machine), "libleaf.so")


def test_a_dangling_link_is_passed_over(build, leaf):
    top = build.library("libtop.so", needs=[leaf], runpath="$ORIGIN:$ORIGIN/deps")
    (build.root / "libleaf.so").symlink_to("gone")

    assert_loads(top)


def test_a_looping_link_ends_its_search_path_but_not_the_search(build, leaf, monkeypatch):
    top = build.library("libtop.so", needs=[leaf], runpath="$ORIGIN:$ORIGIN/deps")
    (build.root / "libleaf.so").symlink_to("libleaf.so")
    assert_fails(top, NO_LEAF)

    monkeypatch.setenv("LD_LIBRARY_PATH", str(build.root))
    assert_loads(build.library("libother.so", needs=[leaf], runpath="$ORIGIN/deps"))


@pytest.mark.parametrize(
    ("content", "says"),
    [("", "too short"), ("INPUT(libleaf.so.1)".ljust(99), "invalid ELF"), (None, "cannot read")],
    ids=["empty", "linker-script", "folder"],
)
def test_a_file_that_is_not_elf_ends_the_search(build, leaf, content, says):
    top = build.library("libtop.so", needs=[leaf], runpath="$ORIGIN:$ORIGIN/deps")
    build.write("libleaf.so/inside" if content is None else "libleaf.so", content or "")

    assert_fails(top, ("bad-elf", "libleaf.so"), says)


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_a_program_is_refused_as_a_library(build, leaf, flag):
    top = build.library("libtop.so", needs=[leaf], runpath="$ORIGIN/deps")
    build.program("deps/libleaf.so", flags=[flag])

    assert_fails(top, ("bad-elf", "libleaf.so"), "cannot dynamically load")


def test_nodlopen_is_refused_by_dlopen_only(build):
    leaf = build.library("libleaf.so", flags=["-Wl,-z,nodlopen"])
    assert_loads(build.program("app", needs=[leaf], runpath="$ORIGIN"))

    top = build.library("libtop.so", needs=[leaf], runpath="$ORIGIN")
    assert_fails(top, ("bad-elf", "libleaf.so"), "cannot be dlopen()ed")
