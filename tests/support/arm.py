"""Small aarch64 programs and libraries, run on QEMU's cores."""

from tests.support.emulator import emulate, outcome

CROSS = "aarch64-linux-gnu-gcc"
ON_ARM = {"gcc": (CROSS,), "clang": ("clang", "--target=aarch64-linux-gnu", "-fuse-ld=lld")}
"""Each compiler's program and flags."""
_LIBRARIES = ("-L", "/usr/aarch64-linux-gnu")
OPENER = """
#include <dlfcn.h>
#include <stdio.h>
int main(int n, char **v) { return !dlopen(v[1], RTLD_NOW) && puts(dlerror()); }
"""


def emulate_arm(cpu, *command):
    return emulate(cpu, *_LIBRARIES, *command, machine="aarch64")


def arm_outcome(cpu, *command):
    return outcome(cpu, *_LIBRARIES, *command, machine="aarch64")


def runs(instructions):
    """A constructor of these instructions, whatever extension they are of."""
    code = f".arch armv8.6-a+sve2+fp16+crypto+sha3; {instructions}"
    return f'__attribute__((constructor)) static void start(void) {{ __asm__("{code}"); }}'
