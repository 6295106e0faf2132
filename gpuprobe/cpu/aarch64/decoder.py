"""AArch64 instructions for the search."""

from collections.abc import Callable, Collection, Iterator, Set

from gpuprobe.cpu.aarch64.patterns import (
    addresses_loaded,
    is_outline_atomic,
    is_unwinders_count,
    references,
)
from gpuprobe.cpu.aarch64.state import State as State
from gpuprobe.cpu.aarch64.words import TOP, Instruction, branch_offset, classify, rows_for, words_of
from gpuprobe.cpu.aarch64.words import decode as decode
from gpuprobe.cpu.aarch64.words import spell as spell
from gpuprobe.cpu.code import Code
from gpuprobe.cpu.flow import LOOP_BYTES, ControlFlow, DecodedFunction, Share

LONGEST = 4
ASKS_THE_SYSTEM = True

_CALL, _JUMP, _BRANCH = int(ControlFlow.CALL), int(ControlFlow.JUMP), int(ControlFlow.BRANCH)
_NEARBY = 32
"""The bytes before an indirect call in which its address is looked for."""
_SAMPLE, _BYTES, _LSE_SHARE = 300, 1024, 0.95


def flow_of(instruction: Instruction) -> int:
    return instruction.flow


def needs_of(instruction: Instruction) -> frozenset[str]:
    return instruction.needs


def slot_of(instruction: Instruction) -> int | None:
    """None: every pointer passes through a register."""
    return None


def data_used(code: Code, start: int, body: bytes) -> Iterator[int]:
    """Also what the GOT holds for it, as a variable that is exported is reached that way."""
    for address in addresses_loaded(body, start):
        yield address
        if not code.is_text(address) and (pointer := code.constant(address & ~7, 8)):
            yield pointer


def sweep(code: Code, start: int, body: bytes, listed: bool, cut: bool) -> DecodedFunction:
    """The hot loop."""
    if is_outline_atomic(body):
        return DecodedFunction((), 16)
    end, furthest, ip = start + len(body), start, start - 4
    callees: list[int] = []
    sites: dict[str, int] = {}
    loops: list[int] = []
    cpuid, last_indirect = False, 0
    for word in words_of(body):
        ip += 4
        if not rows_for(word >> TOP):
            continue
        flow, needs = classify(word)
        if not flow:
            continue
        if flow == _CALL:
            callees.append(ip + branch_offset(word))
        elif flow <= _BRANCH:
            target = ip + branch_offset(word)
            if not start <= target < end:
                callees.append(target)
            elif target <= last_indirect:
                loops += [ip] if ip - target < LOOP_BYTES else []
            elif target > furthest:
                if listed or flow == _BRANCH or target < ip:
                    furthest = target
                else:
                    callees.append(target)  # Perhaps a tail call, past other functions or data.
            if flow == _JUMP and ip >= furthest:
                break
        elif needs:
            for feature in () if is_unwinders_count(word, body) else needs:
                sites.setdefault(feature, ip)
        elif flow == ControlFlow.CPUID:
            cpuid = True
        else:
            if flow <= ControlFlow.INDIRECT_JUMP:
                first = max(0, ip - start - _NEARBY)
                callees += _named(code, body[first : ip - start], start + first, word >> 5 & 31)
            if flow == ControlFlow.INDIRECT_CALL:
                last_indirect = ip
            elif ip >= furthest:
                break
    else:
        callees += [end] if cut else []
    size = ip + 4 - start
    return DecodedFunction(tuple(dict.fromkeys(callees)), size, sites or None, cpuid, tuple(loops))


def _named(code: Code, before: bytes, address: int, register: int) -> list[int]:
    """The function whose address was just put in a register: by a linker's veneer, or -fno-plt."""
    words = words_of(before)
    while words and words[-1] & 31 != register:
        if classify(words.pop())[0]:
            return []
    found = list(references(before[: 4 * len(words)], address))
    if not found or found == list(references(before[: 4 * len(words) - 4], address)):
        return []  # The last word to write it names nothing.
    named, _, loaded = found[-1]
    target = code.target(named)[0] if loaded else named
    return [target] if target and (not code.is_text(target) or code.may_be_function(target)) else []


def shares(code: Code, guarded: Callable[[Collection[int]], Set[int]]) -> list[Share]:
    """A compiler that may use LSE writes no exclusive loop, and calls no outline atomic."""
    wide, narrow = set(), set()
    for start in code.sample(_SAMPLE):
        body = code.body(start, _BYTES)
        if is_outline_atomic(body):
            continue
        function = sweep(code, start, body, listed=True, cut=False)
        if "atomics" in (function.sites or ()):
            wide.add(start)
        if any(word & 0x3FC00000 == 0x08400000 for word in words_of(body[: function.size])):
            narrow.add(start)  # ldxr or ldaxr
    if not Share("atomics", len(wide), len(wide | narrow)).reaches(_LSE_SHARE):
        return []
    narrow.update(start for start in code.sample(_SAMPLE) if _calls_outline_atomic(code, start))
    wide -= narrow | guarded(wide)
    share = Share("atomics", len(wide), len(wide | narrow))
    return [share] if share.reaches(_LSE_SHARE) else []


def _calls_outline_atomic(code: Code, start: int) -> bool:
    function = sweep(code, start, code.body(start, _BYTES), listed=True, cut=False)
    return any(is_outline_atomic(code.read(callee, 16)) for callee in function.callees)
