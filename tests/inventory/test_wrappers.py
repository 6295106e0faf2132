"""Wrappers in the forms that makeWrapper writes, each held against running it."""

import functools
import sys

import pytest

from gpuprobe import check
from tests.support import cuda
from tests.support.findings import errors
from tests.support.loading import DEFINES, LACKS, NO_ANSWER, USES
from tests.support.nix import SITE
from tests.support.oracles import run_error

NO_LEAF = ("missing-library", "libleaf.so")
OUT = cuda.store("tool-1")
LINES = {
    "set": "export V='DIR'",
    "set-default": "export V=${V-'DIR'}",
    "unset": "unset V",
    "prefix": "V=${V:+':'$V':'}\nV=${V/':''DIR'':'/':'}\nV='DIR'$V\nV=${V#':'}\nexport V",
    "suffix": "V=${V:+':'$V':'}\nif [[ $V != *':''DIR'':'* ]]; then\n    V=$V'DIR'\nfi\nexport V",
}
# The verdict where the wrapper's folder works, with no folder of the user's and with a bad one.
EXPECTED = {
    "set": ([], []),
    "set-default": ([], [NO_ANSWER]),
    "unset": ([NO_LEAF], [NO_LEAF]),
    "prefix": ([], []),
    "suffix": ([], [NO_ANSWER]),
}


def wrap(build, name, program, flag, folder):
    lines = LINES[flag].replace("V", "LD_LIBRARY_PATH").replace("DIR", str(folder))
    script = f'#! /bin/bash -e\n{lines}\nexec -a "$0" "{program}" "$@"\n'
    wrapper = build.write(f"{OUT}/bin/{name}", script)
    wrapper.chmod(0o755)
    return wrapper


@pytest.fixture
def good(build):
    return build.library("good/libleaf.so", DEFINES)


@pytest.fixture
def bad(build):
    return build.library("bad/libleaf.so", LACKS)


@pytest.fixture
def program(build, good):
    return build.program(f"{OUT}/bin/.tool-wrapped", USES + "int main() {}", needs=[good])


def assert_agrees(build, wrapper, expected, users=None):
    variables = [f"LD_LIBRARY_PATH={users}"] if users else []
    assert bool(run_error("env", *variables, wrapper)) == bool(expected)
    assert errors(check(build.root / OUT, library_path=str(users or ""))) == expected


@pytest.mark.parametrize("flag", LINES)
def test_each_flag_beside_the_users_own_path(build, program, good, bad, flag):
    agrees = functools.partial(
        assert_agrees, build, wrap(build, "tool", program, flag, good.parent)
    )

    agrees(EXPECTED[flag][0])
    agrees(EXPECTED[flag][1], bad.parent)


@pytest.mark.parametrize("flag", LINES)
def test_each_flag_of_a_compiled_wrapper(build, program, good, bad, flag):
    value = {"unset": "", "prefix": " ':' 'DIR'", "suffix": " ':' 'DIR'"}.get(flag, " 'DIR'")
    comment = f"makeCWrapper '{program}' --{flag} 'LD_LIBRARY_PATH'{value}"
    source = f'const char *made = "{comment.replace("DIR", str(good.parent))}"; int main() {{}}'
    build.program(f"{OUT}/bin/tool", source)

    assert errors(check(build.root / OUT, library_path=str(bad.parent))) == EXPECTED[flag][1]


def test_set_drops_the_users_path(build, program, good):
    assert_agrees(build, wrap(build, "tool", program, "set", "/absent"), [NO_LEAF], good.parent)


def test_wrapped_twice(build, program, good, bad):
    inner = wrap(build, ".tool-wrapped_", program, "suffix", bad.parent)
    outer = wrap(build, "tool", inner, "prefix", good.parent)

    assert_agrees(build, outer, [])
    assert errors(check(outer)) == []


@pytest.mark.parametrize(("folder", "expected"), [("good", []), ("absent", [NO_LEAF])])
def test_a_python_applications_wrapper_reaches_its_interpreter(build, good, folder, expected):
    build.extension(f"{OUT}/{SITE}/pkg/_C", USES, needs=[good])
    build.write(f"{OUT}/{SITE}/pkg/__init__.py", "from pkg import _C")
    code = f"import sys; sys.path.append('{build.root / OUT / SITE}'); import pkg"
    script = build.write(f"{OUT}/bin/.tool-wrapped", f"#!{sys.executable}\n{code}")
    script.chmod(0o755)

    assert_agrees(build, wrap(build, "tool", script, "prefix", build.root / folder), expected)
