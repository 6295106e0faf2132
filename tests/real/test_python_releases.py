"""Python 3.15's suffixes, hook and slots, against that interpreter and its headers."""

import shutil
import subprocess

import pytest

from gpuprobe import check
from gpuprobe.elf.cache import ElfCache
from gpuprobe.fs.local import LOCAL
from gpuprobe.inventory import interpreter
from tests.support.emulator import outcome
from tests.support.environments import environment, python_of
from tests.support.findings import errors, warnings
from tests.support.loading import USES
from tests.support.oracles import run_error

pytestmark = pytest.mark.real

RUN = """
#include <Python.h>
static int run(PyObject *module) { __asm__ volatile("pmulld %%xmm0, %%xmm0" ::: "xmm0"); return 0; }
PyABIInfo_VAR(abi);
static PyModuleDef_Slot old[] = {{Py_mod_exec, run}, {0}};
"""
EXPORT = """
static PySlot slots[] = {PySlot_STATIC_DATA(Py_mod_abi, &abi), %s, PySlot_END};
PyMODEXPORT_FUNC PyModExport_mod(void) { return slots; }
"""
MODULES = {
    "PyInit": """
        static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "mod", .m_slots = old};
        PyMODINIT_FUNC PyInit_mod(void) { return PyModuleDef_Init(&definition); }""",
    "PyModExport": EXPORT % "PySlot_FUNC(Py_mod_exec, run)",
    "nested": EXPORT % "PySlot_STATIC_DATA(Py_mod_slots, old)",
}


@pytest.fixture(scope="module")
def python():
    return python_of(environment("python-3.15"))


def module(build, python, suffix, source):
    flags = ["-O2", f"-I{python.parents[1]}/include/python3.15"]
    return build.library(f"site/mod{suffix}", RUN + source, soname=False, flags=flags)


def suffixes_of(python):
    code = "import importlib.machinery as m; print(*m.EXTENSION_SUFFIXES)"
    return subprocess.check_output([python, "-c", code], text=True).split()


def test_every_suffix_is_imported_and_checked(build, python):
    real = suffixes_of(python)
    assert list(interpreter.read_interpreter(str(python), ElfCache(LOCAL)).suffixes) == real
    site = build.root / "site"
    for suffix in real:
        for source, found in (("", []), (USES, [("undefined-symbol", "answer")])):
            module(build, python, suffix, MODULES["PyModExport"] + source)
            assert bool(run_error("env", f"PYTHONPATH={site}", python, "-c", "import mod")) == bool(
                found
            )
            assert errors(check(site, python=str(python), imports=["mod"])) == found
            shutil.rmtree(site)


def test_a_newer_python_is_read_and_listed_as_not_checked(build, python, monkeypatch):
    module(build, python, ".abi3t.so", MODULES["PyModExport"])
    monkeypatch.setattr("gpuprobe.resolve.gaps.NEWEST_PYTHON", (3, 14))
    monkeypatch.setattr(interpreter, "NEWEST_PYTHON", (3, 14))
    monkeypatch.setattr(interpreter, "stable_suffixes", lambda own: (".so",))

    report = check(build.root / "site", python=str(python))

    assert errors(report) == []
    assert any("Python 3.15" in gap.what for gap in report.not_checked)


@pytest.mark.parametrize("form", MODULES)
def test_the_exec_slot_is_walked(build, python, form):
    site = module(build, python, ".so", MODULES[form]).parent

    assert outcome("Opteron_G3", python, "-S", "-c", "import mod", PYTHONPATH=site) == "SIGILL"
    (finding,) = check(site, python=str(python), cpu="Opteron_G3").errors
    assert "Py_mod_exec" in finding.message


@pytest.mark.parametrize("statement", ["import mod", "from mod import (\n    name,\n)"])
def test_a_lazy_import_does_not_fail_its_importer(build, python, statement):
    needs = [build.library("away/libleaf.so")]
    site = build.library("site/mod.abi3t.so", "void PyModExport_mod() {}", needs=needs).parent
    build.write("site/pkg/__init__.py", f"lazy {statement}\n")

    report = check(site, python=str(python), imports=["pkg"])

    assert not run_error("env", f"PYTHONPATH={site}", python, "-c", "import pkg")
    assert (errors(report), warnings(report)) == ([], [("missing-library", "libleaf.so")])
    assert not report.not_checked
