"""The must and may walks on compiled code, each case held against an emulated Opteron."""

import random
import sys

import pytest

from gpuprobe import check
from gpuprobe.cpu import walk
from tests.support.builder import Builder
from tests.support.emulator import outcome
from tests.support.findings import errors, warnings

OPTERON = "Opteron_G3"
PRELUDE = """
#include <stdlib.h>
#define WIDE() __asm__ volatile("pmulld %%xmm0, %%xmm0" ::: "xmm0")
#define APART __attribute__((noinline))
#define START __attribute__((constructor)) static void start(void)
volatile int zero, one = 1;
APART static void wide(void) { WIDE(); }
APART static void plain(void) { zero = 0; }
"""
CPUID = """
#include <cpuid.h>
APART static int has_sse41(void) {
    unsigned a, b, c, d; __cpuid(1, a, b, c, d); return c >> 19 & 1; }
"""
PROVED = {
    "straight": "START { WIDE(); }",
    "both branches": "START { if (zero) { plain(); wide(); } else WIDE(); }",
    "past an abort": "START { if (zero) abort(); wide(); }",
    "after a loop": "START { while (zero) plain(); wide(); }",
    "in a counted loop": "START { for (int i = 0; i < 999; i++) { plain(); if (i >= 0) wide(); } }",
    "late in a counted loop": """
        APART void step(int i) { if (i == 40) wide(); else plain(); }
        START { for (int i = 0; i < 50; i++) step(i); }""",
    "a table of functions": """
        typedef void (*step)(void);
        #define TEN plain, plain, plain, plain, plain, plain, plain, plain, plain, plain
        static const step steps[] = {TEN, TEN, wide, plain};
        START { for (unsigned i = 0; i < sizeof steps / sizeof *steps; i++) steps[i](); }""",
    "a table that ends in null": """
        static const struct row { const char *name; void (*run)(void); } rows[] =
            {{"a", plain}, {"b", plain}, {"c", wide}, {0, 0}};
        START { for (const struct row *each = rows; each->name; each++) each->run(); }""",
    "a function-local static": """
        struct Once { APART Once() { wide(); } };
        APART static Once &once() { static Once only; return only; }
        START { once(); }""",
    "past a throw": "START { if (zero) throw 1; wide(); }",
    "through the PLT": "void exported(void) { wide(); } START { exported(); }",
}
HEALTHY = {
    "never called": "void exported(void) { wide(); } START { plain(); }",
    "guarded by CPUID": CPUID + "START { if (has_sse41()) wide(); }",
    "guarded by an earlier answer": """
        #include <cpuid.h>
        static volatile int answer;
        __attribute__((constructor(101))) static void ask(void) {
            unsigned a, b, c, d; __cpuid(1, a, b, c, d); answer = c >> 19 & 1; }
        START { if (answer) wide(); }""",
    "guarded by the compiler": """
        START { __builtin_cpu_init(); if (__builtin_cpu_supports("sse4.1")) wide(); }""",
    "guarded by a caught exception": CPUID
    + """
        APART static void insist(void) { if (!has_sse41()) throw 1; }
        START { try { insist(); wide(); } catch (int) { plain(); } }""",
    "guarded by an exception from the same function": CPUID
    + """
        APART static void go(void) { if (!has_sse41()) throw 1; WIDE(); }
        START { try { go(); } catch (...) { plain(); } }""",
    "instructions that old CPUs run": """
        START { __asm__("tzcnt %%eax, %%eax; endbr64; popcnt %%eax, %%eax" ::: "eax"); }""",
}
UNPROVED = {
    "a branch not taken": "START { if (zero) wide(); }",
    "a loop that does not run": "START { for (int i = 0; i < zero; i++) wide(); }",
    "a static behind a condition": """
        struct Once { APART Once() { wide(); } };
        START { if (zero) { static Once only; } }""",
    "a flag that a callee clears": """
        APART void clear(int *flag) { *flag = zero; }
        START { int flag = 1; clear(&flag); if (flag) wide(); }""",
    "a flag cleared through an index": """
        START { int flags[2] = {1, 1}; flags[zero] = 0; if (flags[0]) wide(); }""",
    "a flag that one path clears": """
        START { int flag = 1; for (int i = 0; i < 9; i++) if (one) { plain(); flag = zero; }
                if (flag) wide(); }""",
    "a pointer that was changed": """
        void (*volatile chosen)(void) = wide;
        __attribute__((constructor(101))) static void choose(void) { chosen = plain; }
        START { chosen(); if (zero) wide(); }""",
    "tried under a signal handler": """
        #include <setjmp.h>
        #include <signal.h>
        static sigjmp_buf back;
        static void caught(int) { siglongjmp(back, 1); }
        START { signal(SIGILL, caught); if (!sigsetjmp(back, 1)) wide(); }""",
}
COMPILERS = [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O2")]


@pytest.fixture(scope="module")
def opener(tmp_path_factory):
    source = "#include <dlfcn.h>\nint main(int n, char **v) { return !dlopen(v[1], RTLD_NOW); }"
    return Builder(tmp_path_factory.mktemp("opener")).program("open", source)


def library(build, source, compiler="g++", *flags, path="libsample.so", **options):
    source = PRELUDE + source
    return build.library(path, source, cxx=True, compiler=compiler, flags=flags, **options)


def bases(report):
    return [(str(each.severity), each.details["basis"]) for each in report.findings]


@pytest.mark.parametrize("compiler", COMPILERS, ids="".join)
@pytest.mark.parametrize("case", PROVED)
def test_proved(build, opener, case, compiler):
    file = library(build, PROVED[case], *compiler)

    assert outcome(OPTERON, opener, file) == "SIGILL"
    assert bases(check(file, cpu=OPTERON)) == [("error", "must")]
    assert check(file, cpu="nehalem").findings == ()


@pytest.mark.parametrize("compiler", COMPILERS, ids="".join)
@pytest.mark.parametrize("case", HEALTHY)
def test_healthy(build, opener, case, compiler):
    file = library(build, HEALTHY[case], *compiler)

    assert outcome(OPTERON, opener, file) == "runs"
    assert check(file, cpu=OPTERON).findings == ()


@pytest.mark.parametrize("compiler", COMPILERS, ids="".join)
@pytest.mark.parametrize("case", UNPROVED)
def test_what_may_not_run_is_only_a_warning(build, opener, case, compiler):
    file = library(build, UNPROVED[case], *compiler)

    assert outcome(OPTERON, opener, file) == "runs"
    assert bases(check(file, cpu=OPTERON)) == [("warning", "may")]


@pytest.mark.parametrize(
    "flags",
    [
        ["-fno-plt"],
        ["-fcf-protection", "-Wl,-z,ibtplt"],
        ["-fuse-ld=lld"],
        ["-Wl,-z,pack-relative-relocs"],
        ["-Wl,-z,nocombreloc"],
        ["-fno-asynchronous-unwind-tables", "-fno-exceptions", "-s"],
    ],
    ids=" ".join,
)
def test_ways_of_linking(build, opener, flags):
    file = library(build, PROVED["through the PLT"], "g++", "-O2", *flags)

    assert outcome(OPTERON, opener, file) == "SIGILL"
    assert bases(check(file, cpu=OPTERON)) == [("error", "must")]


def test_a_call_goes_to_the_definition_that_the_loader_binds(build, opener):
    inner = library(build, PROVED["through the PLT"], path="libinner.so")
    outer = library(build, "void exported(void) {}", needs=[inner], runpath="$ORIGIN")

    assert outcome(OPTERON, opener, outer) == "runs"
    assert errors(check(outer, cpu=OPTERON)) == []


def test_the_highest_need_is_found_behind_the_first(build):
    file = library(build, 'START { WIDE(); __asm__("vpaddd %ymm0, %ymm0, %ymm0"); }')

    (finding,) = check(file, cpu=OPTERON).findings
    assert (finding.subject, finding.details["missing"]) == ("x86-64-v3", ["sse4_1"])
    assert finding.details["instruction"] == "pmulld xmm0, xmm0"
    assert finding.details["function"] == "start()"


def test_features_are_compared_as_sets(build, opener):
    file = library(build, 'START { __asm__("extrq $1, $1, %xmm0"); }')

    assert (outcome(OPTERON, opener, file), outcome("Haswell", opener, file)) == ("runs", "SIGILL")
    assert errors(check(file, cpu=OPTERON)) == []
    assert errors(check(file, cpu="Haswell")) == [("cpu-level", "SSE4A")]


def test_the_start_of_a_program(build):
    source = PRELUDE + "int main(void) { wide(); return 0; }"
    for flags in (["-pie"], ["-no-pie"]):
        program = build.program("tool", source, flags=flags)

        assert outcome(OPTERON, program) == "SIGILL"
        assert bases(check(program, cpu=OPTERON)) == [("error", "must")]


def test_a_modules_exec_slot_whose_other_paths_fail_the_import(build):
    source = """
        void *PyModuleDef_Init(void *), *PyDict_New(void);
        static int run(void *module) { if (!PyDict_New()) return -1; wide(); return 0; }
        static struct { int kind; void *value; } slots[] = {{2, run}, {0, 0}};
        static struct { long count; void *head[4], *name, *doc; long size; void *methods, *slots,
                        *rest[3]; } definition = {1, {0}, "mod", 0, 0, 0, slots};
        void *PyInit_mod(void) { return PyModuleDef_Init(&definition); }"""
    build.library("mod.so", PRELUDE + source, flags=["-O2"])

    command = sys.executable, "-S", "-c", "import mod"
    assert outcome(OPTERON, *command, PYTHONPATH=build.root) == "SIGILL"
    (finding,) = check(build.root, cpu=OPTERON).errors
    assert "Py_mod_exec" in finding.message


@pytest.mark.parametrize(
    "source",
    [
        'START { __asm__(".byte 0x06"); wide(); }',
        'START { __asm__(".byte 0xe9; .long 0x7fff0000"); wide(); }',
        'START { __asm__(".byte 0xe9; .long -0x7fff0000"); wide(); }',
        'START { __asm__("1: jmp 1b"); wide(); }',
        "APART void again(int n) { if (zero) wide(); again(n + 1); plain(); } START { again(0); }",
    ],
    ids=["undecodable", "jump past the end", "jump before the start", "spin", "endless calls"],
)
def test_broken_code_ends_a_path_and_not_the_run(build, source):
    assert errors(check(library(build, source), cpu=OPTERON)) == []

    later = "__attribute__((constructor)) static void later(void) { WIDE(); }"
    assert bases(check(library(build, source + later), cpu=OPTERON)) == [("error", "must")]


def test_a_chain_of_calls_deeper_than_pythons_stack(build):
    chain = "".join(f"static void f{n + 1}(void) {{ f{n}(); }}" for n in range(1200))
    file = library(build, f"static void f0(void) {{ wide(); }} {chain} START {{ f1200(); }}")

    assert warnings(check(file, cpu=OPTERON)) == [("cpu-level", "x86-64-v2")]


@pytest.mark.parametrize("cap", ["CODE_BYTES", "STEPS"])
def test_a_cap_that_is_hit_is_named(build, monkeypatch, cap):
    file = library(build, PROVED["late in a counted loop"])
    capped = "the rest of the start-up code of libsample.so"
    assert capped not in [each.what for each in check(file, cpu=OPTERON).not_checked]

    monkeypatch.setattr(walk, cap, 40)
    report = check(file, cpu=OPTERON)

    assert errors(report) == []
    assert capped in [each.what for each in report.not_checked]


def test_damaged_code_and_tables_never_raise(build):
    source = PROVED["a table of functions"].replace("START", "APART void table(void)")
    source += PROVED["a function-local static"].replace(
        "once(); }", "try { table(); } catch (int) {} once(); }"
    )
    file = library(build, source, "g++", "-O1", "-Wl,-z,noseparate-code", "-s")
    original, chance = file.read_bytes(), random.Random(4)
    proved = 0
    for _ in range(150):
        data = bytearray(original)
        for _ in range(chance.choice((1, 4, 30))):
            data[chance.randrange(0x200, len(data))] = chance.choice(
                (0, 255, chance.randrange(256))
            )
        file.write_bytes(data)
        proved += ("cpu-level", "x86-64-v2") in errors(check(file, cpu=OPTERON))
    assert 30 < proved < 150
