"""x86-64 instructions for the search. Importing this imports iced-x86."""

from collections.abc import Iterator

from gpuprobe.cpu.code import Code
from gpuprobe.cpu.flow import LOOP_BYTES, ControlFlow, DecodedFunction, Instruction
from gpuprobe.cpu.x86_64.opcodes import FLOWS, NEEDS, UNSEEN, classify, iced
from gpuprobe.cpu.x86_64.opcodes import decode as decode
from gpuprobe.cpu.x86_64.opcodes import spell as spell
from gpuprobe.cpu.x86_64.share import shares as shares
from gpuprobe.cpu.x86_64.state import State as State

LONGEST = 15
ASKS_THE_SYSTEM = False

_CALL, _JUMP, _BRANCH = int(ControlFlow.CALL), int(ControlFlow.JUMP), int(ControlFlow.BRANCH)
_INDIRECT_CALL, _INDIRECT_JUMP = int(ControlFlow.INDIRECT_CALL), int(ControlFlow.INDIRECT_JUMP)
_CPUID, _EXTENSION = int(ControlFlow.CPUID), int(ControlFlow.EXTENSION)


def flow_of(instruction: Instruction) -> int:
    flow = FLOWS[instruction.code]
    return classify(instruction.code) if flow == UNSEEN else int(flow)


def needs_of(instruction: Instruction) -> frozenset[str]:
    return NEEDS[instruction.code] if flow_of(instruction) == _EXTENSION else frozenset()


def slot_of(instruction: Instruction) -> int | None:
    return instruction.ip_rel_memory_address if instruction.is_ip_rel_memory_operand else None


def data_used(code: Code, start: int, body: bytes) -> Iterator[int]:
    used = (each for each in decode(body, start) if each.is_ip_rel_memory_operand)
    return (each.ip_rel_memory_address for each in used)


def sweep(code: Code, start: int, body: bytes, listed: bool, cut: bool) -> DecodedFunction:
    """The hot loop."""
    end, furthest, flows = start + len(body), start, FLOWS
    callees: list[int] = []
    sites: dict[str, int] = {}
    loops: list[int] = []
    cpuid, last_indirect, instruction = False, 0, None
    for instruction in decode(body, start):
        if not (flow := flows[instruction.code]):
            continue
        if flow == UNSEEN and not (flow := classify(instruction.code)):
            continue
        if flow == _CALL:
            callees.append(instruction.near_branch_target)
        elif flow <= _BRANCH:
            target = instruction.near_branch_target
            if not start <= target < end:
                callees.append(target)
            elif target <= last_indirect:
                loops += [instruction.ip] if instruction.ip - target < LOOP_BYTES else []
            elif target > furthest:
                if listed or flow == _BRANCH or target < instruction.ip:
                    furthest = target
                else:
                    callees.append(target)  # Perhaps a tail call, past other functions or data.
            if flow == _JUMP and instruction.ip >= furthest:
                break
        elif flow == _EXTENSION:
            for feature in NEEDS[instruction.code]:
                sites.setdefault(feature, instruction.ip)
        elif flow == _CPUID:
            cpuid = True
        else:
            if flow <= _INDIRECT_JUMP and instruction.is_ip_rel_memory_operand:
                if target := code.target(instruction.ip_rel_memory_address)[0]:
                    callees.append(target)
            elif flow == _INDIRECT_CALL:
                last_indirect = instruction.ip
            if flow != _INDIRECT_CALL and instruction.ip >= furthest:
                if cut and instruction.code == iced.Code.INVALID:
                    callees += [instruction.ip] if end - instruction.ip < LONGEST else []
                break
    else:
        callees += [end] if cut else []
    size = instruction.next_ip - start if instruction else 0
    return DecodedFunction(tuple(dict.fromkeys(callees)), size, sites or None, cpuid, tuple(loops))
