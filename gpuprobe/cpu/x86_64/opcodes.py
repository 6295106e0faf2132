"""What each of iced-x86's instruction codes needs of a CPU, and where it sends control."""

from typing import Any

import iced_x86
from iced_x86 import CpuidFeature, FlowControl, Mnemonic, OpCodeInfo

from gpuprobe.cpu.flow import ControlFlow, Instruction
from gpuprobe.cpu.x86_64.features import FEATURES

iced: Any = iced_x86
"""Its stubs type its integer constants as classes that do not exist at run time."""

_BY_DECODER = {
    getattr(CpuidFeature, each.decoder): name
    for name, each in FEATURES.items()
    if each.decoder != "-"
}
# Older CPUs run TZCNT as BSF, and compilers count on that.
_HARMLESS = frozenset({Mnemonic.TZCNT})


_FLOWS = {
    FlowControl.CALL: ControlFlow.CALL,
    FlowControl.UNCONDITIONAL_BRANCH: ControlFlow.JUMP,
    FlowControl.CONDITIONAL_BRANCH: ControlFlow.BRANCH,
    FlowControl.INDIRECT_CALL: ControlFlow.INDIRECT_CALL,
    FlowControl.INDIRECT_BRANCH: ControlFlow.INDIRECT_JUMP,
    FlowControl.RETURN: ControlFlow.RETURN,
    FlowControl.EXCEPTION: ControlFlow.TRAP,
    FlowControl.INTERRUPT: ControlFlow.TRAP,
}
_SPECIAL = {
    Mnemonic.INVALID: ControlFlow.INVALID,
    Mnemonic.CPUID: ControlFlow.CPUID,
    Mnemonic.HLT: ControlFlow.TRAP,
    Mnemonic.SYSCALL: ControlFlow.NEXT,
}

UNSEEN = -1
FLOWS = [UNSEEN] * 8192
"""Each code's `ControlFlow`, filled in by `classify` as codes are met: most never are."""
NEEDS: dict[int, frozenset[str]] = {}
"""The features of each code whose flow is EXTENSION."""


def classify(code: Any) -> int:
    if FLOWS[code] == UNSEEN:
        instruction = iced.Instruction()
        instruction.code = code
        flow = _SPECIAL.get(
            instruction.mnemonic, _FLOWS.get(instruction.flow_control, ControlFlow.NEXT)
        )
        needs = [_BY_DECODER[each] for each in instruction.cpuid_features() if each in _BY_DECODER]
        if needs and OpCodeInfo(code).mnemonic not in _HARMLESS:
            flow, NEEDS[code] = ControlFlow.EXTENSION, frozenset(needs)
        FLOWS[code] = int(flow)
    return int(FLOWS[code])


def decode(data: bytes, address: int) -> Any:
    """An iterator of the instructions in `data`."""
    return iced.Decoder(64, data, ip=address)


def spell(instruction: Instruction) -> str:
    formatter = iced.Formatter(iced.FormatterSyntax.INTEL)
    formatter.space_after_operand_separator = formatter.rip_relative_addresses = True
    formatter.hex_prefix, formatter.hex_suffix, formatter.uppercase_hex = "0x", "", False
    return str(formatter.format(instruction))
