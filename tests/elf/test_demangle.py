import subprocess
import sys

import pytest

from gpuprobe.elf.demangle import demangle
from tests.support.programs import require


def _doubling(levels):
    """f(P<int, int>, P<that, that>, ...): each parameter is twice as long as the one before."""
    digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
    references = (f"S{digits[n // 36].lstrip('0')}{digits[n % 36]}_" for n in range(levels))
    return "_Z1f1PIiiE" + "".join(f"S_I{each}{each}E" for each in references)


def _in_child(code):
    """With 1 GiB of memory and half a minute, so that a failure is only a failure."""
    limit = "import resource; resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))"
    code = f"{limit}\nfrom gpuprobe.elf.demangle import demangle\n{code}"
    return subprocess.check_output([sys.executable, "-c", code], text=True, timeout=30).strip()


@pytest.mark.parametrize(
    "name",
    [
        "_ZN5torch4cuda4nccl6detail16throw_nccl_errorE12ncclResult_t",
        "_ZN3c104cuda9SetDeviceEa",
        "_ZN3c105ErrorC2ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
        "_ZTVN3c105ErrorE",
        pytest.param(_doubling(8), id="many-references"),
    ],
)
def test_agrees_with_binutils(name):
    expected = subprocess.check_output([require("c++filt"), "--no-verbose", name], text=True)

    assert demangle(name.encode()) == expected.strip() != name


@pytest.mark.parametrize(
    "name", ["cublasCreate_v2", "i", "_Z", "_Zbroken", "_Z1f\0v", "_Z1\udcffv"]
)
def test_other_names_stay_as_they_are(name):
    assert demangle(name.encode(errors="surrogateescape")) == name


@pytest.mark.parametrize(
    "bomb", [_doubling(30), _doubling(90), "_Z1f" + "P" * 4000 + "i"], ids=["GB", "ZB", "deep"]
)
def test_a_name_built_to_blow_up_stays_mangled(bomb):
    assert _in_child(f"print(demangle({bomb!r}))") == bomb


def test_without_a_demangler_names_stay_mangled():
    assert (
        _in_child("import sys; sys.modules['cxxfilt'] = None; print(demangle('_Z1fv'))") == "_Z1fv"
    )


@pytest.mark.parametrize(
    "setting",
    [
        "signal.signal(signal.SIGCHLD, signal.SIG_IGN)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGVTALRM])",
    ],
)
def test_the_callers_signals_make_no_difference(setting):
    names = [_doubling(8), _doubling(90)]
    code = f"import signal; {setting}; print([demangle(each) != each for each in {names}])"

    assert _in_child(code) == "[True, False]"


def test_earlier_names_that_blew_up_change_no_answer():
    bombs = [_doubling(levels) for levels in range(40, 52)]
    code = f"print([demangle(each) != each for each in {[*bombs, _doubling(8)]}])"

    assert _in_child(code) == str([False] * 12 + [True])


def test_a_python_that_finds_no_library_by_name_still_demangles():
    """As nixpkgs' does, with no compiler on PATH."""
    code = "import ctypes.util; ctypes.util.find_library = lambda name: None"

    assert _in_child(f"{code}; print(demangle('_Z1fv'))") == "f()"
