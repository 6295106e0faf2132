"""Proofs on random programs: what is proved to run must really run."""

import ctypes
import random

import pytest

from gpuprobe.cpu.code import AddressSpace
from gpuprobe.cpu.graph import Graph
from gpuprobe.cpu.must import MustWalk
from gpuprobe.cpu.roots import Root, RootKind
from gpuprobe.elf.file import read_elf
from tests.support.arm import CROSS, ON_ARM, emulate_arm

COUNT = 120
INPUTS = (0, 1, -1, 6, 1000)
PRELUDE = """
#ifdef __x86_64__
#define WIDE "addsubps %xmm7, %xmm7"
#else
#define WIDE ".inst 0x1ac04bff" // crc32w wzr, wzr, w0
#endif
volatile int input; int ran;
__attribute__((noinline)) static void wide(void) { ran = 1; __asm__(WIDE); }
__attribute__((noinline)) static void when(int a, long b) { if (a < b) wide(); }
__attribute__((noinline)) void set(int *place) { *place = input; }
static const short table[4] = {-2, 0, 1, 300};
"""
PLACES = ("a", "b", "c", "d", "e[0]", "e[1]", "e[input & 1]", "*p", "u.half[1]", "u.whole")


def value(chance, depth=2):
    if depth and chance.random() < 0.4:
        left, right = value(chance, depth - 1), value(chance, depth - 1)
        operator = chance.choice(["+", "-", "&", "|", "^", "*", "<", "==", ">=", "!="])
        return chance.choice(
            [f"({left} {operator} {right})", f"table[{left} & 3]", f"({left} << 3)"]
        )
    return chance.choice([*PLACES, "input", "0", "1", "-1", "255", "0x80000000u", "(1L << 40)"])


def statement(chance, depth=2):
    kind = chance.randrange(9 if depth else 5)
    if kind < 3:
        return f"{chance.choice(PLACES)} {chance.choice(['=', '+=', '-='])} {value(chance)};"
    if kind == 3:
        return chance.choice(["set(&a);", "set(e + 1);", "set(p);", "p = &a;", "p = e;"])
    if kind == 4:
        return f"when({value(chance, 0)}, {value(chance, 0)});"
    body = "".join(statement(chance, depth - 1) for _ in range(2))
    if kind == 5:
        return f"for (int i = 0; i < ({value(chance, 0)} & 7); i++) {{ {body} }}"
    return f"if ({value(chance)}) {{ {chance.choice([body, body, 'wide();', 'return;'])} }}"


def function(chance, number):
    start = "int a = 1, e[2] = {0, 1}, z = 0, *p = &z; long b = -1; unsigned char c = 200;"
    start += "unsigned d = 3; union { long whole; short half[4]; } u = {0};"
    body = "".join(statement(chance) for _ in range(5))
    return f"void f{number}(void) {{ {start} {body} if ({value(chance)}) wide(); }}\n"


def proved_in(file, lacking):
    """The numbers of the functions that are proved to need the feature."""
    elf, space = read_elf(file), AddressSpace()
    code, proved = space.code(elf, {}), []
    for number in range(COUNT):
        start = code.base + elf.symbols.exports[b"f%d" % number][0].address
        reached = Graph(space).reach([start], 1 << 20).callers
        walk = MustWalk(space, code.machine, {lacking}, reached, 100_000)
        proved += [number] if walk.prove(Root(start, RootKind.CONSTRUCTOR)) else []
    assert COUNT // 8 < len(proved) < COUNT
    return proved


def compiled(build, seed, compiler, *flags):
    chance = random.Random(seed)
    sources = [function(chance, number) for number in range(COUNT)]
    flags = [*flags, "-w", "-fwrapv"]
    source = PRELUDE + "".join(sources)
    return sources, build.library("librandom.so", source, compiler=compiler, flags=flags)


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("optimise", ["-O0", "-O2"])
def test_a_proof_holds_for_every_input(build, compiler, optimise, seed=1):
    sources, file = compiled(build, f"{seed}{compiler}{optimise}", compiler, optimise)
    library = ctypes.CDLL(file)
    given, ran = (ctypes.c_int.in_dll(library, name) for name in ("input", "ran"))

    for number in proved_in(file, "sse3"):
        for given.value in INPUTS:
            ran.value = 0
            library[f"f{number}"]()
            assert ran.value, sources[number]


@pytest.mark.parametrize("compiler", ON_ARM)
@pytest.mark.parametrize("optimise", ["-O0", "-O2"])
def test_a_proof_on_arm_holds_for_every_input(build, compiler, optimise, seed=1):
    sources, file = compiled(build, f"{seed}{compiler}{optimise}", *ON_ARM[compiler], optimise)
    runs = "".join(
        f'void f{n}(void); input = {given}; ran = 0; f{n}(); if (!ran) puts("{n}");'
        for n in proved_in(file, "crc32")
        for given in INPUTS
    )
    main = f"int puts(const char *); extern int input, ran; int main(void) {{ {runs} }}"
    driver = build.program("driver", main, compiler=CROSS, needs=[file], runpath="$ORIGIN")

    done = emulate_arm("cortex-a72", driver)
    assert done.returncode == 0
    assert [sources[int(number)] for number in done.stdout.split()] == []
