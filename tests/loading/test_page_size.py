"""`page-size`, held against the real loader under `qemu-aarch64 -p`."""

import json

import pytest

from gpuprobe import check, diff, requirements_document, requires
from tests.support.arm import CROSS, OPENER, emulate_arm
from tests.support.builder import Builder
from tests.support.findings import errors, notes, warnings

SIZES = (4096, 16384, 65536)
FOUND = [("page-size", "libsample.so")]
# In these, each address equals its offset. In the second, constants that follow the code hide it.
PACKED = ("-Wl,-z,norelro", "-Wl,--section-start=.init_array=0x1000")
HIDDEN = ("-Wl,-z,norelro,-z,separate-code", "-Wl,--section-start=.init_array=0x23000")
CONSTANTS = "const char constants[0x20000] = {1};"


@pytest.fixture(scope="module")
def opener(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("opener")).program("open", OPENER, compiler=CROSS)


def library(build, size, *flags, path="libsample.so", source=None, **options):
    flags = [f"-Wl,-z,max-page-size={size}", *flags]
    return build.library(path, source, compiler=CROSS, flags=flags, **options)


def save(build, path):
    return build.write("needs.json", json.dumps(requirements_document(requires(path))))


@pytest.mark.parametrize(
    ("linked_for", "flags"), [*((each, ()) for each in SIZES), (4096, PACKED), (4096, HIDDEN)]
)
def test_an_error_is_just_where_loading_fails(build, opener, linked_for, flags):
    file = library(build, linked_for, *flags, source=CONSTANTS if flags is HIDDEN else None)
    saved = save(build, file)

    for page in SIZES:
        done = emulate_arm("neoverse-n1", "-p", str(page), opener, file)
        assert bool(done.returncode) == (page > linked_for)
        assert ("page-aligned" in done.stdout) == (page > linked_for and flags is not HIDDEN)
        for path in (file, saved):
            report = check(path, cpu="grace", page_size=page)
            assert (errors(report), warnings(report)) == (FOUND * (page > linked_for), [])


@pytest.mark.parametrize(
    ("linked_for", "expected"), [(4096, (FOUND, [])), (16384, ([], FOUND)), (65536, ([], []))]
)
def test_where_the_size_is_unknown(build, linked_for, expected):
    file = library(build, linked_for)

    for path in (file, save(build, file)):
        report = check(path, cpu="grace")
        assert (errors(report), warnings(report), notes(report)) == ([], *expected)


def test_old_glibc_also_goes_by_the_stated_alignment(build):
    file = library(build, 65536)
    data = bytearray(file.read_bytes())
    data[64 + 48 : 64 + 56] = (4096).to_bytes(8, "little")  # The first segment's p_align.
    file.write_bytes(data)
    saved = save(build, file)

    for libc, expected in (("2.34", (FOUND, [])), ("2.35", ([], [])), (None, ([], FOUND))):
        host = build.write("h.json", json.dumps({"cpu": "grace", "page_size": "64K", "libc": libc}))
        for path in (file, saved):
            report = check(path, hosts=host)
            assert (errors(report), warnings(report)) == expected


def test_a_program(build):
    program = build.program("tool", compiler=CROSS, flags=["-Wl,-z,max-page-size=4096"])

    assert errors(check(program, cpu="grace", page_size="16K")) == [("page-size", "tool")]


@pytest.mark.parametrize(("handler", "severity"), [("raise", "error"), ("pass", "warning")])
def test_a_package_gets_one_finding_by_what_its_import_does(build, handler, severity):
    build.write(
        "site/pkg/__init__.py", f"try:\n from . import a, b\nexcept ImportError:\n {handler}"
    )
    flags = ["-Wl,-z,max-page-size=4096"]
    for name in "ab":
        build.extension(f"site/pkg/{name}", suffix=".abi3.so", compiler=CROSS, flags=flags)

    (finding,) = check(build.root / "site", cpu="grace", page_size=65536).findings
    assert (finding.rule, finding.severity) == ("page-size", severity)
    assert len(finding.details["files"]) == 2


def test_a_library_that_another_needs_is_no_bad_file_and_hides_no_symbol(build):
    small = library(build, 4096, source="int one(void) { return 1; }")
    source = "int one(void); int two(void) { return one(); }"
    top = library(build, 65536, path="libtop.so", source=source, needs=[small], runpath="$ORIGIN")

    for path in (top, save(build, top)):
        (finding,) = check(path, cpu="grace", page_size="64K").findings
        assert (finding.rule, finding.subject) == FOUND[0]
        assert "libtop.so → libsample.so" in dict(finding.evidence)["loaded"]


def test_requirements_from_before_the_rule_say_that_they_do_not_tell(build):
    saved = save(build, library(build, 65536))
    document = json.loads(saved.read_text())
    del document["builds"][0]["cpu"]["arm"]
    earlier = build.write("earlier.json", json.dumps(document))

    for path, page, told in ((saved, "64K", False), (earlier, "4K", False), (earlier, "64K", True)):
        gaps = check(path, cpu="grace", page_size=page).not_checked
        assert ("the page size" in [each.what for each in gaps]) == told


def test_x86_code_has_only_small_pages(build):
    file = build.library("libsample.so", flags=["-Wl,-z,max-page-size=4096"])

    assert check(file, hosts="nixos", page_size=65536).findings == ()
    assert "page_size" not in requirements_document(requires(file))


def test_requires_and_diff_tell_the_largest_page(build):
    old, new = (library(build, size, path=f"{size}/libsample.so") for size in (65536, 16384))

    assert requires(old).page_size is None
    assert requires(save(build, new)).page_size == ("16384", "libsample.so")
    assert [(each.what, each.worse) for each in diff(old, new).floors] == [("page_size", True)]
    assert [(each.what, each.worse) for each in diff(new, old).floors] == [("page_size", False)]
