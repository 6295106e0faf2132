"""Constants followed through the integer instructions of AArch64."""

from __future__ import annotations

import operator

from gpuprobe.cpu.aarch64.words import Instruction, relative_address, signed_field
from gpuprobe.cpu.frame import ALL, Condition, Frame, on_stack, signed

_SP = 31
"""As an operand, 31 is the stack pointer in some places and zero in the others."""
_CONDITIONS = (
    *(Condition.EQUAL, Condition.UNEQUAL, Condition.NOT_BELOW, Condition.BELOW),
    *(Condition.NEGATIVE, Condition.NOT_NEGATIVE, None, None),
    *(Condition.ABOVE, Condition.NOT_ABOVE, Condition.NOT_LESS, Condition.LESS),
    *(Condition.GREATER, Condition.NOT_GREATER, None, None),
)
_LOGIC = (operator.and_, operator.or_, operator.xor, operator.and_)
_LONGEST_STORE = 64


def _ones(count: int) -> int:
    return (1 << count) - 1


def _size(word: int) -> int:
    return 8 if word >> 31 else 4


def _bit_pattern(word: int) -> int | None:
    """The immediate of a logical instruction: a rotated run of ones, repeated."""
    length = (word >> 16 & 64 | ~word >> 10 & 63).bit_length() - 1
    if length < 1:
        return None
    width = 1 << length
    run, turn = _ones((word >> 10 & width - 1) + 1), word >> 16 & width - 1
    return ((run >> turn | run << width - turn) & _ones(width)) * (ALL // _ones(width))


class State(Frame):
    """A frame of the AAPCS64. An address in it is shared once it is stored, passed or forgotten."""

    __slots__ = ()
    STACK_POINTER, RESULT, PUSHED = _SP, 0, 0
    ARGUMENTS = tuple(range(8))
    CLOBBERED = (*range(19), 30)

    def branch(self, instruction: Instruction) -> bool | None:
        word = instruction.word
        if word >> 24 == 0x54:
            return self._condition(word & 15)
        one_bit = word >> 25 & 1
        value = self._number(word & 31, _size(word))
        if value is None:
            return None
        if one_bit:
            value &= 1 << (word >> 26 & 32 | word >> 19 & 31)
        return bool(value) == bool(word >> 24 & 1)

    def assume(self, branch: Instruction, taken: bool) -> None:
        word = branch.word
        if word & 0xFF00000F == 0x54000000 + (not taken):
            self._learn_equal(self.compared)
        elif word >> 24 == 0xB4 + (not taken) and word & 31 != _SP:
            self._learn_equal((self.registers.get(word & 31, 0), 0, 8))

    def destination(self, instruction: Instruction) -> int | None:
        return self._read(instruction.word >> 5 & 31)

    def step(self, instruction: Instruction) -> None:
        word = instruction.word
        if word & 0x0A000000 == 0x08000000:
            self._access(word)
        elif word & 0x1F000000 == 0x10000000:
            self._write(word & 31, relative_address(word, instruction.ip) & ALL)
        elif word & 0x1F800000 == 0x11000000:
            self._add(word, (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1), stack=True)
        elif word & 0x1F200000 == 0x0B000000:
            self._add(word, self._shifted(word), stack=False)
        elif word & 0x1FE00000 == 0x0B200000:
            self._add(word, self._extended(word, word >> 10 & 7), stack=True)
        elif word & 0x1F800000 == 0x12000000:
            self._logic(word, _bit_pattern(word), stack=True)
        elif word & 0x7FE0FFE0 == 0x2A0003E0:  # mov
            self._write(word & 31, self._read(word >> 16 & 31, _size(word)))
        elif word & 0x1F000000 == 0x0A000000:
            right = self._shifted(word)
            self._logic(word, right ^ ALL if right is not None and word >> 21 & 1 else right)
        elif word & 0x1F800000 == 0x12800000:
            self._move_wide(word)
        elif word & 0x3F800000 == 0x13000000:
            self._bit_field(word)
        elif word & 0x3FE00800 == 0x1A800000:
            self._select(word)
        elif word & 0x3FE00410 == 0x3A400000 and self._condition(word >> 12 & 15):
            # `ccmp` and `ccmn`, which then compare. Otherwise the flags are forgotten.
            field = word >> 16 & 31
            right = field if word >> 11 & 1 else self._number(field, _size(word))
            self._add(word | _SP, right, stack=False)
        else:
            self._forget(word)

    def _read(self, register: int, size: int = 8, *, stack: bool = False) -> int | None:
        value = 0 if register == _SP and not stack else self.registers.get(register)
        return value if size == 8 else self._part(value, size)

    def _number(self, register: int, size: int, *, stack: bool = False) -> int | None:
        """As `_read`, but no token."""
        value = self._read(register, size, stack=stack)
        return value if value is not None and value >= 0 else None

    def _write(self, register: int, value: int | None, *, stack: bool = False) -> None:
        if register != _SP or stack:
            self._set(register, value)

    def _discard(self, register: int) -> None:
        """An instruction may have written it, or may not."""
        self._share(self._read(register))
        self._write(register, None)

    def _lose(self, *sources: int) -> None:
        """Something unknown was made of these registers, and may point anywhere in the frame."""
        if any(on_stack(self._read(each)) for each in sources):
            self.shared = 0

    def _condition(self, code: int) -> bool | None:
        condition = _CONDITIONS[code]
        return self._holds(condition) if condition else None

    def _shifted(self, word: int) -> int | None:
        size, kind, amount = _size(word), word >> 22 & 3, word >> 10 & 63
        value = self._number(word >> 16 & 31, size)
        if value is None or not amount:
            return value
        if self._is_address(value) or kind == 3:
            return None
        shifted = (value << amount, value >> amount, signed(value, size) >> amount)[kind]
        return shifted & _ones(8 * size)

    def _extended(self, word: int, amount: int) -> int | None:
        size = 1 << (word >> 13 & 3)
        value = self._number(word >> 16 & 31, size)
        if value is None:
            return None
        return (signed(value, size) if word >> 15 & 1 else value) << amount & ALL

    def _add(self, word: int, right: int | None, *, stack: bool) -> None:
        target, source, size = word & 31, word >> 5 & 31, _size(word)
        subtracts, flags, mask = word >> 30 & 1, word >> 29 & 1, _ones(8 * size)
        left, result = self._read(source, size, stack=stack), None
        if left is not None and left >= 0 and right is not None:
            result = (left - right if subtracts else left + right) & mask
        elif not (flags and target == _SP):
            self._lose(source, word >> 16 & 31)
            if stack and source == _SP:
                self.shared = 0
        if flags:
            # Adding sets the flags as subtracting the negative does, but for two values.
            self.compared = None
            if left is not None and right is not None and (subtracts or right & mask >> 1):
                self.compared = left, (right if subtracts else -right) & mask, size
        self._write(target, result, stack=stack and not flags)

    def _logic(self, word: int, right: int | None, *, stack: bool = False) -> None:
        source, size, kind = word >> 5 & 31, _size(word), word >> 29 & 3
        left, result, mask = self._part(self._read(source), size), None, _ones(8 * size)
        if left is not None and right is not None and (stack or not self._is_address(right)):
            result = _LOGIC[kind](left, right) & mask
        else:
            self._lose(source, _SP if stack else word >> 16 & 31)
        if kind == 3:
            # This clears the carry, as subtracting from zero does.
            negated = None if result in (None, 1 << 8 * size - 1) else -(result or 0) & mask
            self.compared = None if negated is None else (0, negated, size)
        self._write(word & 31, result, stack=stack and kind != 3)

    def _move_wide(self, word: int) -> None:
        size, kind, shift = _size(word), word >> 29 & 3, 16 * (word >> 21 & 3)
        value = (word >> 5 & 0xFFFF) << shift
        if kind == 3:
            old = self._part(self._read(word & 31), size)
            self._lose(word & 31)
            self._write(word & 31, None if old is None else old & ~(0xFFFF << shift) | value)
        else:
            self._write(word & 31, (value if kind else ~value) & _ones(8 * size))

    def _bit_field(self, word: int) -> None:
        """`ubfm` and `sbfm`: shifts and extensions."""
        size, low, high = _size(word), word >> 16 & 63, word >> 10 & 63
        value = self._part(self._read(word >> 5 & 31), size)
        if value is not None and max(low, high) < 8 * size:
            value &= _ones(high + 1)
            value = value if word >> 30 & 1 else signed_field(value, 0, high + 1)
            value = (value >> low if high >= low else value << 8 * size - low) & _ones(8 * size)
            self._write(word & 31, value)
        else:
            self._lose(word >> 5 & 31)
            self._write(word & 31, None)

    def _select(self, word: int) -> None:
        """`csel`, `csinc`, `csinv` and `csneg`."""
        size, holds = _size(word), self._condition(word >> 12 & 15)
        value = None if holds is None else self._read(word >> (5 if holds else 16) & 31, size)
        if not holds and word & 0x40000400:
            value = self._part(value, size)
            if value is not None:
                value = (~value if word >> 30 & 1 else value) + (word >> 10 & 1) & _ones(8 * size)
        if value is None:
            self._lose(word >> 5 & 31, word >> 16 & 31)
        self._write(word & 31, value)

    def _access(self, word: int) -> None:
        """A load or a store."""
        first, base, vector = word & 31, word >> 5 & 31, word >> 26 & 1
        if word & 0x3A000000 == 0x28000000 and word >> 30 != 3 and (vector or ~word >> 30 & 1):
            size, mode = 4 << (word >> 30 if vector else word >> 31), word >> 23 & 3
            address = self._indexed(base, size * signed_field(word, 15, 7), mode)
            for register in (first, word >> 10 & 31):
                self._transfer(base, address, None if vector else register, size, word >> 22 & 1)
                address = address and address + size
            return
        size, kind = 1 << (word >> 30), word >> 22 & 3
        if vector:
            size, kind = 16 if kind & 2 else size, kind & 1
        if word & 0x3B000000 == 0x39000000:
            address = self._indexed(base, size * (word >> 10 & 0xFFF), 0)
        elif word & 0x3B200000 == 0x38000000:
            address = self._indexed(base, signed_field(word, 12, 9), word >> 10 & 3)
        elif word & 0x3B200C00 == 0x38200800:
            offset = self._extended(word, (size.bit_length() - 1) * (word >> 12 & 1))
            address = self._indexed(base, offset, 0)
            self._lose(word >> 16 & 31)
        else:
            self._forget_access(word)
            return
        if kind < 2:
            self._transfer(base, address, None if vector else first, size, kind)
        elif size < 8:  # With its sign extended. Of eight bytes it is a prefetch.
            value = self._part(None if address is None else self._load(address, size), size)
            self._write(first, value and signed(value, size) & _ones(64 if kind == 2 else 32))

    def _indexed(self, base: int, offset: int | None, mode: int) -> int | None:
        """The address. Modes 1 and 3 also move the base: after the access, and before it."""
        start = self._number(base, 8, stack=True)
        moved = None if start is None or offset is None else start + offset & ALL
        if mode & 1:
            self._write(base, moved, stack=True)
        return start if mode == 1 else moved

    def _transfer(
        self, base: int, address: int | None, register: int | None, size: int, loads: int
    ) -> None:
        """`register` is None for a vector's."""
        if not loads:
            value = None if register is None else self._read(register, size)
            self._share(value)
            self._store(base, address, size)
            self._keep(address, value, size)
        elif register is not None:
            value = None if address is None else self._load(address, size)
            self._write(register, value if size == 8 else self._part(value, size))

    def _store(self, base: int, address: int | None, size: int) -> None:
        if address is None and (base == _SP or on_stack(self.registers.get(base))):
            self.slots.clear()
        self._stored(address, size)

    def _forget_access(self, word: int) -> None:
        """Literals, exclusives, atomics, whole structures, and what later versions add."""
        first, base, status = word & 31, word >> 5 & 31, word >> 16 & 31
        if word & 0x3B000000 == 0x18000000:
            self._write(first, None)
        elif word & 0x3FA00000 == 0x08800000 or word & 0x3B200C00 == 0x38200000:
            # Load-acquire, store-release, and the atomics that write one register.
            self._share(self._read(first))
            self._share(self._read(status))
            self._store(base, self._number(base, 8, stack=True), _LONGEST_STORE)
            if word & 0x3FE00000 != 0x08800000:
                self._write(first, None)
        else:
            self._lose(first, base, status)
            self.slots.clear()
            self.compared = None
            for register in {first, base, status, min(status + 1, _SP), word >> 10 & 31}:
                self._discard(register)
            if base == _SP and word & 0x3E000000 != 0x08000000:  # It may be written back.
                self.shared = 0
                self._write(_SP, None, stack=True)

    def _forget(self, word: int) -> None:
        if word & 0xFFFFF01F in (0xD503201F, 0xD503301F):  # Hints and barriers.
            return
        target, group = word & 31, word >> 25 & 15
        if group & 7 == 7:
            # Of the SIMD and floating-point words only scalar ones set flags, and only those and
            # `umov` and `smov` write a general register.
            if word & 0x5F000000 == 0x1E000000:
                self.compared = None
            elif word & 0xBFE0EC00 != 0x0E002C00:
                self._share(self._read(word >> 5 & 31))  # `dup` and `ins` copy one.
                return
        elif word & 0x1F000000 != 0x1B000000:  # A multiply leaves the flags.
            self.compared = None
        self._lose(word >> 5 & 31, word >> 16 & 31, word >> 10 & 31)
        if group == 2 or word & 0xFFF00000 == 0xD5000000 or word >> 24 == 0xD4:
            # SVE may store, and move the stack pointer; `dc zva` and a system call store too.
            self.shared = 0
            self.slots.clear()
            target = 0 if word >> 24 == 0xD4 else target
        self._discard(target)
        if target == _SP and (word & 0xFF20F000 == 0x04205000 or group >> 1 == 4):  # addvl, addg
            self._write(_SP, None, stack=True)
