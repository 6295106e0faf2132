"""The walk through the aarch64 code that loading runs, whole and quick."""

from fuzz import mutations
from fuzz.commands import Commands, one_in
from fuzz.overlay import Overlay
from gpuprobe.cpu.aarch64.features import FEATURES
from gpuprobe.cpu.evidence import Walker
from gpuprobe.elf.file import read_elf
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


class Target:
    mutate = staticmethod(mutations.of_fields)

    def __init__(self, build):
        libraries = [
            build.library(f"lib{n}{level}.so", _PRELUDE + program, compiler=CROSS, flags=[level])
            for n, program in enumerate(_PROGRAMS)
            for level in ("-O0", "-O2")
        ]
        self._overlay, self._commands = Overlay(libraries, ".init", ".fini"), Commands(build)
        self._host = build.write("arm.json", '{"cpu": "cortex-a72", "page_size": "64K"}')
        self.seeds = self._overlay.seeds

    def run(self, data):
        path = self._overlay.write(data)
        if one_in(16, data):
            self._commands.check(path, hosts=[self._host])
        walks = Walker().walk([read_elf(path)], {}, frozenset(FEATURES), quick=one_in(5, data))
        return any(walked.met for _, walked in walks)
