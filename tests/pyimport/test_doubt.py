"""An error needs proof and a pass needs sight: what each verdict is, beside a real import."""

import shlex
import sys

import pytest

import gpuprobe
from tests.support.builder import SUFFIX
from tests.support.findings import errors, warnings
from tests.support.idioms import Parts
from tests.support.oracles import import_error

HEAD = "import ctypes, os\nDEP = os.path.dirname(__file__) + '/libs/libdep.so.1'\n"
LOST = "ctypes.CDLL(DEP[::-1].swapcase().swapcase()[::-1])\n"
EXT = "from . import _ext\n"
HANDLER = "try:\n    import pkg._ext\nexcept ImportError as e:\n    if {}:\n        raise\n"
STACK = "import contextlib\nwith contextlib.ExitStack():\n    import pkg._ext\n"
MANAGER = f"""
import contextlib
@contextlib.contextmanager
def tidy():
    {"A long description. " * 40!r}
    yield
"""
DECORATED = """
def export(name):
    return lambda f: {}
@export("load")
def load():
    ctypes.CDLL(DEP[::-1].swapcase().swapcase()[::-1])
"""
SOUGHT = """
def seek():
    for name in ("libdep.so.1", DEP):
        try:
            return ctypes.CDLL(name)
        except OSError:
            pass
    if not os.getpid():
        return os.getcwd()
def start():
    if seek() is None:
        {}
start()
"""
GENERATED = """
import itertools
def generate(name):
    scope = {{}}
    exec(f"def {{name}}(): {}", scope)
    return scope[name]()
list(itertools.starmap(generate, ["f"]))
"""
SEARCHED = """
import glob, sys
found = None
sys.path += [os.path.dirname(DEP)] * 2
for folder in sys.path:
    candidates = glob.glob(os.path.join(folder, "libabsent.so.*"))
    if candidates:
        found = candidates[0]
        break
if found:
    ctypes.CDLL(found)
"""
# The source, whether libdep is in the package, whether the import works, and the verdict.
CASES = {
    "not preloaded": (EXT, True, False, "error"),
    "after a search that finds nothing": (SEARCHED + EXT, True, False, "error"),
    "preloaded": (f"ctypes.CDLL(DEP)\n{EXT}", True, True, "pass"),
    "by unpacked arguments": (f"ctypes.CDLL(*[DEP], **{{'mode': 0}})\n{EXT}", True, True, "pass"),
    "by a name that is lost": (LOST + EXT, True, True, "doubt"),
    "lost, and nowhere": (
        f"try:\n    {LOST}except OSError:\n    pass\n{EXT}",
        False,
        False,
        "error",
    ),
    "lost too late": (EXT + LOST, True, False, "error"),
    "in a comment": (f"# {LOST}{EXT}", True, False, "error"),
    "perhaps preloaded": (
        f"if not os.getpid():\n    ctypes.CDLL(DEP)\n{EXT}",
        True,
        False,
        "doubt",
    ),
    "all but one error": (HANDLER.format("'No module' not in str(e)"), False, False, "error"),
    "an undecided handler": (HANDLER.format("os.getpid()"), False, False, "doubt"),
    "an unknown manager": (STACK, False, False, "doubt"),
    "a known manager": (f"{MANAGER}with tidy():\n    {EXT}", False, False, "error"),
    "a lost import": ("__import__('PKG._EXT'.swapcase())", False, False, "doubt"),
    "a name of a failed star": ("from .state import __doc__, run", False, False, "error"),
    "a module in another's place": ("from .alias import _ext", False, False, "error"),
    "a decorator that calls": (DECORATED.format("f()") + EXT, True, True, "doubt"),
    "a decorator that does not": (DECORATED.format("f") + EXT, True, False, "error"),
    "sought in vain": (SOUGHT.format("raise OSError"), False, False, "doubt"),
    "sought and found": (SOUGHT.format("raise OSError"), True, True, "pass"),
    "sought and done without": (SOUGHT.format("pass"), False, True, "pass"),
    "generated functions": (GENERATED.format("pass"), False, True, "pass"),
    "a generated import": (GENERATED.format("import pkg._ext"), False, False, "doubt"),
    "not imported": ("", False, True, "pass"),
}


@pytest.fixture(scope="module")
def parts(tmp_path_factory):
    return Parts(tmp_path_factory.mktemp("parts"))


def package(build, parts, source, shipped=False):
    build.write(f"site/pkg/_ext{SUFFIX}", parts.linked.read_bytes())
    build.write("site/pkg/__init__.py", HEAD + source)
    build.write("site/pkg/state.py", "try:\n    from ._ext import *\nexcept ImportError:\n    pass")
    build.write("site/pkg/alias.py", "import sys, pkg\nsys.modules[__name__] = pkg")
    if shipped:
        build.write("site/pkg/libs/libdep.so.1", parts.dep.read_bytes())
    return build.root / "site"


@pytest.mark.parametrize("case", CASES)
def test_verdict(build, parts, case):
    source, shipped, works, verdict = CASES[case]
    site = package(build, parts, source, shipped)

    report = gpuprobe.check(site, imports=["pkg"])

    assert (not import_error(site, "pkg")) == works
    cause = [("missing-library", "libdep.so.1")]
    assert errors(report) == cause * (verdict == "error")
    assert warnings(report) == cause * (verdict == "doubt")
    assert [each.details["undecided"] for each in report.warnings] == [["pkg"]] * (
        verdict == "doubt"
    )


def test_doubt_names_the_code_and_the_command(build, parts):
    site = package(build, parts, LOST + EXT, shipped=True)

    (found,) = gpuprobe.check(site, python=sys.executable).warnings

    assert "not certain, because pkg/__init__.py:3 opens a library" in found.message
    assert f"gpuprobe imports --undecided --python {shlex.quote(sys.executable)}" in found.fix


@pytest.mark.parametrize(("python", "fails"), [("3.14", True), ("3.15", False)])
def test_lazy_modules_wait_from_python_3_15(build, parts, python, fails):
    site = f"lib/python{python}/site-packages"
    build.write("pyvenv.cfg", f"version = {python}.0\n")
    build.write(f"{site}/pkg/_ext.abi3.so", parts.linked.read_bytes())
    build.write(f"{site}/pkg/__init__.py", "__lazy_modules__ = ['pkg._ext']\nimport pkg._ext")

    report = gpuprobe.check(build.root / site, imports=["pkg"])

    assert errors(report) == [("missing-library", "libdep.so.1")] * fails


@pytest.mark.parametrize(
    "source",
    [
        HANDLER.format("'No module named' not in str(e)"),
        "try:\n    import pkg._ext\nexcept ModuleNotFoundError:\n    pass",
        "try:\n    from . import _ext\nexcept ModuleNotFoundError:\n    pass",
        "from . import twin",
    ],
)
def test_a_module_that_is_gone_raises_what_python_raises(build, source):
    build.write("site/pkg/__init__.py", source)
    build.write("site/pkg/twin.py")
    build.distribution("pkg", "1", [f"pkg/_ext{SUFFIX}", f"pkg/twin{SUFFIX}"], site="site")

    report = gpuprobe.check(build.root / "site", imports=["pkg"])

    assert bool(errors(report)) == bool(import_error(build.root / "site", "pkg"))
