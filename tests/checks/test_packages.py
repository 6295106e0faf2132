"""Breaks between packages, at the edges that the scenarios leave out."""

import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from gpuprobe import check, check_imports
from sample_libs import scenario
from tests.support.findings import errors, notes, warnings

SITE = "env/lib/python{}.{}/site-packages".format(*sys.version_info)
UNMET = [("unmet-requirement", "base")]
HEADERS_OF_1 = ["module compiled against ABI version 0x%x", "numpy.core._multiarray_umath"]
MACRO = "numpy.core.multiarray failed to import"


@pytest.fixture
def env(build):
    venv.create(build.root / "env", symlinks=True)
    return build.root / "env"


def package(build, name, version, source="", *, native=None, requires=()):
    """`native` has the strings of its extension module."""
    files = [build.write(f"{SITE}/{name}/__init__.py", source)]
    if native is not None:
        texts = ", ".join(f'"{each}"' for each in ("", *native))
        code = (
            f"const char *texts[] = {{{texts}}}; void *PyImport_ImportModule(const char *);"
            "void *use(void) { return PyImport_ImportModule(texts[0]); }"
        )
        files.append(build.extension(f"{SITE}/{name}/_C", code))
    return build.distribution(name, version, files, site=SITE, requires=requires)


def really_fails(env, module):
    command = [env / "bin/python", "-c", f"import {module}"]
    return subprocess.run(command, capture_output=True).returncode != 0


def sample(name, tmp_path):
    scenario.read(name, "broken").build(tmp_path / name)
    return tmp_path / name


@pytest.mark.parametrize(
    ("strings", "source", "requires", "severity"),
    [
        ([*HEADERS_OF_1, MACRO], "from . import _C", ["numpy"], "error"),
        ([*HEADERS_OF_1, MACRO, "numpy._core"], "from . import _C", ["numpy"], "error"),
        ([*HEADERS_OF_1, MACRO], "try: from . import _C\nexcept: pass", ["numpy"], "warning"),
        ([*HEADERS_OF_1, MACRO], "from . import _C", [], "warning"),
        (HEADERS_OF_1, "from . import _C", ["numpy"], "warning"),
        (["numpy.core.multiarray", "_ARRAY_API", "pybind11"], "from . import _C", [], "warning"),
        ([MACRO, "flatiter", "size changed, may indicate"], "from . import _C", [], "warning"),
        ([MACRO, "flatiter", "size changed, may indicate"], "import app._C", ["numpy<2"], "error"),
        ([*HEADERS_OF_1, MACRO, "numpy._core._multiarray_umath"], "from . import _C", [], None),
        (
            ["_ARRAY_API", "module compiled against ABI version 0x"],
            "from . import _C",
            ["numpy"],
            None,
        ),
    ],
)
def test_numpy_2_beside(build, env, strings, source, requires, severity):
    package(build, "numpy", "2.1.0")
    package(build, "app", "1.0", source, native=strings, requires=requires)

    found = [(each.rule, each.severity) for each in check(env).findings]

    assert found == ([("numpy-abi", severity)] if severity else [])


def test_a_boost_python_module_may_drop_numpys_failure(build, env):
    package(build, "numpy", "2.1.0")
    texts = ", ".join(f'"{each}"' for each in (*HEADERS_OF_1, MACRO))
    code = f"""
        const char *texts[] = {{{texts}}}; void *PyImport_ImportModule(const char *);
        void *use(void) {{ return PyImport_ImportModule(texts[0]); }}
    """
    library = build.library(f"{SITE}/app/libboost_numpy.so", code)
    start = "int _ZN5boost6python6detail11init_moduleER11PyModuleDefPFvvE;"
    module = build.extension(f"{SITE}/app/_C", start, needs=[library], runpath="$ORIGIN")
    build.write(f"{SITE}/app/__init__.py", "from . import _C")
    build.distribution("app", "1.0", [module, library], site=SITE, requires=["numpy"])

    report = check(env)

    assert (errors(report), warnings(report)) == ([], [("numpy-abi", "app")])


def test_a_range_that_explains_a_finding_is_its_cause(build, env):
    package(build, "numpy", "2.1.0")
    strings = [*HEADERS_OF_1, MACRO]
    package(build, "app", "1.0", "from . import _C", native=strings, requires=["numpy<1.27"])

    (finding,) = check(env).findings

    assert (finding.rule, finding.details["requirement"]) == ("numpy-abi", "numpy<1.27")
    assert " install 'numpy<1.27'" in finding.fix


def test_a_range_is_the_cause_of_an_undefined_symbol(build, env):
    library = build.library(f"{SITE}/base/libbase.so", "int base_new;")
    build.distribution("base", "2.0", [library], site=SITE)
    code = "extern int base_old; int *use(void) { return &base_old; }"
    module = build.extension(f"{SITE}/app/_C", code, needs=[library], runpath="$ORIGIN/../base")
    build.write(f"{SITE}/app/__init__.py", "from . import _C")
    build.distribution("app", "1.0", [module], site=SITE, requires=["base==1.0"])

    (finding,) = check(env).findings

    assert finding.rule == "undefined-symbol"
    assert ("cause", "app 1.0 requires base==1.0") in finding.evidence


@pytest.mark.parametrize(
    ("requirement", "native", "kind"),
    [
        ("base (<2)", [], warnings),
        ("Base[fast]>=1,<2; python_version >= '3'", [], warnings),
        ("base<2", None, notes),
        ("base==2.0", [], None),
        ("base<2; python_version < '3'", [], None),
        ("base<2; extra == 'test'", [], None),
        ("absent<2", [], None),
    ],
)
def test_a_declared_range(build, env, requirement, native, kind):
    package(build, "base", "2.0+cpu", native=native)
    package(build, "app", "1.0", requires=[requirement])

    report = check(env)

    assert kind(report) == UNMET if kind else not report.findings


@pytest.mark.parametrize(("version", "fits"), [("3.1", False), ("3.2", True)])
def test_an_installed_part_must_fit_its_extra(build, env, version, fits):
    package(build, "app_binary", version, native=[])
    package(build, "app", "3.2", requires=["app-binary==3.2; extra == 'binary'"])

    assert warnings(check(env)) == ([] if fits else [("unmet-requirement", "app-binary")])


def test_a_range_counts_only_for_what_is_imported(build, env):
    package(build, "base", "2.0", "from . import _C", native=[])
    package(build, "app", "1.0", "import base", requires=["base<2"])

    assert warnings(check(env, imports=["app"])) == UNMET
    assert not check(env, imports=["base"]).findings


MATCH = "import re\nform = re.compile(r'(\\d+)\\.(\\d+)')\nfound = form.match(base.__version__)\n"
PARSE = "def parse_version(text):\n return tuple(int(x) for x in text.split('.'))\n"
TOO_NEW = "tuple(map(int, base.__version__.split('.'))) >= (2,)"


@pytest.mark.parametrize(
    "source",
    [
        f"if {TOO_NEW}: raise ImportError",
        f"{PARSE}if parse_version(base.__version__) > parse_version('1.9'): raise OSError",
        "from base import __version__ as v\nif int(v.split('.')[0]) != 1: raise RuntimeError",
        f"if {TOO_NEW}: print('untested')",
        f"try:\n if {TOO_NEW}: raise ImportError\nexcept ImportError: pass",
        f"def later():\n if {TOO_NEW}: raise ImportError",
        f"import time\nif time.time() < 0:\n if {TOO_NEW}: raise ImportError",
        "if int(base.__version__.split('.')[0]) > 2: raise ImportError",
        f"{MATCH}if tuple(map(int, found.groups())) >= (2, 0): raise ImportError",
        f"{MATCH}if tuple(map(int, found.groups())) >= (2, 1): raise ImportError",
    ],
)
def test_a_guard_is_an_error_only_where_it_raises(build, env, source):
    package(build, "base", "2.0", "__version__ = repr(2.0)", native=[])
    package(build, "app", "1.0", f"import base\n{source}", requires=["base<2"])

    kind = errors if really_fails(env, "app") else warnings

    assert kind(check(env)) == UNMET


@pytest.mark.parametrize(("limit", "raises"), [("(2,)", True), ("(3,)", False)])
def test_a_guard_is_found_in_a_package_that_fails_already(build, env, limit, raises):
    package(build, "base", "2.0", "__version__ = repr(2.0)", native=[])
    parsed = "import base\nBASE = tuple(map(int, base.__version__.split('.')))"
    package(build, "helper", "1.0", parsed)
    source = f"from helper import BASE\nif BASE >= {limit}: raise ImportError\nfrom . import _C"
    gone = build.library("libgone.so")
    files = [build.write(f"{SITE}/app/__init__.py", source)]
    files.append(build.extension(f"{SITE}/app/_C", needs=[gone]))
    build.distribution("app", "1.0", files, site=SITE, requires=["base<2"])
    gone.unlink()

    assert (UNMET[0] in errors(check(env))) == raises


@pytest.mark.parametrize(("jaxlib", "fits"), [("0.4.19", False), ("0.4.23", True), ("0.5", False)])
def test_jax_implies_a_range_of_jaxlib(build, env, jaxlib, fits):
    package(build, "jaxlib", jaxlib, native=[])
    package(build, "jax", "0.4.26", requires=["jaxlib ==0.4.20 ; extra == 'minimum-jaxlib'"])

    assert warnings(check(env)) == ([] if fits else [("unmet-requirement", "jaxlib")])


@pytest.mark.parametrize(("version", "found"), [("2.0.0", UNMET), ("1.9", [])])
def test_a_conda_dependency(build, version, found):
    build.library("env/lib/libbase.so")
    base = {"depends": [], "files": ["lib/libbase.so"]}
    app = {"depends": ["__glibc >=2.17", "base >=1.2,<2.0a0 h1_0"], "files": []}
    build.write(f"env/conda-meta/base-{version}-0.json", json.dumps(base))
    build.write("env/conda-meta/app-1.0-0.json", json.dumps(app, indent=2))

    report = check(build.root / "env")

    assert warnings(report) == found
    assert all(each.actions[0]["packages"] == ["base>=1.2,<2.0a0"] for each in report.findings)


@pytest.mark.parametrize(
    "source",
    [
        "import solver",
        "from . import part",
        "try: import solver\nexcept ImportError: raise SystemExit(1)",
        "try: import solver\nexcept ImportError: pass",
        "try: from . import part\nexcept ImportError: pass",
        "def later(): import solver",
        "try: set\nexcept NameError: import solver",
        "import sys\nsys.modules['solver'] = sys\nimport solver",
        "import sys\nfor name in sys.argv + ['solver']: sys.modules[name] = sys\nimport solver",
        "import sys\nsys.modules.update(solver=sys)\nimport solver",
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING: import solver",
    ],
)
def test_an_absent_package_is_an_error_only_where_the_import_fails(build, env, source):
    package(build, "app", "1.0", source, native=[])
    build.write(f"{SITE}/app/part.py", "import solver.linear")

    found = errors(check(env, imports=["app"]))

    assert found == ([("missing-module", "solver")] if really_fails(env, "app") else [])


def test_an_import_hook_may_supply_a_package(build, env):
    package(build, "app", "1.0", "import solver", native=[])
    build.write(f"{SITE}/__editable___solver_finder.py", "MAPPING = {'solver': '/src'}")

    assert warnings(check(env, imports=["app"])) == [("missing-module", "solver")]


def test_a_folder_without_an_interpreter_is_not_blamed_for_absent_packages(build):
    package(build, "app", "1.0", "import solver\nfrom . import _C", native=[])
    site = Path(build.root, SITE).rename(build.root / "site")

    report = check(site, imports=["app"])

    assert not report.findings
    assert "the imports of solver" in [each.what for each in report.not_checked]


def test_a_real_import_confirms_it_and_an_old_ignore_accepts_it(tmp_path):
    python = sample("absent-module", tmp_path) / "env/bin/python"

    assert errors(check_imports("app", python=python)) == [("missing-module", "solver")]
    assert not errors(check_imports("app", python=python, ignore=["import-failed"]))


def test_runtimes_that_are_allowed_or_apart(tmp_path, monkeypatch):
    site = sample("two-openmps", tmp_path) / "site"

    assert not check(site, imports=["first"]).findings
    assert len(warnings(check(site, imports=["first", "second"]))) == 1
    monkeypatch.setenv("KMP_DUPLICATE_LIB_OK", "TRUE")
    assert [each.severity for each in check(site).findings] == ["note"]


def test_qt_without_x11_needs_no_plugin_for_it(tmp_path, monkeypatch):
    monkeypatch.setenv("QT_QPA_PLATFORM", "offscreen")

    assert not warnings(check(sample("qt-platform-plugin", tmp_path) / "site"))
