"""The walk through the machine code that loading runs, whole and quick."""

from fuzz import mutations
from fuzz.commands import Commands, one_in
from fuzz.overlay import Overlay
from gpuprobe.cpu.evidence import Walker
from gpuprobe.cpu.x86_64.features import FEATURES
from gpuprobe.elf.file import read_elf

_PRELUDE = """
#include <cpuid.h>
#define START __attribute__((constructor)) static void start(void)
#define APART __attribute__((noinline))
volatile int zero;
APART void wide(void) { __asm__ volatile("pmulld %xmm0, %xmm0; vpaddd %zmm0, %zmm1, %zmm2"); }
APART static void plain(void) { zero = 0; }
APART static int has(void) { unsigned a, b, c, d; __cpuid(1, a, b, c, d); return c >> 19 & 1; }
"""
_PROGRAMS = (
    "START { for (int i = 0; i < 9; i++) if (i == 7) wide(); else plain(); }",
    """static void (*const steps[])(void) = {plain, plain, wide, 0};
    START { for (int i = 0; steps[i]; i++) steps[i](); }""",
    """APART static void insist(void) { if (!has()) throw 1; }
    START { try { insist(); wide(); } catch (int) { plain(); } }""",
    """struct Once { APART Once() { if (zero) __builtin_abort(); wide(); } };
    START { static Once only;
        switch (zero) { case 0: plain(); case 1: zero++; case 2: wide(); case 3: zero--;
                        case 4: has(); case 5: zero = 3; } }""",
)


class Walks:
    """For any architecture. `compiling` goes to the builder, and `checking` to the check."""

    mutate = staticmethod(mutations.of_fields)

    def __init__(self, build, sources, features, compiling, **checking):
        libraries = [
            build.library(f"lib{number}{level}.so", source, flags=[level], **compiling)
            for number, source in enumerate(sources)
            for level in ("-O0", "-O2")
        ]
        self._overlay, self._commands = Overlay(libraries, ".init", ".fini"), Commands(build)
        self._features, self._checking = frozenset(features), checking
        self.seeds = self._overlay.seeds

    def run(self, data):
        path = self._overlay.write(data)
        if one_in(16, data):
            self._commands.check(path, **self._checking)
        walks = Walker().walk([read_elf(path)], {}, self._features, quick=one_in(5, data))
        return any(walked.met for _, walked in walks)


class Target(Walks):
    def __init__(self, build):
        super().__init__(build, [_PRELUDE + each for each in _PROGRAMS], FEATURES, {"cxx": True})
