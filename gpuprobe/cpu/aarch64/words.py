"""What each 32-bit instruction word needs of a CPU, and where it sends control.

The encodings are those of the Arm Architecture Reference Manual, "A64 Instruction Set Encoding".
Capstone only spells an instruction: its stable release names none of these features.
"""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from gpuprobe.cpu.flow import ControlFlow
from gpuprobe.elf.gnu_hash import numbers
from gpuprobe.tables import rows

_NONE: frozenset[str] = frozenset()
_FLOWS = (
    (0xFC000000, 0x94000000, ControlFlow.CALL),  # bl
    (0xFC000000, 0x14000000, ControlFlow.JUMP),  # b
    (0xFF000000, 0x54000000, ControlFlow.BRANCH),  # b.cond
    (0x7C000000, 0x34000000, ControlFlow.BRANCH),  # cbz, cbnz, tbz, tbnz
    (0xFEFF0000, 0xD63F0000, ControlFlow.INDIRECT_CALL),  # blr, with or without authentication
    (0xFEFF0000, 0xD61F0000, ControlFlow.INDIRECT_JUMP),  # br
    (0xFFFF0000, 0xD65F0000, ControlFlow.RETURN),
    (0xFFE0001F, 0xD4200000, ControlFlow.TRAP),  # brk
    (0xFFFF0000, 0x00000000, ControlFlow.TRAP),  # udf
    (0xFFFFF000, 0xD5380000, ControlFlow.CPUID),  # mrs of an ID register
    (0xFFFFF0FF, 0xD503407F, ControlFlow.INVALID),  # smstart, after which SVE's words need no SVE
    (0xFE000000, 0xD6000000, ControlFlow.INVALID),  # the kernel's returns
    (0x1E000000, 0x00000000, ControlFlow.INVALID),  # reserved, and SME
)
_ROWS: list[tuple[int, int, int, frozenset[str]]] = [
    *((mask, value, int(flow), _NONE) for mask, value, flow in _FLOWS),
    *(
        (int(mask, 16), int(value, 16), ControlFlow.EXTENSION * bool(needs), needs)
        for mask, value, *names in rows("cpu/aarch64_encodings.txt")
        for needs in [frozenset(names) - {"-"}]
    ),
]
TOP = 21
"""A word's bits from here up rule out most rows."""


class Instruction(NamedTuple):
    """A word at an address."""

    word: int
    ip: int
    next_ip: int
    flow: int
    needs: frozenset[str]
    near_branch_target: int


@cache
def rows_for(top: int) -> tuple[tuple[int, int, int, frozenset[str]], ...]:
    """The masks, values, flows and needs that a word with these top bits may match."""
    return tuple(row for row in _ROWS if top & row[0] >> TOP == row[1] >> TOP)


def classify(word: int) -> tuple[int, frozenset[str]]:
    for mask, value, flow, needs in rows_for(word >> TOP):
        if word & mask == value:
            return flow, needs
    return ControlFlow.NEXT, _NONE


def words_of(data: bytes) -> array[int]:
    return numbers(data[: len(data) & ~3], "I", little=True)


def decode(data: bytes, address: int) -> Iterator[Instruction]:
    for word in words_of(data):
        flow, needs = classify(word)
        direct = ControlFlow.CALL <= flow <= ControlFlow.BRANCH
        target = address + branch_offset(word) if direct else 0
        yield Instruction(word, address, address + 4, flow, needs, target)
        address += 4


def signed_field(word: int, low: int, width: int) -> int:
    sign = 1 << width - 1
    return (word >> low & 2 * sign - 1 ^ sign) - sign


def branch_offset(word: int) -> int:
    if word & 0x7C000000 == 0x14000000:
        return 4 * signed_field(word, 0, 26)
    return 4 * signed_field(word, 5, 14 if word & 0x7E000000 == 0x36000000 else 19)


def relative_address(word: int, address: int) -> int:
    """What the `adr` or `adrp` at this address gives."""
    offset = signed_field(word, 5, 19) << 2 | word >> 29 & 3
    return (address & ~0xFFF) + (offset << 12) if word >> 31 else address + offset


def spell(instruction: Instruction) -> str:
    import capstone

    # Capstone 6 renames the constant.
    machine = getattr(capstone, "CS_ARCH_AARCH64", None) or capstone.CS_ARCH_ARM64
    code = instruction.word.to_bytes(4, "little")
    for _, _, mnemonic, operands in capstone.Cs(machine, 0).disasm_lite(code, instruction.ip):
        return f"{mnemonic} {operands}".strip()
    return f".inst {instruction.word:#010x}"
