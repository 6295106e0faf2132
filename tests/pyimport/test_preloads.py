"""What a package loads first decides whether its extension module loads."""

import textwrap

import pytest

import gpuprobe
from tests.support.findings import errors, warnings
from tests.support.oracles import import_error

PRELUDE = "import ctypes, glob, os, pathlib, sys\nHERE = os.path.dirname(__file__)\n"
CALLS = "int helper(void); int use(void) { return helper(); }"

PRELOADS = {
    "joined": "ctypes.CDLL(os.path.join(HERE, 'lib', 'libdep.so.1'))",
    "pathlib": "ctypes.cdll.LoadLibrary(str(pathlib.Path(__file__).parent / 'lib/libdep.so.1'))",
    "formatted": "name = 'dep'\nctypes.CDLL(f'{HERE}/lib/lib{name}.so.1')",
    "percent": "ctypes.CDLL('%s/lib/lib%s.so.1' % (HERE, 'dep'))",
    "globbed": "for each in glob.glob(HERE + '/lib/*.so*'):\n    ctypes.CDLL(each)",
    "comprehension": "kept = [ctypes.CDLL(each) for each in glob.glob(HERE + '/lib/*.so*')]",
    "through an unknown function": """
        import functools
        where = functools.partial(os.path.join, HERE, 'lib')
        ctypes.CDLL(where('libdep.so.1'))
    """,
    "by subscript": "ctypes.cdll[HERE + '/lib/libdep.so.1']",
    "by getattr": "getattr(ctypes, 'CDLL')(HERE + '/lib/libdep.so.1')",
    "mapped": "list(map(ctypes.CDLL, glob.glob(HERE + '/lib/*')))",
    "scanned": "for each in os.scandir(HERE + '/lib'):\n    ctypes.CDLL(each.path)",
    "walked": """
        for folder, _, names in os.walk(HERE + '/lib'):
            for name in names:
                ctypes.CDLL(os.path.join(folder, name))
    """,
    "by a partial": """
        from functools import partial
        load = partial(ctypes.CDLL, mode=ctypes.RTLD_GLOBAL)
        load(HERE + '/lib/libdep.so.1')
    """,
    "by a subclass": "class Library(ctypes.CDLL): pass\nLibrary(HERE + '/lib/libdep.so.1')",
    "from its folder": "os.chdir(HERE + '/lib')\nctypes.CDLL('./libdep.so.1')",
    "passed on": "def load(*given): ctypes.CDLL(*given)\nload(HERE + '/lib/libdep.so.1')",
    "by a decorator": """
        def at_once(function):
            function()
        @at_once
        def preload():
            ctypes.CDLL(HERE + '/lib/libdep.so.1')
    """,
    "by a spec": """
        import importlib.util
        folder = importlib.util.find_spec('pkg.lib').submodule_search_locations[0]
        ctypes.CDLL(folder + '/libdep.so.1')
    """,
    "yielded": """
        def candidates():
            yield HERE + '/lib/libdep.so.1'
        for each in candidates():
            ctypes.CDLL(each)
    """,
    "on entering a manager": """
        class Loaded:
            def __enter__(self): ctypes.CDLL(HERE + '/lib/libdep.so.1')
            def __exit__(self, *error): pass
        with Loaded():
            from . import _C
    """,
    "after a failure": """
        try:
            from . import _C
        except ImportError:
            ctypes.CDLL(HERE + '/lib/libdep.so.1')
    """,
}

NO_PRELOADS = {
    "only named": "NAME = 'libdep.so.1'",
    "never called": "def load():\n    ctypes.CDLL(HERE + '/lib/libdep.so.1')",
    "on another platform": (
        "if sys.platform == 'darwin':\n    ctypes.CDLL(HERE + '/lib/libdep.so.1')"
    ),
    "by a name that no search finds": """
        try:
            ctypes.CDLL('libdep.so.1')
        except OSError:
            pass
    """,
}


def package(build, code, *, linked=True, after=""):
    library = build.library("site/pkg/lib/libdep.so.1", "int helper(void) { return 1; }")
    build.extension("site/pkg/_C", CALLS, needs=[library] if linked else [])
    source = f"{PRELUDE}{textwrap.dedent(code)}\nfrom . import _C\n{after}"
    build.write("site/pkg/__init__.py", source)
    return build.root / "site"


@pytest.mark.parametrize("case", PRELOADS)
def test_preloaded(build, case):
    site = package(build, PRELOADS[case])

    assert not import_error(site, "pkg")
    assert gpuprobe.check(site).findings == ()
    assert gpuprobe.check(site, imports="pkg").findings == ()


@pytest.mark.parametrize("case", NO_PRELOADS)
def test_not_preloaded(build, case):
    site = package(build, NO_PRELOADS[case])

    assert "libdep.so.1" in import_error(site, "pkg")
    assert errors(gpuprobe.check(site)) == [("missing-library", "libdep.so.1")]


def test_a_preload_that_comes_too_late(build):
    site = package(build, "", after="ctypes.CDLL(HERE + '/lib/libdep.so.1')")

    assert "libdep.so.1" in import_error(site, "pkg")
    assert errors(gpuprobe.check(site)) == [("missing-library", "libdep.so.1")]


@pytest.mark.parametrize(("mode", "works"), [("ctypes.RTLD_GLOBAL", True), ("0", False)])
def test_only_a_global_preload_joins_the_scope(build, mode, works):
    site = package(build, f"ctypes.CDLL(HERE + '/lib/libdep.so.1', mode={mode})", linked=False)

    assert (not import_error(site, "pkg")) == works
    assert errors(gpuprobe.check(site)) == ([] if works else [("undefined-symbol", "helper")])


@pytest.mark.parametrize(
    ("code", "lazy"),
    [
        ("sys.setdlopenflags(os.RTLD_LAZY | os.RTLD_GLOBAL)", True),
        ("if os.getenv('UNSET'):\n    sys.setdlopenflags(os.RTLD_LAZY)", False),
        ("old = sys.getdlopenflags()\nsys.setdlopenflags(1)\nsys.setdlopenflags(old)", False),
        ("import time\nif time.time() < 1:\n    sys.setdlopenflags(os.RTLD_LAZY)", False),
        (
            """
            import contextlib
            @contextlib.contextmanager
            def lazily():
                old = sys.getdlopenflags()
                sys.setdlopenflags(os.RTLD_LAZY)
                yield
                sys.setdlopenflags(old)
            with lazily():
                from . import _C
            """,
            True,
        ),
    ],
)
def test_binding_is_lazy_only_where_it_surely_is(build, code, lazy):
    site = package(build, code, linked=False)
    report = gpuprobe.check(site)

    assert (not import_error(site, "pkg")) == lazy
    assert (warnings if lazy else errors)(report) == [("undefined-symbol", "helper")]
    assert report.verdict == ("pass" if lazy else "fail")


def test_a_function_that_is_called_later_preloads_too(build):
    site = package(build, "", linked=False)
    load = "ctypes.CDLL(HERE + '/lib/libdep.so.1', ctypes.RTLD_GLOBAL)"
    build.write("site/pkg/__init__.py", f"{PRELUDE}def native():\n    {load}\n    from . import _C")

    assert not import_error(site, "pkg; pkg.native()")
    assert gpuprobe.check(site).findings == ()


def test_a_library_opened_before_the_link_map_that_completes_it(build):
    base = build.library("site/pkg/libbase.so", "int helper(void) { return 1; }")
    part = build.library("site/pkg/libpart.so", CALLS)
    build.extension("site/pkg/_C", needs=[part, base], runpath="$ORIGIN")
    code = "ctypes.CDLL(HERE + '/libpart.so')\nfrom . import _C"
    build.write("site/pkg/__init__.py", PRELUDE + code)

    assert "helper" in import_error(build.root / "site", "pkg")
    assert errors(gpuprobe.check(build.root / "site")) == [("undefined-symbol", "helper")]


def test_a_vendored_library_that_the_package_opens_is_required(build):
    build.write("site/pkg.libs/libvendored.so.1")
    build.write(
        "site/pkg/__init__.py", f"{PRELUDE}ctypes.CDLL(HERE + '/../pkg.libs/libvendored.so.1')"
    )

    assert "file too short" in import_error(build.root / "site", "pkg")
    assert errors(gpuprobe.check(build.root / "site")) == [("bad-elf", "libvendored.so.1")]


def test_a_profile_with_no_libraries_hides_no_preload(build):
    site = package(build, PRELOADS["joined"])
    build.library("site/pkg/lib/libdep.so.1", "int renamed(void) { return 1; }")
    report = gpuprobe.check(site, hosts=build.write("typed.json", '{"cpu": "haswell"}'))

    assert "helper" in import_error(site, "pkg")
    assert errors(report) == [("undefined-symbol", "helper")]


def test_variants_that_a_template_names_count_as_one_family(build):
    gone = build.library("gone/libcudart.so.11")
    build.library("site/pkg/libkernels_cuda11.so", needs=[gone])
    build.library("site/pkg/libkernels_cuda13.so", needs=[build.library("site/base/libbase.so")])
    build.write("site/base/__init__.py", PRELUDE + "ctypes.CDLL(HERE + '/libbase.so')")
    load = "def load(kind):\n    ctypes.CDLL(f'{HERE}/libkernels_{kind}.so')\n"
    build.write(
        "site/pkg/__init__.py", f"{PRELUDE}import base\nOLD = 'libkernels_cuda11.so'\n{load}"
    )

    assert not import_error(build.root / "site", "pkg; pkg.load('cuda13')")
    assert warnings(gpuprobe.check(build.root / "site")) == []
