"""Constants followed through the integer instructions of x86-64."""

from __future__ import annotations

import operator
from collections.abc import Callable

from iced_x86 import ConditionCode, Mnemonic, OpAccess, OpKind, Register

from gpuprobe.cpu.flow import Instruction
from gpuprobe.cpu.frame import ALL, Condition, Frame, on_stack, signed
from gpuprobe.cpu.x86_64.opcodes import iced

RAX, RCX, RDX, RSP, RBP, RSI, RDI = (
    int(getattr(iced.Register, name)) for name in ("RAX", "RCX", "RDX", "RSP", "RBP", "RSI", "RDI")
)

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
_CONDITIONS: dict[object, Condition] = {
    ConditionCode.E: Condition.EQUAL,
    ConditionCode.NE: Condition.UNEQUAL,
    ConditionCode.B: Condition.BELOW,
    ConditionCode.BE: Condition.NOT_ABOVE,
    ConditionCode.A: Condition.ABOVE,
    ConditionCode.AE: Condition.NOT_BELOW,
    ConditionCode.L: Condition.LESS,
    ConditionCode.LE: Condition.NOT_GREATER,
    ConditionCode.G: Condition.GREATER,
    ConditionCode.GE: Condition.NOT_LESS,
    ConditionCode.S: Condition.NEGATIVE,
    ConditionCode.NS: Condition.NOT_NEGATIVE,
}


class State(Frame):
    """A frame of the System V ABI."""

    __slots__ = ()
    STACK_POINTER, RESULT, PUSHED = RSP, RAX, 8
    ARGUMENTS = (RDI, RSI, RDX, RCX, int(iced.Register.R8), int(iced.Register.R9))
    CLOBBERED = (*ARGUMENTS, RAX, int(iced.Register.R10), int(iced.Register.R11))

    def branch(self, instruction: Instruction) -> bool | None:
        taken = self._decides(instruction)
        if not instruction.is_jcc_short_or_near:
            self.step(instruction)
        return taken

    def destination(self, instruction: Instruction) -> int | None:
        return self.operand(instruction, 0) if instruction.op_count == 1 else None

    def _decides(self, instruction: Instruction) -> bool | None:
        """Whether the condition of a `jcc` or `setcc` holds, if that is known."""
        condition = _CONDITIONS.get(instruction.condition_code)
        return self._holds(condition) if condition and not instruction.is_loopcc else None

    def assume(self, branch: Instruction, taken: bool) -> None:
        equal = ConditionCode.E if taken else ConditionCode.NE
        if branch.condition_code == equal and branch.is_jcc_short_or_near:
            self._learn_equal(self.compared)

    def step(self, instruction: Instruction) -> None:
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
            self._write(instruction, signed(value or 0, size) & ALL if known else None)
        elif mnemonic in (Mnemonic.CMP, Mnemonic.TEST):
            self._compare(instruction, test=mnemonic == Mnemonic.TEST)
        elif mnemonic in _ARITHMETIC:
            self._compute(instruction, mnemonic)
        elif mnemonic in _SETS:
            holds = self._decides(instruction)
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
            value = self._load(address, size)
        return value if size == 8 else self._part(value, size)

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
        return address & ALL

    def _uses_stack(self, instruction: Instruction) -> bool:
        parts = instruction.memory_base, instruction.memory_index
        return RSP in parts or any(on_stack(self.registers.get(each)) for each in parts)

    def _write(self, instruction: Instruction, value: int | None) -> None:
        size = self._size(instruction, 0)
        if size < 8:
            value = self._part(value, size)
        if instruction.op0_kind == OpKind.REGISTER:
            register = _GENERAL.get(instruction.op0_register, (0, 0))[0]
            frame = register == RSP or (register == RBP and instruction.op1_register == RSP)
            if not frame:
                self._share(value)
            if size < 4 and value is not None:  # The rest of the register stays.
                old = self.registers.get(register, -1)
                whole = 0 <= old < 1 << 32 and instruction.op0_register not in _HIGH_BYTES
                value = old >> 8 * size << 8 * size | value if whole else None
            self._set(register, value if register else None)
            return
        self._share(value)
        self._keep(self._store(instruction, size), value, size)

    def _store(self, instruction: Instruction, size: int) -> int | None:
        address = self._address(instruction)
        if address is None and self._uses_stack(instruction):
            self.slots.clear()
        self._stored(address, size)
        return address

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
