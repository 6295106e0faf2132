"""`tree` and `why`."""

import subprocess

import pytest

import gpuprobe
from gpuprobe.cli import main
from tests.support.programs import require

HIDDEN = """
namespace lib { __attribute__((visibility("hidden"))) int secret(int) { return 1; }
int open(int) { return secret(1); } }
"""
USER = (
    "namespace lib { int secret(int), open(int); } int use() { return lib::secret(lib::open(1)); }"
)


def flattened(node):
    yield node
    for each in node.needs:
        yield from flattened(each)


@pytest.fixture
def top(build):
    leaf = build.library("deps/libleaf.so")
    middle = build.library("deps/libmiddle.so", needs=[leaf])
    return build.program("bin/top", needs=[middle], rpath="$ORIGIN/../deps")


def test_tree_agrees_with_ldd_and_names_each_rule(top):
    nodes = {node.name: node for node in flattened(gpuprobe.tree(top)) if not node.repeated}
    listed = subprocess.run([require("ldd"), top], capture_output=True, text=True, check=True)
    real = [line.split() for line in listed.stdout.splitlines() if "=>" in line]

    assert len(real) == 3
    for name, _, path, _ in real:
        assert top.parent.joinpath(path).samefile(nodes[name].path)
    assert (nodes["libleaf.so"].via, nodes["libc.so.6"].via) == ("RPATH", "ld.so.cache")


def test_tree_shows_where_it_looked(build, top, capsys):
    (build.root / "deps/libleaf.so").unlink()

    assert main(["tree", str(top)]) == 1
    assert f"looked in {build.root}/deps [RPATH]" in capsys.readouterr().out


@pytest.mark.parametrize("query", ["_ZN3lib6secretEi", "lib::secret(int)", "lib::sec", "6secret"])
def test_why_finds_a_hidden_definition(build, query):
    library = build.library("libbase.so", HIDDEN, cxx=True)
    user = build.library("libuser.so", USER, cxx=True, needs=[library], runpath="$ORIGIN")
    (story,) = gpuprobe.why(query, build.root)

    assert story.demangled == "lib::secret(int)"
    assert [(use.file, use.bound_to) for use in story.needed_by] == [(str(user), None)]
    assert (story.defined_by, story.hidden_in) == ((), (str(library),))
    assert gpuprobe.why("lib::open(int)", build.root)[0].needed_by[0].bound_to == str(library)


def test_why_exits_1_where_nothing_matches(top, capsys):
    assert main(["why", "no_such_symbol", str(top)]) == 1
    assert "no file needs or defines" in capsys.readouterr().out


def test_tree_marks_a_library_that_lacks_a_version(build):
    library = build.library("liba.so", versions="A_2 { global: *; };")
    user = build.library(
        "libuser.so",
        "int liba_so(); int f() { return liba_so(); }",
        needs=[library],
        runpath="$ORIGIN",
    )
    build.library("liba.so", versions="A_1 { global: *; };")

    assert gpuprobe.tree(user).needs[0].problem == "lacks A_2"
