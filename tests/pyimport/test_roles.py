"""Whether a failing extension module is an error or a warning, held against a real import."""

import textwrap

import pytest

import gpuprobe
from gpuprobe.model.importance import Importance
from tests.support.findings import errors, warnings
from tests.support.oracles import import_error
from tests.support.resolving import resolved

MISSING = [("missing-library", "libgone.so")]

FAILS = {
    "plain": "from . import _C",
    "star": "from ._C import *",
    "absolute": "import pkg._C as native",
    "re-raised": """
        try:
            from . import _C
        except ImportError as error:
            raise ImportError("help") from error
    """,
    "re-raised in either branch": """
        try:
            from . import _C
        except ImportError as error:
            if "cuda" in str(error):
                raise RuntimeError("no CUDA")
            else:
                raise
    """,
    "raised by a helper": """
        def fail():
            raise ImportError("help")
        try:
            from . import _C
        except ImportError:
            fail()
    """,
    "raised later": """
        loaded = True
        try:
            from . import _C
        except ImportError:
            loaded = False
        if not loaded:
            raise ImportError("help")
    """,
    "asserted later": "try:\n    from . import _C\nexcept ImportError:\n    _C = None\nassert _C",
    "another exception is caught": """
        try:
            from . import _C
        except ModuleNotFoundError:
            pass
    """,
    "in a function that is called": """
        def inner():
            from . import _C
        def outer():
            inner()
        outer()
    """,
    "in a method": """
        import importlib
        class Loader:
            def __init__(self, name):
                self.name = name
            def load(self):
                return importlib.import_module("." + self.name, __package__)
        Loader("_C").load()
    """,
    "in a class body": "class Native:\n    from . import _C\n",
    "on this platform": "import sys\nif sys.platform.startswith('linux'):\n    from . import _C",
    "in both branches": """
        import time
        if time.time() > 1:
            from . import _C
        else:
            from . import _C
    """,
    "after an early return that is not taken": """
        import platform
        def load():
            if platform.system() == "Windows":
                return
            from . import _C
        load()
    """,
    "the last of several": """
        import importlib
        for name in ["._absent", "._C"]:
            try:
                if name == "._absent":
                    continue
                importlib.import_module(name, __name__)
                break
            except ImportError:
                continue
        else:
            raise ImportError("none")
    """,
    "the handler exits": "import sys\ntry: from . import _C\nexcept ImportError: sys.exit('no')",
    "in a comprehension": """
        from importlib import import_module
        parts = {name: import_module(f"{__name__}.{name}") for name in ["_C"]}
    """,
    "in a manager that suppresses nothing": """
        class Timed:
            def __enter__(self): pass
            def __exit__(self, *error): return False
        with Timed():
            from . import _C
    """,
    "as SWIG writes it": """
        if getattr(globals().get("__spec__"), "parent", None) or __package__:
            from . import _C
        else:
            import _C
    """,
    "after a look for a marker": """
        def preload():
            try: from . import _gpu_build
            except ImportError: return
            raise RuntimeError("no CUDA wheels")
        preload()
        from . import _C
    """,
    "after a call that returns or raises": """
        import time
        def verify():
            if time.time() > 1:
                return
            raise RuntimeError
        verify()
        from . import _C
    """,
    "where find_spec finds it": """
        import importlib.util
        def available(*modules):
            return all(importlib.util.find_spec(each) is not None for each in modules)
        if available("pkg._C"):
            from . import _C
    """,
    "before a finally with a loop": """
        try: from . import _C
        finally:
            for _ in range(2): continue
    """,
    "behind a function that is true either way": """
        import shutil, sys
        def supported():
            return shutil.which("no-such-smi") or sys.platform == "linux"
        if supported():
            from . import _C
    """,
    "after a call whose failure ends as its own does": """
        import time
        try:
            time.sleep(0)
            from . import _C
        except Exception:
            _C = None
        if _C is None:
            raise ImportError
    """,
    "in a constructor": """
        class Native:
            def __init__(self):
                from . import _C
        Native()
    """,
    "in a lambda": "import importlib\n(lambda n: importlib.import_module(n, __name__))('._C')",
    "in a loop without a test": "while True:\n    from . import _C\n    break",
    "in the case that matches": """
        import sys
        match sys.platform:
            case "win32" | "darwin": pass
            case _: from . import _C
    """,
    "by a list of parts": "__import__('pkg', fromlist=['_C'])",
    "by __all__": "__all__ = ['_C']\nfrom . import *",
    "retried in a loop that is not known": """
        import ctypes, os
        library = None
        try:
            library = ctypes.CDLL("libgone.so")
        except OSError:
            pass
        for _ in range(os.cpu_count()):
            library = ctypes.CDLL("libgone.so")
        if library is None:
            raise OSError("not found")
    """,
    "after a test that is caught": """
        import time
        try:
            if time.time() > 1:
                raise RuntimeError
        except RuntimeError:
            pass
        from . import _C
    """,
    "as the fallback": """
        try:
            import not_installed_anywhere
        except ImportError:
            from . import _C
    """,
}

IMPORTS = {
    "never imported": "",
    "swallowed": "try:\n    from . import _C\nexcept ImportError:\n    _C = None",
    "swallowed by a bare except": "try:\n    from . import _C\nexcept:\n    pass",
    "suppressed": "import contextlib\nwith contextlib.suppress(ImportError):\n    from . import _C",
    "suppressed under another name": """
        from contextlib import suppress as ignoring
        with ignoring(ImportError):
            from . import _C
    """,
    "swallowed by a generator": """
        import contextlib
        @contextlib.contextmanager
        def quietly():
            try: yield
            except ImportError: pass
        with quietly():
            from . import _C
    """,
    "swallowed by a manager": """
        class Deferred:
            def __enter__(self): return self
            def __exit__(self, kind, error, trace):
                if isinstance(error, ImportError):
                    return True
        def try_import():
            return Deferred()
        with try_import() as imports:
            from . import _C
    """,
    "swallowed by a decorator": """
        def optional(function):
            def wrapper():
                try: function()
                except ImportError: pass
            return wrapper
        @optional
        def load():
            from . import _C
        load()
    """,
    "turned off by a default": """
        import os
        os.environ.setdefault("PKG_PURE", "1")
        if os.getenv("PKG_PURE") != "1":
            from . import _C
    """,
    "raised only on request": """
        import os
        try:
            from . import _C
        except ImportError:
            if os.getenv("PKG_REQUIRE_NATIVE"):
                raise
    """,
    "in a function that is not called": "def load():\n    from . import _C",
    "on Windows": "import os\nif os.name == 'nt':\n    from . import _C",
    "on an old Python": "import sys\nif sys.version_info < (3, 4):\n    from . import _C",
    "for type checkers": (
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from . import _C"
    ),
    "as a script": "if __name__ == '__main__':\n    from . import _C",
    "behind a constant": "NATIVE = False\nif NATIVE:\n    from . import _C",
    "behind an unknown test": "import time\nif time.time() < 1:\n    from . import _C",
    "after an unknown early return": """
        import time
        def load():
            if time.time() > 1:
                return
            from . import _C
        load()
    """,
    "in a generator": "def lazily():\n    yield 1\n    from . import _C\nlazily()",
    "in a generator that is not started": (
        "def lazily():\n    from . import _C\n    yield\nlazily()"
    ),
    "where find_spec finds another": """
        from importlib.util import find_spec
        if any([find_spec("not_installed_anywhere"), find_spec("pkg._absent")]):
            from . import _C
    """,
    "behind a program that is not there": """
        import subprocess
        try:
            subprocess.check_output(["no-such-smi"])
            usable = True
        except Exception:
            usable = False
        if usable:
            from . import _C
    """,
    "behind a function that tries a program": """
        import subprocess
        def usable():
            try:
                subprocess.run(["no-such-smi"])
                return True
            except OSError:
                return False
        if usable():
            from . import _C
    """,
    "in one of two lambdas": """
        import importlib, shutil
        if shutil.which("no-such-smi"):
            load = lambda: importlib.import_module("pkg._C")
        else:
            load = lambda: None
        load()
    """,
    "turned off by setattr": """
        class Settings:
            def __init__(self, **given):
                import os
                self.native = True
                for key, value in given.items():
                    setattr(self, key, value)
        if Settings(native=False).native:
            from . import _C
    """,
    "in __all__, and tried before": """
        __all__ = ["_C"]
        try: import pkg._C
        except ImportError: globals()["_C"] = None
        from . import *
    """,
    "unless a relative name is found": """
        from importlib.util import find_spec
        if not find_spec("._C", package=__name__):
            from . import _C
    """,
    "dropped by finally": """
        def load():
            try: from . import _C
            finally: return
        load()
    """,
    "replaced by a stub": """
        import sys, types
        sys.modules[__name__ + "._C"] = types.ModuleType("_C")
        from . import _C
    """,
    "after a test that raises": """
        import time
        def require_gpu():
            if time.time() > 1:
                raise RuntimeError("no GPU")
        try:
            require_gpu()
            from . import _C
        except RuntimeError:
            pass
    """,
    "behind the result of a test that raises": """
        import time
        try:
            if time.time() > 1:
                raise RuntimeError("no GPU")
            usable = True
        except RuntimeError:
            usable = False
        if usable:
            from . import _C
    """,
    "after a case that returns": """
        import time
        def load():
            match bool(time.time()):
                case True: return
            from . import _C
        load()
    """,
    "in a docstring": '"""\nfrom . import _C\n"""',
}


@pytest.fixture
def package(build):
    gone = build.library("elsewhere/libgone.so")
    build.extension("site/pkg/_C", needs=[gone])
    gone.unlink()
    return build.root / "site"


@pytest.mark.parametrize("case", FAILS)
def test_required(build, package, case):
    build.write("site/pkg/__init__.py", textwrap.dedent(FAILS[case]))

    assert import_error(package, "pkg")
    assert errors(gpuprobe.check(package)) == MISSING
    assert errors(gpuprobe.check(package, imports="pkg")) == MISSING


@pytest.mark.parametrize("case", IMPORTS)
def test_optional(build, package, case):
    build.write("site/pkg/__init__.py", textwrap.dedent(IMPORTS[case]))
    report = gpuprobe.check(package)

    assert not import_error(package, "pkg")
    assert (errors(report), warnings(report)) == ([], MISSING)
    assert errors(gpuprobe.check(package, imports="pkg")) == []


def test_a_module_that_imports_it_makes_it_required(build, package):
    build.write("site/pkg/__init__.py")
    build.write("site/pkg/gpu.py", "from . import _C")
    report = gpuprobe.check(package)

    assert import_error(package, "pkg.gpu")
    assert errors(report) == MISSING
    assert report.errors[0].details["chain"][0] == "import pkg.gpu"
    assert errors(gpuprobe.check(package, imports="pkg")) == []


def test_a_chain_names_the_package_and_not_its_namespace(build):
    build.extension("site/space/pkg/_C", needs=[build.library("elsewhere/libgone.so")])
    build.write("site/space/pkg/__init__.py", "from . import _C")

    assert gpuprobe.check(build.root / "site").errors[0].details["chain"][0] == "import space.pkg"


def test_a_test_that_imports_it_does_not(build, package):
    build.write("site/pkg/__init__.py")
    build.write("site/pkg/tests/test_native.py", "from pkg import _C")

    assert errors(gpuprobe.check(package)) == []


def test_a_variable_decides_as_it_does_for_the_import(build, package, monkeypatch):
    build.write("site/pkg/__init__.py", "import os\nif os.getenv('USE_IT'):\n    from . import _C")
    monkeypatch.setenv("USE_IT", "1")

    assert import_error(package, "pkg")
    assert errors(gpuprobe.check(package)) == MISSING


def test_newer_syntax_hides_no_import(build, package):
    build.write("site/pkg/__init__.py", "def f():\n    x = 1 ?? 2\nlazy x := 1\nfrom . import _C")

    assert errors(gpuprobe.check(package)) == MISSING


def test_what_does_not_parse_causes_no_error(build, package):
    build.write("site/pkg/__init__.py", "unless windows:\n    from . import _C")

    assert errors(gpuprobe.check(package)) == []


def test_a_pure_package_fails_where_its_dependency_does(build, package, monkeypatch):
    build.write("site/pkg/__init__.py", "from . import _C")
    build.write("pure/trainer/__init__.py", "from .loop import run")
    build.write("pure/trainer/loop.py", "import pkg\nrun = 1")
    build.write("other/unrelated/__init__.py", "import json")
    monkeypatch.setenv("PYTHONPATH", str(package))
    report = gpuprobe.check(build.root / "pure")

    assert errors(report) == MISSING
    assert report.errors[0].details["chain"][:2] == ["import trainer", "import pkg"]
    assert gpuprobe.check(build.root / "other").findings == ()


def test_a_removed_extension_module_fails_its_import(build):
    module = build.extension("site/pkg/_C")
    build.write("site/pkg/__init__.py", "from ._C import *")
    build.distribution("pkg", "1.0", [module], site="site")
    module.unlink()
    report = gpuprobe.check(build.root / "site")

    assert import_error(build.root / "site", "pkg")
    assert errors(report) == [("missing-library", module.name)]
    assert "pip install --force-reinstall --no-deps pkg==1.0" in report.errors[0].fix


@pytest.mark.parametrize(
    ("handler", "need"), [("raise", Importance.REQUIRED), ("pass", Importance.ATTEMPTED)]
)
def test_a_module_that_loads_is_required_if_its_failure_would_be_raised(build, handler, need):
    build.extension("site/pkg/_C")
    build.write(
        "site/pkg/__init__.py", f"try:\n    from . import _C\nexcept ImportError:\n    {handler}"
    )
    loading = resolved(build.root / "site")

    assert [loading.importance(entry).level for entry in loading.entries] == [need]
