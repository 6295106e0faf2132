"""Symbol versions."""

import platform
import struct
import subprocess

import pytest

from gpuprobe import check
from gpuprobe.elf.file import read_elf
from gpuprobe.elf.image import Tag
from gpuprobe.model.version import Version
from tests.support.findings import errors
from tests.support.loading import DEFINES, LACKS, NO_ANSWER, USES, assert_fails, assert_loads
from tests.support.programs import require

NO_V2 = ("missing-version", "V_2")
IN_V2 = "V_1 { question; }; V_2 { answer; };"
WEAKLY = USES.replace(";", " __attribute__((weak));", 1)


def _top(build, source=USES, versions=IN_V2, more=()):
    leaf = build.library("libleaf.so", DEFINES + LACKS, versions=versions)
    return build.library("libtop.so", source, needs=[leaf, *more], runpath="$ORIGIN")


def _non_default(node):
    return f'int kept = 1; __asm__(".symver kept, answer@{node}");' + LACKS


def test_a_needed_node_must_be_defined(build):
    top = _top(build)
    assert_loads(top)

    build.library("libleaf.so", DEFINES, versions="V_1 { answer; };")
    assert "V_1" in assert_fails(top, NO_V2).message


def test_a_newer_node_does_not_stand_for_an_older_one(build):
    top = _top(build)
    build.library("libleaf.so", DEFINES, versions="V_3 { answer; };")

    assert_fails(top, NO_V2)


def test_the_symbol_must_be_in_that_node(build):
    top = _top(build)
    build.library("libleaf.so", DEFINES + LACKS, versions="V_1 { answer; }; V_2 { question; };")

    assert_fails(top, NO_ANSWER, "undefined symbol: answer, version V_2")


def test_a_non_default_version_serves_those_who_name_it(build):
    top = _top(build)
    build.library("libleaf.so", _non_default("V_2"), versions="V_1 { question; }; V_2 {};")

    assert_loads(top)


def test_an_unversioned_reference_takes_the_default_version(build):
    top = _top(build, versions=None)
    build.library("libleaf.so", DEFINES + LACKS, versions=IN_V2)

    assert_loads(top)


def test_an_unversioned_reference_takes_a_non_default_version_only_of_the_first_node(build):
    top = _top(build, versions=None)
    build.library("libleaf.so", _non_default("V_1"), versions="V_1 {}; V_2 { question; };")
    assert_loads(top)

    build.library("libleaf.so", _non_default("V_2"), versions="V_1 { question; }; V_2 {};")
    assert_fails(top, NO_ANSWER)


def test_a_versioned_reference_takes_an_unversioned_definition(build):
    top = _top(build)
    build.library("libleaf.so", DEFINES + LACKS, versions="V_2 { question; };")

    assert_loads(top)


def test_a_library_that_defines_no_nodes_satisfies_any(build):
    """The loader only warns: "no version information available"."""
    top = _top(build)
    build.library("libleaf.so", DEFINES + "int getpid(void); int f() { return getpid(); }")

    assert_loads(top)


def test_a_library_with_no_version_table_at_all_stops_older_loaders(build):
    top = _top(build)
    build.library("libleaf.so", DEFINES, flags=["-nostdlib"])

    if Version(platform.libc_ver()[1]) < Version("2.41"):
        assert_fails(top, NO_V2, "Inconsistency detected by ld.so")
    else:
        assert_loads(top)


def test_a_versioned_symbol_may_move_to_another_library(build):
    other = build.library("libother.so")
    top = _top(build, more=[other])
    build.library("libleaf.so", LACKS, versions="V_2 { question; };")
    assert_fails(top, NO_ANSWER)

    build.library("libother.so", DEFINES, versions="V_2 { answer; };")
    assert_loads(top)


def test_the_node_must_be_in_the_library_that_was_named(build):
    top = _top(build, more=[build.library("libother.so")])
    build.library("libleaf.so", LACKS, versions="V_1 { question; };")
    build.library("libother.so", DEFINES, versions="V_2 { answer; };")

    assert_fails(top, NO_V2)


@pytest.mark.parametrize("weak_node", [False, True])
def test_a_weak_reference_still_needs_its_node_unless_that_is_weak_too(build, weak_node):
    top = _top(build, WEAKLY)
    build.library("libleaf.so", LACKS, versions="V_1 { question; };")
    elf, content = read_elf(top), bytearray(top.read_bytes())
    table, _ = elf.extent(elf.tags[Tag.VERNEED])
    flags = content.index(struct.pack("I", 0x5C22), table) + 4  # after the ELF hash of "V_2"
    content[flags] = 2 * weak_node
    top.write_bytes(content)

    assert_loads(top) if weak_node else assert_fails(top, NO_V2)


def test_versions_are_never_lazy(build):
    leaf = build.library("libleaf.so", "void answer(void) {}", versions="V_2 { answer; };")
    source = "void answer(void); int main(int count) { if (count > 1) answer(); return 0; }"
    program = build.program("app", source, needs=[leaf], runpath="$ORIGIN", flags=["-Wl,-z,lazy"])
    build.library("libleaf.so", "void answer(void) {}", versions="V_1 { answer; };")

    assert_fails(program, NO_V2)


def test_a_version_need_outlives_its_needed_entry(build):
    top = _top(build)
    subprocess.run([require("patchelf"), "--remove-needed", "libleaf.so", top], check=True)
    finding = assert_fails(top, ("bad-elf", "libtop.so"), "needed != NULL")
    assert "libleaf.so" in finding.message

    both = build.library("libboth.so", needs=[top, build.root / "libleaf.so"], runpath="$ORIGIN")
    assert_loads(both)

    build.library("libleaf.so", DEFINES, versions="V_1 { answer; };")
    assert_fails(both, NO_V2)


POINTERS = 'int puts(const char *); static int a; int *all[] = {&a, &a}; void f() { puts("f"); }'
needs_relr = pytest.mark.skipif(
    Version(platform.libc_ver()[1]) < Version("2.36"), reason="glibc has no DT_RELR"
)


@needs_relr
def test_packed_relocations_need_glibc_2_36(build):
    top = build.library("libtop.so", POINTERS, flags=["-Wl,-z,pack-relative-relocs"])
    old, new = (str(build.write(f"{v}.json", f'{{"libc": "{v}"}}')) for v in ("2.35", "2.36"))
    assert_loads(top, hosts=[new])

    report = check(top, hosts=[old])
    assert errors(report) == [("missing-version", "GLIBC_ABI_DT_RELR")]
    assert "glibc 2.36 or newer" in report.errors[0].fix


@needs_relr
def test_packed_relocations_must_be_announced(build):
    require("ld.lld")
    flags = ["-fuse-ld=lld", "-Wl,--pack-dyn-relocs=relr"]
    says = "DT_RELR without GLIBC_ABI_DT_RELR"
    assert_fails(build.library("libtop.so", POINTERS, flags=flags), ("bad-elf", "libtop.so"), says)
    assert_fails(build.program("app", flags=flags), ("bad-elf", "app"), says)

    alone = build.library("libalone.so", "static int a; int *p = &a;", flags=[*flags, "-nostdlib"])
    assert_loads(alone)
    old = str(build.write("old.json", '{"libc": "2.28"}'))
    assert errors(check(alone, hosts=[old])) == [("bad-elf", "libalone.so")]
