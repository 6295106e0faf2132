"""`cpu-level` as users meet it: severities, blame, floors, shares, and the quick walk."""

import os
import sys

import pytest

from gpuprobe import check
from gpuprobe.cpu import evidence
from gpuprobe.cpu.names import parse_cpu
from gpuprobe.cpu.x86_64 import screen
from gpuprobe.host import cpu as host_cpu
from gpuprobe.model.errors import InputError
from tests.support.emulator import outcome
from tests.support.findings import errors, notes, warnings

V2, V3, V4 = (("cpu-level", f"x86-64-v{level}") for level in (2, 3, 4))
SSE41, AVX2 = "pmulld %xmm0, %xmm0", "vpaddd %ymm0, %ymm0, %ymm0"
AVX512 = "vpaddd %zmm0, %zmm0, %zmm0"


def runs(instruction):
    return f'__attribute__((constructor)) static void start(void) {{ __asm__("{instruction}"); }}'


@pytest.fixture
def on_haswell(monkeypatch):
    """Makes this machine a CPU that lacks only AVX-512, which gets the quick walk."""
    host_cpu.probe_cpu.cache_clear()
    monkeypatch.setattr(host_cpu, "describe", lambda *_: parse_cpu("haswell"))
    yield
    host_cpu.probe_cpu.cache_clear()


@pytest.mark.parametrize(
    ("source", "of_proof", "of_declared"),
    [
        ("from . import _fast", "error", "error"),
        ("try:\n from . import _fast\nexcept ImportError:\n pass", "error", "warning"),
        ("def later():\n from . import _fast", "warning", "warning"),
    ],
    ids=["required", "attempted", "optional"],
)
def test_severity_follows_what_the_import_does(build, source, of_proof, of_declared):
    build.write("pkg/__init__.py", f"from . import _core\n{source}\n")
    build.extension("pkg/_core")
    for severity, code, flags in (
        (of_proof, runs(SSE41), []),
        (of_declared, "", ["-Wl,-z,x86-64-v2"]),
    ):
        build.extension("pkg/_fast", code, flags=flags)
        real = outcome("Opteron_G3", sys.executable, "-Sc", "import pkg", PYTHONPATH=build.root)

        assert (real == "runs") == (severity == "warning")
        assert [each.severity for each in check(build.root, cpu="k10").findings] == [severity]


def test_a_variant_beside_its_baseline_is_a_note(build):
    choice = "if fast():\n from . import _core_avx2\nelse:\n from . import _core\n"
    build.write("pkg/__init__.py", f"from cpu import fast\n{choice}")
    build.extension("pkg/_core_avx2", runs(AVX2))
    baseline = build.extension("pkg/_core")

    report = check(build.root, cpu="nehalem")
    assert (errors(report), warnings(report), notes(report)) == ([], [], [V3])
    assert baseline.name in report.findings[0].message

    baseline.unlink()
    assert notes(check(build.root, cpu="nehalem")) == []


def test_a_plugin_that_nothing_loads_is_a_note(build):
    build.write("pkg/__init__.py", "from . import _core")
    build.extension("pkg/_core")
    build.library("pkg/plugins/libwide.so", runs(AVX2))

    assert notes(check(build.root, cpu="nehalem")) == [V3]


def test_one_finding_for_each_package_with_the_import_that_leads_there(build):
    for name in ("numbers_", "arrays"):
        build.write(f"{name}/__init__.py", "from . import _a, _b")
        files = [build.extension(f"{name}/_{each}", runs(SSE41)) for each in "ab"]
        build.distribution(name, "2.4", files)
    build.write("pure/__init__.py", "import arrays")

    assert errors(check(build.root, cpu="opteron-6100")) == [V2, V2]
    (finding,) = check(build.root, cpu="opteron-6100", imports=["pure"]).findings
    assert finding.details["package"] == "arrays 2.4"
    assert finding.details["chain"][:2] == ["import pure", "import arrays"]
    assert len(finding.details["files"]) == 2
    assert "-msse4.1" in finding.fix


def test_a_declared_floor(build):
    file = build.library("libplain.so")

    assert errors(check(file, cpu="sandybridge", min_cpu="x86_64-v3-linux")) == [V3]
    assert check(file, cpu="haswell", min_cpu="x86-64-v3").findings == ()
    with pytest.raises(InputError, match=r"--min-cpu.*x86-64-v2"):
        check(file, min_cpu="x86-64-v9")


def test_the_floor_that_an_output_records(build):
    build.library("lib/libplain.so")
    build.write("nix-support/gpuprobe-min-cpu", "x86-64-v2\n")
    assert errors(check(build.root, cpu="opteron_g3")) == [V2]
    assert errors(check(build.root, cpu="nehalem")) == []

    build.write("nix-support/gpuprobe-min-cpu", "x86-64-v9\n")
    assert any("floor" in each.what for each in check(build.root, cpu="nehalem").not_checked)


def test_openblas_forced_to_kernels_that_the_cpu_lacks(build, monkeypatch):
    blas, other = build.library("libopenblas.so.0"), build.library("libother.so")
    monkeypatch.setenv("OPENBLAS_CORETYPE", "Haswell")

    assert warnings(check(blas, cpu="sandybridge")) == [("cpu-level", "OPENBLAS_CORETYPE")]
    assert warnings(check(blas, cpu="zen")) == warnings(check(other, cpu="sandybridge")) == []


def _kernels(attribute=lambda number: ""):
    return "".join(
        f"{attribute(number)} long f{number}(long *restrict a, double *restrict b, int n) "
        f"{{ for (int i = 0; i < 8; i++) b[i] = a[i] * {number}.5; return *a << n; }}"
        for number in range(40)
    )


@pytest.mark.parametrize(
    ("march", "cpu", "expected"),
    [
        ("sandybridge", "nehalem", [V3]),
        ("sandybridge", "sandybridge", []),
        ("haswell", "sandybridge", [V3]),
        ("haswell", "haswell", []),
        ("skylake-avx512", "haswell", [V4]),
        ("x86-64", "x86-64", []),
    ],
)
def test_a_build_for_a_wider_cpu_is_a_warning(build, march, cpu, expected):
    report = check(build.library("libk.so", _kernels(), flags=["-O3", f"-march={march}"]), cpu=cpu)

    assert (errors(report), warnings(report)) == ([], expected)


def test_a_library_that_dispatches_gets_no_warning(build):
    source = _kernels(lambda number: '__attribute__((target("avx2")))' * (number % 4 > 0))

    assert check(build.library("libk.so", source, flags=["-O3"]), cpu="x86-64").findings == ()


@pytest.mark.usefixtures("on_haswell")
@pytest.mark.parametrize("cpu", [None, "haswell"])
@pytest.mark.parametrize("call", ["f{}(a, b, n)", "run(f{}, a, b, n)"])
@pytest.mark.parametrize(("march", "expected"), [("haswell", []), ("skylake-avx512", [V4])])
def test_avx512_behind_a_test_of_the_cpu_does_not_count(build, march, expected, call, cpu):
    """As in bitsandbytes: an AVX2 build, which calls its kernels or hands them to OpenMP."""
    wide = range(0, 40, 2)
    source = _kernels(lambda n: '__attribute__((target("arch=skylake-avx512")))' * (n in wide))
    source += "__attribute__((weak)) long run(long (*f)(), long *a, double *b, int n) { return 0; }"
    source += "".join(
        f"long choose{n}(long *a, double *b, int n) "
        f'{{ return __builtin_cpu_supports("avx512f") ? {call.format(n)} : 0; }}'
        for n in wide
    )
    file = build.library("libk.so", source, flags=["-O3", f"-march={march}"])

    assert warnings(check(file, cpu=cpu)) == expected


@pytest.mark.usefixtures("on_haswell")
class TestTheQuickWalk:
    @pytest.mark.parametrize("optimise", ["-O0", "-O2"])
    def test_finds_one_avx512_initialiser_among_many(self, build, optimise):
        plain = "".join(
            f"__attribute__((constructor)) static void c{n}() {{ getpid(); }}" for n in range(600)
        )
        wide = "static const __m512 ones = _mm512_set1_ps(getpid()); __m512 get() { return ones; }"
        source = f"#include <unistd.h>\n#include <immintrin.h>\n{plain}{wide}"
        file = build.library("libk.so", source, cxx=True, flags=[optimise, "-mavx512f"])

        assert errors(check(file)) == [V4]

    def test_follows_calls_into_a_library(self, build):
        wide = build.library("libwide.so", f'void wide(void) {{ __asm__("{AVX512}"); }}')
        source = "void wide(void); __attribute__((constructor)) static void c(void) { wide(); }"
        file = build.library("libtop.so", source, needs=[wide], runpath="$ORIGIN")

        (finding,) = check(file).errors
        assert (finding.file, finding.details["function"]) == (str(wide), "wide")

    def test_finds_a_native_build_from_an_avx512_machine(self, build):
        file = build.library("libk.so", _kernels(), flags=["-O3", "-march=skylake-avx512"])

        assert warnings(check(file)) == [V4]

    def test_says_where_it_stopped_and_cpu_goes_on(self, build, monkeypatch):
        chain = "".join(f"static void f{n + 1}(void) {{ f{n}(); }}" for n in range(30))
        source = f'static void f0(void) {{ __asm__("{AVX512}"); }} {chain}'
        source += "__attribute__((constructor)) static void c(void) { f30(); }"
        file = build.library("libdeep.so", source)
        monkeypatch.setattr(screen, "_BUDGET", 50)

        report = check(file)
        assert errors(report) == []
        assert any("libdeep.so" in each.what and "--cpu" in each.why for each in report.not_checked)
        assert errors(check(file, cpu="x86-64-v3")) == [V4]


def test_no_walk_on_a_cpu_of_the_highest_level(build, monkeypatch):
    monkeypatch.delattr(evidence.Walker, "walk")

    assert check(build.library("libk.so", runs(AVX512)), cpu="x86-64-v4").findings == ()


def test_without_the_decoder_only_the_walk_is_not_checked(build, monkeypatch):
    monkeypatch.setitem(sys.modules, "iced_x86", None)
    report = check(build.library("libk.so", runs(AVX2), flags=["-Wl,-z,x86-64-v2"]), cpu="k10")

    assert errors(report) == [V2]
    assert "iced-x86 is not installed" in [each.why for each in report.not_checked]


def test_a_core_that_is_not_known_is_not_checked(build):
    source = "void _start(void) {}"
    flags = ["-static", "-nostdlib"]
    program = build.program("tool", source, compiler="aarch64-linux-gnu-gcc", flags=flags)
    profile = build.write("arm.json", '{"schema": 1, "machine": "aarch64"}')

    report = check(program, hosts=[str(profile)])
    assert any("CPU" in each.what and "Arm features" in each.why for each in report.not_checked)


@pytest.mark.parametrize("child_dies", [False, True])
def test_two_processes_find_what_one_does(build, monkeypatch, child_dies):
    for number in range(5):
        build.library(f"lib{number}.so", runs(AVX2))
    alone = check(build.root, cpu="nehalem")
    parent, find_roots = os.getpid(), evidence.find_roots

    def roots(code):
        return os._exit(1) if child_dies and os.getpid() != parent else find_roots(code)

    monkeypatch.setattr(evidence, "_FORK_BYTES", 0)
    monkeypatch.setattr(evidence, "find_roots", roots)
    assert errors(alone) == [V3] * 5
    assert check(build.root, cpu="nehalem").findings == alone.findings


def test_a_file_is_walked_once_for_several_paths(build, monkeypatch):
    file, walked, find_roots = build.library("libk.so", runs(AVX2)), [], evidence.find_roots
    monkeypatch.setattr(evidence, "find_roots", lambda c: walked.append(c) or find_roots(c))

    assert V3 in errors(check(file, build.root, cpu="nehalem"))
    assert len(walked) == 1


def test_a_clean_result_claims_only_that_none_was_found(build):
    file = build.library("libk.so", runs(SSE41))

    assert check(file, cpu="nehalem").paths[0].summary.endswith("instruction found for nehalem")
    assert check(file, cpu="k10").paths[0].summary == ""


def test_the_last_of_several_runtimes_that_a_loop_tries(build):
    """As polars does."""
    loaders = "".join(f"def {name}():\n import runtime_{name}\n" for name in "abc")
    loop = " for load in [a, b, c]:\n  try:\n   load()\n   break\n  except ImportError:\n   pass"
    build.write(
        "frames/__init__.py",
        f"import builtins\n{loaders}if not builtins.__dict__.get('x'):\n{loop}\n",
    )
    build.extension("runtime_c", runs(AVX2))

    real = outcome("Nehalem", sys.executable, "-Sc", "import frames", PYTHONPATH=build.root)
    report = check(build.root, cpu="nehalem", imports=["frames"])
    assert (real, errors(report) + warnings(report)) == ("SIGILL", [V3])
