"""`cpu-level` on aarch64, each case held against an emulated core."""

import json
import random

import pytest

from gpuprobe import check, diff, requirements_document, requires
from gpuprobe.cpu.locate import site_at
from gpuprobe.elf.file import read_elf
from tests.support.arm import CROSS, ON_ARM, OPENER, arm_outcome, runs
from tests.support.builder import Builder
from tests.support.findings import errors

OLD, NEW = "cortex-a72", "neoverse-n1"
LSE = ("cpu-level", "LSE atomics")
PRELUDE = """
#include <stdlib.h>
#include <sys/auxv.h>
#define WIDE() __asm__ volatile(".arch_extension lse; stadd wzr, [%0]" :: "r"(&zero))
#define APART __attribute__((noinline))
#define START __attribute__((constructor)) static void start(void)
volatile int zero, one = 1;
APART static void wide(void) { WIDE(); }
APART static void plain(void) { zero = 0; }
"""
PROVED = {
    "both branches": "START { if (zero) { plain(); wide(); } else WIDE(); }",
    "past an abort": "START { if (zero) abort(); wide(); }",
    "late in a counted loop": """
        APART void turn(int i) { if (i == 40) wide(); else plain(); }
        START { for (int i = 0; i < 50; i++) turn(i); }""",
    "a table that ends in null": """
        static const struct row { const char *name; void (*run)(void); } rows[] =
            {{"a", plain}, {"b", plain}, {"c", wide}, {0, 0}};
        START { for (const struct row *each = rows; each->name; each++) each->run(); }""",
    "through the PLT": "void exported(void) { wide(); } START { exported(); }",
}
HEALTHY = {
    "outline atomics": "START { __atomic_fetch_add(&zero, 1, __ATOMIC_ACQ_REL); }",
    "guarded by getauxval": "START { if (getauxval(AT_HWCAP) & 256) wide(); }",
    "guarded by an earlier answer": """
        volatile long answer;
        __attribute__((constructor(101))) static void ask(void) { answer = getauxval(AT_HWCAP); }
        START { if (answer & 256) wide(); }""",
    "guarded by an ID register": """
        START { long id; __asm__("mrs %0, id_aa64isar0_el1" : "=r"(id));
                if (id >> 20 & 15) wide(); }""",
    "chosen by an IFUNC": """
        static void *choose(long hwcap) { return hwcap & 256 ? wide : plain; }
        void chosen(void) __attribute__((ifunc("choose")));
        START { chosen(); }""",
    "hints that old cores skip": 'START { __asm__("hint 34; hint 25; hint 29"); }',
}
UNPROVED = {
    "a branch not taken": "START { if (zero) wide(); }",
    "a flag that a callee clears": """
        APART void clear(int *flag) { *flag = zero; }
        START { int flag = 1; clear(&flag); if (flag) wide(); }""",
    "a flag cleared through an index": """
        START { int flags[2] = {1, 1}; flags[zero] = 0; if (flags[0]) wide(); }""",
}
EXPECTED = {
    **dict.fromkeys(PROVED, ("SIGILL", [("error", "must")])),
    **dict.fromkeys(HEALTHY, ("runs", [])),
    **dict.fromkeys(UNPROVED, ("runs", [("warning", "may")])),
}


@pytest.fixture(scope="module")
def opener(tmp_path_factory):
    return Builder(tmp_path_factory.mktemp("opener")).program("open", OPENER, compiler=CROSS)


def library(build, source, *flags, compiler="gcc", path="libsample.so", **options):
    program, *own = ON_ARM[compiler]
    return build.library(path, PRELUDE + source, compiler=program, flags=[*own, *flags], **options)


def bases(file, cpu=OLD):
    return [(str(each.severity), each.details["basis"]) for each in check(file, cpu=cpu).findings]


@pytest.mark.parametrize(("compiler", "level"), [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")])
@pytest.mark.parametrize("case", EXPECTED)
def test_walks(build, opener, case, compiler, level):
    file = library(build, (PROVED | HEALTHY | UNPROVED)[case], level, compiler=compiler)

    assert (arm_outcome(OLD, opener, file), bases(file)) == EXPECTED[case]
    assert bases(file, NEW) == []


@pytest.mark.parametrize(
    ("instruction", "subject"),
    [
        ("ldapr x0, [sp]", "RCPC"),
        ("sdot v0.4s, v1.16b, v2.16b", "dot product"),
        ("fadd h0, h1, h2", "FP16"),
        ("bfdot v0.4s, v1.8h, v2.8h", "BF16"),
        ("smmla v0.4s, v1.16b, v2.16b", "I8MM"),
        ("cntd x0", "SVE"),
    ],
)
def test_features_are_sets(build, opener, instruction, subject):
    file = library(build, runs(instruction))

    for cpu in (OLD, NEW, "a64fx"):
        dies = arm_outcome(cpu, opener, file) == "SIGILL"
        assert errors(check(file, cpu=cpu)) == [("cpu-level", subject)] * dies
    assert check(file, cpu=OLD).errors[0].details["instruction"] == instruction
    assert bases(file, "graviton3") == []


@pytest.mark.parametrize(
    "flags", ["-fno-plt", "-mbranch-protection=standard -Wl,-z,force-bti", "-Wl,-z,now -s"]
)
def test_ways_of_linking(build, flags):
    file = library(build, PROVED["through the PLT"], "-O2", *flags.split())

    assert bases(file) == [("error", "must")]


@pytest.mark.parametrize("flag", ["-pie", "-no-pie"])
def test_the_start_of_a_program(build, flag):
    source = PRELUDE + "int main(void) { wide(); }"
    program = build.program("tool", source, compiler=CROSS, flags=[flag])

    assert (arm_outcome(OLD, program), bases(program)) == ("SIGILL", [("error", "must")])


@pytest.mark.parametrize(
    ("text", "then", "expected"),
    [
        ("name", "", ("SIGILL", [("error", "must")])),
        ("", "", ("runs", [("warning", "may")])),
        ("name", "clear(&string);", ("runs", [("warning", "may")])),
    ],
)
def test_a_string_that_counts_references(build, opener, text, then, expected):
    """The code that g++ inlines for the old std::string, over a stand-in for libstdc++."""
    names = """
        extern char empty[] __asm__("_ZNSs4_Rep20_S_empty_rep_storageE");
        void make(char **, const char *, char *) __asm__("_ZNSsC1EPKcRKSaIcE"), clear(char **);"""
    defined = """char empty[32];
        void make(char **s, const char *text, char *a) { *s = (*text ? malloc(64) : empty) + 24; }
        void clear(char **s) { *s = empty + 24; }"""
    versions = "GLIBCXX_3.4 { _Z*; clear; };"
    runtime = library(build, names + defined, path="libstrings.so", versions=versions)
    source = f"""{names}
        extern void __pthread_key_create(void) __attribute__((weak));
        START {{ char *string, allocator; make(&string, "{text}", &allocator); plain(); {then}
                 if (string - 24 != empty && __pthread_key_create) wide(); }}"""
    # The walk takes a call to overwrite every register that the ABI lets it.
    file = library(build, source, "-O2", "-fno-ipa-ra", needs=[runtime], runpath="$ORIGIN")

    assert (arm_outcome(OLD, opener, file), bases(file)) == expected


@pytest.mark.parametrize(("march", "expected"), [("armv8-a", []), ("armv8.2-a", ["share"])])
def test_a_file_that_is_compiled_for_lse_throughout(build, march, expected):
    count = "int count{0}(int *n) {{ return __atomic_fetch_add(n, {0}, __ATOMIC_ACQ_REL); }}"
    file = library(build, "".join(map(count.format, range(1, 9))), "-O2", f"-march={march}")

    assert bases(file) == [("warning", each) for each in expected]


def test_the_unwinder_that_is_linked_in_needs_no_sve(build, opener):
    source = """#include <unwind.h>
        static _Unwind_Reason_Code frame(struct _Unwind_Context *c, void *v) { return 0; }
        START { _Unwind_Backtrace(frame, 0); }"""
    file = library(build, source, "-O2", "-static-libgcc")

    assert (0x04E0E3E0).to_bytes(4, "little") in file.read_bytes()  # cntd x0
    assert (arm_outcome(OLD, opener, file), bases(file)) == ("runs", [])


def test_a_profile_gets_the_quick_walk(build):
    file, host = library(build, runs("cntd x0")), build.write("n1.json", '{"cpu": "Graviton2"}')

    assert errors(check(file, hosts=host)) == [("cpu-level", "SVE")]


def test_a_floor_holds_for_its_own_architecture(build):
    file = library(build, "")
    saved = build.write("needs.json", json.dumps(requirements_document(requires(file))))

    for path in (file, saved):
        assert errors(check(path, cpu=OLD, min_cpu="armv8.2-a")) == [LSE]
        assert errors(check(path, cpu=NEW, min_cpu="armv8.2-a")) == []
        assert errors(check(path, cpu=OLD, min_cpu="x86-64-v3")) == []


def test_saved_requirements_give_the_builds_verdict_and_diff_names_the_feature(build):
    old = library(build, "", path="old/libsample.so")
    new = library(build, runs("stadd wzr, [sp]; ldapr x0, [sp]"), path="new/libsample.so")
    saved = build.write("needs.json", json.dumps(requirements_document(requires(new))))

    assert [each.value for each in requires(saved).cpu_features] == ["atomics", "lrcpc"]
    for cpu, expected in ((OLD, [LSE]), ("a64fx", [("cpu-level", "RCPC")]), (NEW, [])):
        assert errors(check(saved, cpu=cpu)) == errors(check(new, cpu=cpu)) == expected
    moved = [(each.what, each.new, each.worse) for each in diff(old, saved).floors]
    assert moved == [("cpu_features", "atomics", True), ("cpu_features", "lrcpc", True)]


def test_the_place_of_a_crash_is_named(build):
    elf = read_elf(library(build, "void here(void) { WIDE(); }", "-O2"))
    start = elf.symbols.exports[b"here"][0].address

    sites = [site_at(elf, start + 4 * each) for each in range(4)]
    assert ("here", ("atomics",), None) in [(s.function, s.features, s.level) for s in sites]


def test_damaged_code_never_raises(build):
    file = library(build, PROVED["a table that ends in null"], "-O1", "-s")
    original, chance, proved = file.read_bytes(), random.Random(4), 0
    for _ in range(60):
        data = bytearray(original)
        for _ in range(chance.choice((1, 4, 30))):
            data[chance.randrange(0x200, 0x900)] = chance.randrange(256)
        file.write_bytes(data)
        proved += LSE in errors(check(file, cpu=OLD))
    assert 10 < proved < 60
