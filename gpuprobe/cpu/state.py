"""Constants followed through integer instructions: enough to count a loop or index a table.

What is not known is absent, and an instruction that is not modelled forgets all that it writes.
A negative value is a token: unknown, but the same wherever it has been copied.
"""

from __future__ import annotations

import operator
from collections.abc import Callable

from iced_x86 import ConditionCode, Mnemonic, OpAccess, OpKind, Register

from gpuprobe.cpu.code import AddressSpace
from gpuprobe.cpu.opcodes import Instruction, iced

RAX, RCX, RDX, RSP, RBP, RSI, RDI = (
    int(getattr(iced.Register, name)) for name in ("RAX", "RCX", "RDX", "RSP", "RBP", "RSI", "RDI")
)
ARGUMENTS = (RDI, RSI, RDX, RCX, int(iced.Register.R8), int(iced.Register.R9))
_CLOBBERED = (*ARGUMENTS, RAX, int(iced.Register.R10), int(iced.Register.R11))
_STACK, _FRAME, _ALL = 1 << 62, 1 << 32, (1 << 64) - 1
_MOST_SLOTS = 64

_HIGH_BYTES = (Register.AH, Register.BH, Register.CH, Register.DH)
_GENERAL = {
    register: (int(iced.RegisterExt.full_register(register)), iced.RegisterExt.size(register))
    for register in range(iced.Register.AL, iced.Register.R15 + 1)
}
_IMMEDIATES = frozenset(
    value for name, value in vars(OpKind).items() if name.startswith("IMMEDIATE")
)
_READS = (OpAccess.NONE, OpAccess.READ, OpAccess.COND_READ, OpAccess.NO_MEM_ACCESS)
_MOVES = frozenset({Mnemonic.MOV, Mnemonic.MOVZX})
_SIGNED_MOVES = frozenset({Mnemonic.MOVSX, Mnemonic.MOVSXD})
_SETS = frozenset({Mnemonic.SETE, Mnemonic.SETNE})
_ARITHMETIC: dict[object, Callable[[int, int], int]] = {
    Mnemonic.ADD: operator.add,
    Mnemonic.SUB: operator.sub,
    Mnemonic.AND: operator.and_,
    Mnemonic.OR: operator.or_,
    Mnemonic.XOR: operator.xor,
    Mnemonic.SHL: operator.lshift,
}
_CONDITIONS: dict[object, tuple[Callable[[int, int], bool], bool]] = {
    ConditionCode.E: (operator.eq, False),
    ConditionCode.NE: (operator.ne, False),
    ConditionCode.B: (operator.lt, False),
    ConditionCode.BE: (operator.le, False),
    ConditionCode.A: (operator.gt, False),
    ConditionCode.AE: (operator.ge, False),
    ConditionCode.L: (operator.lt, True),
    ConditionCode.LE: (operator.le, True),
    ConditionCode.G: (operator.gt, True),
    ConditionCode.GE: (operator.ge, True),
}


def _signed(value: int, size: int) -> int:
    return value - (value >> (8 * size - 1) << 8 * size)


def _on_stack(value: int | None) -> bool:
    return value is not None and abs(value - _STACK) < _FRAME


class FrameState:
    """The known registers, stack slots and flags at one point of a function."""

    __slots__ = ("compared", "registers", "shared", "slots", "space")

    def __init__(self, space: AddressSpace, registers: dict[int, int]) -> None:
        self.space = space
        self.registers = {RSP: _STACK - 8, **registers}
        self.slots: dict[int, tuple[int, int]] = {}
        """The stack: each address with a value and its size."""
        self.shared = _ALL
        """The lowest stack address that other code may know of, and so write from."""
        self.compared: tuple[int, int, int] | None = None
        """Two values and their size, where the flags are those of comparing them."""

    def copy(self) -> FrameState:
        twin = FrameState(self.space, {})
        twin.registers, twin.slots = self.registers.copy(), self.slots.copy()
        twin.shared, twin.compared = self.shared, self.compared
        return twin

    def meet(self, other: FrameState) -> bool:
        """Keeps only what `other` knows too. Says whether that lost anything."""
        before = (len(self.registers), len(self.slots), self.shared, self.compared)
        self.registers = dict(self.registers.items() & other.registers.items())
        self.slots = dict(self.slots.items() & other.slots.items())
        self.shared = min(self.shared, other.shared)
        self.compared = self.compared if self.compared == other.compared else None
        return before != (len(self.registers), len(self.slots), self.shared, self.compared)

    def arguments(self) -> tuple[tuple[int, int], ...]:
        """Those that mean the same in a callee's frame."""
        values = ((each, self.registers.get(each, -1)) for each in ARGUMENTS)
        return tuple((each, value) for each, value in values if value >= 0 and not _on_stack(value))

    def called(self, at: int, result: int | None = None) -> None:
        """The call at this address has returned."""
        for register in _CLOBBERED:
            self.registers.pop(register, None)
        self._replace(-at, None)
        self.registers[RAX] = -at if result is None else result
        self.compared = None
        self._stored(None, 0)

    def decides(self, instruction: Instruction) -> bool | None:
        """Whether the condition of a `jcc` or `setcc` holds, if that is known."""
        code = instruction.condition_code
        if self.compared is None or instruction.is_loopcc:
            return None
        left, right, size = self.compared
        if left < 0 or right < 0:
            return None
        if code in (ConditionCode.S, ConditionCode.NS):
            negative = _signed((left - right) % (1 << 8 * size), size) < 0
            return negative == bool(code == ConditionCode.S)
        if code not in _CONDITIONS:
            return None
        holds, signed = _CONDITIONS[code]
        return holds(_signed(left, size), _signed(right, size)) if signed else holds(left, right)

    def assume(self, branch: Instruction, taken: bool) -> None:
        """Learns from the way that an undecided jump goes: `if (!module) return module;`."""
        equal = ConditionCode.E if taken else ConditionCode.NE
        if self.compared and branch.condition_code == equal and branch.is_jcc_short_or_near:
            left, right, size = self.compared
            if left < 0 <= right and size == 8:
                self._replace(left, right)

    def _replace(self, token: int, value: int | None) -> None:
        for register in [each for each, held in self.registers.items() if held == token]:
            self._set(register, value)
        for address in [each for each, held in self.slots.items() if held[0] == token]:
            del self.slots[address]
            if value is not None:
                self.slots[address] = value, 8

    def _set(self, register: int, value: int | None) -> None:
        if value is None:
            self.registers.pop(register, None)
        else:
            self.registers[register] = value

    def step(self, instruction: Instruction) -> None:
        """Runs an instruction that goes on to the next."""
        mnemonic = instruction.mnemonic
        if mnemonic in _MOVES:
            self._write(instruction, self.operand(instruction, 1))
        elif mnemonic == Mnemonic.LEA:
            address = self._address(instruction)
            if address is None and self._uses_stack(instruction):
                self.shared = 0
            self._write(instruction, address)
        elif mnemonic in _SIGNED_MOVES:
            value, size = self.operand(instruction, 1), self._size(instruction, 1)
            known = value is not None and value >= 0
            self._write(instruction, _signed(value or 0, size) & _ALL if known else None)
        elif mnemonic in (Mnemonic.CMP, Mnemonic.TEST):
            self._compare(instruction, test=mnemonic == Mnemonic.TEST)
        elif mnemonic in _ARITHMETIC:
            self._compute(instruction, mnemonic)
        elif mnemonic in _SETS:
            holds = self.decides(instruction)
            self._write(instruction, None if holds is None else int(holds))
        elif mnemonic == Mnemonic.CDQE and 0 <= self.registers.get(RAX, -1) < 1 << 31:
            pass
        else:
            self._forget(instruction)

    def operand(self, instruction: Instruction, number: int) -> int | None:
        kind = instruction.op_kind(number)
        if kind in _IMMEDIATES:
            return int(instruction.immediate(number))
        size = self._size(instruction, number)
        value = None
        if kind == OpKind.REGISTER:
            register = instruction.op_register(number)
            if register in _GENERAL and register not in _HIGH_BYTES:
                value = self.registers.get(_GENERAL[register][0])
        elif kind == OpKind.MEMORY and (address := self._address(instruction)) is not None:
            if _on_stack(address):
                held, held_size = self.slots.get(address, (0, 0))
                value = held if held_size >= size > 0 else None
            elif code := self.space.at(address):
                value = code.constant(address, size)
        if value is None or size == 8:
            return value
        # Part of a token is unknown, and so is part of an address, whose base is made up.
        return value & (1 << 8 * size) - 1 if value >= 0 and not self._is_address(value) else None

    def _is_address(self, value: int) -> bool:
        return _on_stack(value) or self.space.at(value) is not None

    @staticmethod
    def _size(instruction: Instruction, number: int) -> int:
        if instruction.op_kind(number) == OpKind.REGISTER:
            return int(iced.RegisterExt.size(instruction.op_register(number)))
        return int(iced.MemorySizeExt.size(instruction.memory_size))

    def _address(self, instruction: Instruction) -> int | None:
        if instruction.is_ip_rel_memory_operand:
            return int(instruction.ip_rel_memory_address)
        if instruction.memory_segment in (Register.FS, Register.GS):
            return None
        address: int = instruction.memory_displacement
        parts = (
            (instruction.memory_base, 1),
            (instruction.memory_index, instruction.memory_index_scale),
        )
        for register, scale in parts:
            if register:
                if (value := self.registers.get(register, -1)) < 0:
                    return None
                address += value * scale
        return address & _ALL

    def _uses_stack(self, instruction: Instruction) -> bool:
        parts = instruction.memory_base, instruction.memory_index
        return RSP in parts or any(_on_stack(self.registers.get(each)) for each in parts)

    def _write(self, instruction: Instruction, value: int | None) -> None:
        size = self._size(instruction, 0)
        if value is not None and size < 8:
            known = value >= 0 and not self._is_address(value)
            value = value & (1 << 8 * size) - 1 if known else None
        if instruction.op0_kind == OpKind.REGISTER:
            register = _GENERAL.get(instruction.op0_register, (0, 0))[0]
            frame = register == RSP or (register == RBP and instruction.op1_register == RSP)
            if value and _on_stack(value) and not frame:
                self.shared = min(self.shared, value)
            if size < 4 and value is not None:  # The rest of the register stays.
                old = self.registers.get(register, -1)
                whole = 0 <= old < 1 << 32 and instruction.op0_register not in _HIGH_BYTES
                value = old >> 8 * size << 8 * size | value if whole else None
            self._set(register, value if register else None)
            return
        if value and _on_stack(value):
            self.shared = min(self.shared, value)
        address = self._store(instruction, size)
        if address and value is not None and _on_stack(address) and len(self.slots) < _MOST_SLOTS:
            self.slots[address] = value, size

    def _store(self, instruction: Instruction, size: int) -> int | None:
        address = self._address(instruction)
        if address is None and self._uses_stack(instruction):
            self.slots.clear()
        self._stored(address, size)
        return address

    def _stored(self, address: int | None, size: int) -> None:
        first, end = (self.shared, _ALL) if address is None else (address, address + size)
        for each in [at for at, held in self.slots.items() if at < end and at + held[1] > first]:
            del self.slots[each]

    def _compare(self, instruction: Instruction, *, test: bool) -> None:
        left, right = self.operand(instruction, 0), self.operand(instruction, 1)
        size = self._size(instruction, 0)
        mask = (1 << 8 * size) - 1
        self.compared = None
        if left is None or right is None:
            return
        if test and left == right:
            self.compared = left, 0, size
        elif right >= 0 and not test:
            self.compared = left, right & mask, size
        elif left >= 0 and right >= 0 and not self._is_address(left):
            self.compared = left & right, 0, size

    def _compute(self, instruction: Instruction, mnemonic: object) -> None:
        left, right = self.operand(instruction, 0), self.operand(instruction, 1)
        size = self._size(instruction, 0)
        mask = (1 << 8 * size) - 1
        same = instruction.op0_register == instruction.op1_register != Register.NONE
        if same and mnemonic in (Mnemonic.XOR, Mnemonic.SUB):
            left = right = 0
        self.compared = None
        if left is None or right is None or left < 0 or right < 0:
            self._write(instruction, None)
            return
        linear = mnemonic in (Mnemonic.ADD, Mnemonic.SUB)
        if not linear and instruction.op0_register != RSP and self._is_address(left):
            self._write(instruction, None)
            return
        right &= (63 if size == 8 else 31) if mnemonic == Mnemonic.SHL else mask
        self._write(instruction, _ARITHMETIC[mnemonic](left, right) & mask)
        if mnemonic == Mnemonic.SUB:
            self.compared = left, right, size

    def _forget(self, instruction: Instruction) -> None:
        if instruction.rflags_modified:
            self.compared = None
        stack, moved = self.registers.get(RSP), instruction.stack_pointer_increment
        info = iced.InstructionInfoFactory().info(instruction)
        for memory in info.used_memory():
            if memory.access in _READS:
                continue
            if moved and stack:
                self._stored(stack + moved, 8)
            elif instruction.is_string_instruction or moved or not self._size(instruction, 0):
                self.slots.clear()
            else:
                self._store(instruction, max(8, iced.MemorySizeExt.size(memory.memory_size)))
        for used in info.used_registers():
            if used.access not in _READS and used.register in _GENERAL:
                self.registers.pop(_GENERAL[used.register][0], None)
        if moved and stack and instruction.op0_register != RSP:
            self.registers[RSP] = stack + moved
