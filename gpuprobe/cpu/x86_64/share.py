"""The shares of VEX and BMI in a sample of functions, which mark a build for a wider CPU.

A compiler that may use AVX encodes every vector instruction with VEX, and one that may use BMI2
never shifts by `cl`. Libraries that dispatch at run time keep plenty of the old forms.
AVX-512 replaces no form: an AVX2 build may keep many kernels for it, behind a test of the CPU.
"""

import functools
from collections import Counter
from collections.abc import Callable, Collection, Set
from operator import attrgetter

from iced_x86 import CpuidFeature, EncodingKind, Mnemonic

from gpuprobe.cpu.code import Code
from gpuprobe.cpu.flow import Share
from gpuprobe.cpu.x86_64.opcodes import NEEDS, classify, decode, iced

_SAMPLE, _BYTES, _FEWEST = 300, 1024, 20
_VEX_SHARE, _BMI_SHARE, _EVEX_SHARE = 0.95, 0.9, 0.25
_SSE = frozenset(value for name, value in vars(CpuidFeature).items() if name.startswith("SS"))
_SHIFTS = frozenset({Mnemonic.SHL, Mnemonic.SHR, Mnemonic.SAR})
_code_of = attrgetter("code")


@functools.cache
def _forms(code: int) -> tuple[str, ...]:
    classify(code)
    info, needs = iced.OpCodeInfo(code), NEEDS.get(code, frozenset())
    if info.encoding == EncodingKind.EVEX:
        return ("vex", "evex")
    if needs & {"bmi1", "bmi2"}:
        return ("bmi",)
    if info.encoding == EncodingKind.VEX:
        return ("vex",)
    if info.mnemonic in _SHIFTS:
        return ("cl",) if info.instruction_string.endswith("CL") else ()
    instruction = iced.Instruction()
    instruction.code = code
    return (
        ("sse",)
        if "xmm" in info.instruction_string and _SSE & set(instruction.cpuid_features())
        else ()
    )


def shares(code: Code, guarded: Callable[[Collection[int]], Set[int]]) -> list[Share]:
    counts: Counter[str] = Counter()
    forms: dict[int, set[str]] = {}
    for start in code.sample(_SAMPLE):
        codes = set(map(_code_of, decode(code.body(start, _BYTES), start)))
        forms[start] = {form for each in codes for form in _forms(each)}
        counts.update(forms[start])
        if counts["sse"] > _SAMPLE * (1 - _VEX_SHARE) and counts["sse"] > counts["vex"] // 4:
            return []
    avx = Share("avx", counts["vex"], counts["vex"] + counts["sse"])
    if not avx.reaches(_VEX_SHARE, _FEWEST):
        return []
    bmi = Share("bmi2", counts["bmi"], counts["bmi"] + counts["cl"])
    evex = Share("avx512f", counts["evex"], avx.total)
    if evex.reaches(_EVEX_SHARE):
        rest = Counter(form for start in forms.keys() - guarded(forms) for form in forms[start])
        evex = Share("avx512f", rest["evex"], rest["vex"] + rest["sse"])
    more = ((bmi, _BMI_SHARE), (evex, _EVEX_SHARE))
    return [avx, *(each for each, least in more if each.reaches(least))]
