"""The walk through the aarch64 code that loading runs, whole and quick."""

from fuzz.targets.instructions import Walks
from gpuprobe.cpu.aarch64.features import FEATURES
from tests.support.arm import CROSS

_PRELUDE = """
#include <sys/auxv.h>
#define START __attribute__((constructor)) static void start(void)
#define APART __attribute__((noinline))
volatile int zero;
APART void wide(void) { __asm__ volatile(".arch armv8.2-a+sve; stadd wzr, [sp]; cntd xzr"); }
APART static void plain(void) { __atomic_fetch_add(&zero, 1, __ATOMIC_ACQ_REL); }
APART static int has(void) { return getauxval(AT_HWCAP) >> 8 & 1; }
"""
_PROGRAMS = (
    "START { for (int i = 0; i < 9; i++) if (i == 7) wide(); else plain(); }",
    """static void (*const steps[])(void) = {plain, plain, wide, 0};
    START { for (int i = 0; steps[i]; i++) steps[i](); }""",
    "START { int flags[2] = {1, 1}; flags[zero] = has(); if (flags[0]) wide(); }",
    """START { switch (zero) { case 0: plain(); case 1: zero++; case 2: wide(); case 3: zero--;
                               case 4: has(); case 5: zero = 3; } }""",
)


class Target(Walks):
    def __init__(self, build):
        host = build.write("arm.json", '{"cpu": "cortex-a72", "page_size": "64K"}')
        sources = [_PRELUDE + each for each in _PROGRAMS]
        super().__init__(build, sources, FEATURES, {"compiler": CROSS}, hosts=[host])
