"""Packages with no native file of their own that open the system's, against a real import."""

import textwrap
import venv

import pytest

import gpuprobe
from tests.support.findings import errors, warnings
from tests.support.oracles import import_error

MISSING = [("missing-library", "libgone.so")]
WORKING = {
    "after a test for the driver": """
        try: ctypes.CDLL("libnvidia-ml.so.1").no_such_function()
        except (OSError, AttributeError): pass
        else: ctypes.CDLL("libgone.so")
    """,
    "an exception of its own": """
        class NotFound(ImportError): pass
        def load():
            try: return ctypes.CDLL("libgone.so")
            except OSError: raise NotFound("libgone")
        try: load()
        except ImportError: pass
    """,
    "after an assertion": """
        try:
            assert shutil.which("no-such-smi")
            ctypes.CDLL("libgone.so")
        except AssertionError: pass
    """,
    "a loader of Windows": """
        try: ctypes.windll.LoadLibrary("msvcrt.dll")
        except AttributeError: ctypes.CDLL("libc.so.6")
    """,
    "a module of Windows": """
        try: import winreg
        except ImportError: ctypes.CDLL("libc.so.6")
        else: ctypes.CDLL("msvcrt.dll")
    """,
    "a variable that is not set": """
        try:
            os.environ["NOT_SET_ANYWHERE"]
            name = "libgone.so"
        except KeyError:
            name = "libc.so.6"
        ctypes.CDLL(name)
    """,
    "one of two functions": """
        if shutil.which("no-such-smi"):
            def load(): ctypes.CDLL("libgone.so")
        else:
            def load(): ctypes.CDLL("libc.so.6")
        load()
    """,
    "a decorator that skips it": """
        def on_gpus(function):
            return function if shutil.which("no-such-smi") else dict
        @on_gpus
        def load(): ctypes.CDLL("libgone.so")
        load()
    """,
    "a setting that is updated": """
        settings = {"library": "libgone.so"}
        settings.update(library="libc.so.6")
        ctypes.CDLL(settings["library"])
    """,
    "the third of a while loop": """
        names, library, at = ["libgone.so.3", "libgone.so.2", "libc.so.6"], None, 0
        while at < len(names):
            try:
                library = ctypes.CDLL(names[at])
                break
            except OSError:
                at += 1
        if library is None:
            raise ImportError
    """,
}


@pytest.mark.parametrize("case", WORKING)
def test_one_that_imports_gets_no_finding(build, case):
    source = "import ctypes, os, shutil\n" + textwrap.dedent(WORKING[case])
    build.write("site/pkg/__init__.py", source)
    report = gpuprobe.check(build.root / "site", driver="none")

    assert not import_error(build.root / "site", "pkg")
    assert errors(report) == warnings(report) == []


def test_its_guarded_import_excuses_no_other_package(build):
    build.library("site/core/libcore.so", needs=[build.library("elsewhere/libgone.so")])
    opens = "import ctypes, os\nctypes.CDLL(os.path.dirname(__file__) + '/libcore.so')"
    build.write("site/core/__init__.py", "from . import native")
    build.write("site/core/native.py", opens)
    build.write("site/front.py", "NAME = 'libfront.so'\ntry: import core\nexcept Exception: pass")

    assert import_error(build.root / "site", "core")
    assert errors(gpuprobe.check(build.root / "site")) == MISSING


@pytest.mark.parametrize(("caught", "expected"), [("KeyError", MISSING), ("OSError", [])])
def test_one_that_opens_a_system_library(build, caught, expected):
    source = f"import ctypes\ntry: ctypes.CDLL('libgone.so')\nexcept {caught}: pass"
    build.write("site/pkg/__init__.py", source)
    report = gpuprobe.check(build.root / "site")

    assert bool(import_error(build.root / "site", "pkg")) == bool(expected)
    assert (errors(report), warnings(report)) == (expected, [])


@pytest.mark.parametrize("source", ["pkg/__init__.py", "pkg.py"])
def test_one_in_a_venv(build, source):
    venv.create(build.root / "env", symlinks=True)
    (site,) = build.root.glob("env/lib/*/site-packages")
    build.write(site / source, "import ctypes\nctypes.CDLL('libgone.so')")

    assert import_error(site, "pkg")
    assert warnings(gpuprobe.check(build.root / "env")) == MISSING
    assert errors(gpuprobe.check(build.root / "env", imports="pkg")) == MISSING


def test_one_that_opens_the_driver(build):
    build.write("site/pkg/__init__.py", "import ctypes\nctypes.CDLL('libcuda.so.1')")

    def findings(driver):
        report = gpuprobe.check(build.root / "site", driver=driver)
        return [(each.rule, each.severity) for each in report.findings]

    assert (findings("none"), findings("580.65.06")) == ([("driver-missing", "note")], [])
