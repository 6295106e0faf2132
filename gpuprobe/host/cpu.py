"""This machine's processor, from CPUID or the kernel's AT_HWCAP: under an emulator,
/proc/cpuinfo describes another."""

import functools
import os
import re
import struct
import sys
from collections.abc import Callable

from gpuprobe.cpu.x86_64 import levels
from gpuprobe.cpu.x86_64.features import FEATURES, known
from gpuprobe.host.system import small_text
from gpuprobe.model.host import AARCH64, X86_64, Cpu

# void cpuid(uint32_t leaf, uint32_t subleaf, uint32_t out[4])
_CPUID = bytes.fromhex(
    "53 4989d0 89f8 89f1"  # push rbx; mov r8, rdx; mov eax, edi; mov ecx, esi
    "0fa2"  # cpuid
    "418900 41895804 41894808 4189500c"  # store eax, ebx, ecx and edx at r8
    "5b c3"  # pop rbx; ret
)
_XGETBV = bytes.fromhex("31c9 0f01d0 c3")  # xor ecx, ecx; xgetbv; ret
_REGISTERS = ("eax", "ebx", "ecx", "edx")
_EXTENDED, _BRAND, _OSXSAVE = 0x80000000, 0x80000002, 1 << 27
_STATES = {"-": 0, "avx": 0x06, "avx512": 0xE6}
"""The bits of XCR0 that say that the operating system saves those registers."""
_AT_HWCAP, _AT_HWCAP2 = 16, 26
_MIDR = "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1"

Registers = tuple[int, ...]


@functools.cache
def probe_cpu() -> Cpu | None:
    """None on another architecture, or where nothing can tell."""
    machine = os.uname().machine
    if machine not in (X86_64, AARCH64) or sys.maxsize < 1 << 32:
        return None
    try:
        return describe(*_instructions()) if machine == X86_64 else _from_hwcaps()
    except (ImportError, OSError, AttributeError):
        return _from_py_cpuinfo(machine)


def _from_hwcaps() -> Cpu:
    import ctypes

    from gpuprobe.cpu.aarch64 import cores, features

    ask = ctypes.CDLL(None).getauxval
    ask.restype = ctypes.c_ulong
    midr = small_text(_MIDR).strip()
    name = cores.name_of(int(midr, 16)) if re.fullmatch("0x[0-9a-f]+", midr) else None
    return cores.core(name or "Arm CPU", features.of_hwcaps(ask(_AT_HWCAP), ask(_AT_HWCAP2)))


def describe(cpuid: Callable[[int, int], Registers], xgetbv: Callable[[], int]) -> Cpu:
    """The CPU on which the two instructions answer so."""

    @functools.cache
    def ask(leaf: int, subleaf: int = 0) -> Registers:
        # Past its last leaf a CPU repeats another leaf's answer.
        first = leaf & _EXTENDED
        if (leaf != first and leaf > ask(first)[0]) or (subleaf and subleaf > ask(leaf)[0]):
            return (0, 0, 0, 0)
        return cpuid(leaf, subleaf)

    enabled = xgetbv() if ask(1)[2] & _OSXSAVE else 0
    features = set()
    for feature in FEATURES.values():
        leaf, subleaf, register, bit = feature.cpuid.split(".")
        value = ask(int(leaf, 16), int(subleaf))[_REGISTERS.index(register)]
        if value >> int(bit) & 1 and not _STATES[feature.state] & ~enabled:
            features.add(feature.name)
    brand = b"".join(struct.pack("<4I", *ask(_BRAND + part)) for part in range(3))
    name = " ".join(brand.partition(b"\0")[0].decode("ascii", "replace").split())
    return Cpu(name or "x86-64 CPU", frozenset(features), levels.level_of(features))


def _instructions() -> tuple[Callable[[int, int], Registers], Callable[[], int]]:
    """py-cpuinfo has no XGETBV, and its import takes longer than checking a small package."""
    import ctypes
    import mmap

    access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
    page = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, access)
    page.write(_CPUID + _XGETBV)
    word = ctypes.c_uint32

    def function(offset: int, *arguments: type) -> Callable[..., int]:
        start = ctypes.addressof(ctypes.c_char.from_buffer(page, offset))
        return ctypes.CFUNCTYPE(word, *arguments)(start)

    def cpuid(leaf: int, subleaf: int) -> Registers:
        answer = (word * 4)()
        function(0, word, word, ctypes.c_void_p)(leaf, subleaf, answer)
        return tuple(answer)

    return cpuid, lambda: function(len(_CPUID))()


def _from_py_cpuinfo(machine: str) -> Cpu | None:
    """For systems that forbid executable memory: it also asks the kernel, in about a second."""
    try:
        import cpuinfo

        info = cpuinfo.get_cpu_info()
    except (ImportError, OSError, ValueError):
        return None
    if not info.get("flags"):
        return None
    if machine == AARCH64:
        from gpuprobe.cpu.aarch64 import cores
        from gpuprobe.cpu.aarch64.features import known as known_on_arm

        return cores.core(info.get("brand_raw") or "Arm CPU", known_on_arm(info["flags"]))
    features = known(info["flags"])
    return Cpu(info.get("brand_raw", "x86-64 CPU"), features, levels.level_of(features))
