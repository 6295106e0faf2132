"""Constants followed through integer instructions: enough to count a loop or index a table.

What is not known is absent, and an instruction that is not modelled forgets all that it writes.
A negative value is a token: unknown, but the same wherever it has been copied.
"""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from enum import Enum
from typing import ClassVar, Self

from gpuprobe.cpu.code import ELSEWHERE, AddressSpace
from gpuprobe.cpu.flow import Instruction

_STACK, _FRAME, ALL = 1 << 62, 1 << 32, (1 << 64) - 1
_MOST_SLOTS = 64


class Condition(Enum):
    """A relation of two compared values, and how they are read for it."""

    EQUAL = operator.eq, "unsigned"
    UNEQUAL = operator.ne, "unsigned"
    BELOW = operator.lt, "unsigned"
    NOT_ABOVE = operator.le, "unsigned"
    ABOVE = operator.gt, "unsigned"
    NOT_BELOW = operator.ge, "unsigned"
    LESS = operator.lt, "signed"
    NOT_GREATER = operator.le, "signed"
    GREATER = operator.gt, "signed"
    NOT_LESS = operator.ge, "signed"
    NEGATIVE = operator.lt, "difference"
    NOT_NEGATIVE = operator.ge, "difference"


def signed(value: int, size: int) -> int:
    return value - (value >> (8 * size - 1) << 8 * size)


def on_stack(value: int | None) -> bool:
    return value is not None and abs(value - _STACK) < _FRAME


class Frame(ABC):
    """The known registers, stack slots and flags at one point of a function."""

    __slots__ = ("compared", "registers", "shared", "slots", "space")
    STACK_POINTER: ClassVar[int]
    RESULT: ClassVar[int]
    ARGUMENTS: ClassVar[tuple[int, ...]]
    CLOBBERED: ClassVar[tuple[int, ...]]
    PUSHED: ClassVar[int]
    """The bytes that a call puts on the stack."""

    def __init__(self, space: AddressSpace, registers: dict[int, int]) -> None:
        self.space = space
        self.registers = {self.STACK_POINTER: _STACK - self.PUSHED, **registers}
        self.slots: dict[int, tuple[int, int]] = {}
        """The stack: each address with a value and its size."""
        self.shared = ALL
        """The lowest stack address that other code may know of, and so write from."""
        self.compared: tuple[int, int, int] | None = None
        """Two values and their size, where the flags are those of comparing them."""

    def copy(self) -> Self:
        twin = type(self)(self.space, {})
        twin.registers, twin.slots = self.registers.copy(), self.slots.copy()
        twin.shared, twin.compared = self.shared, self.compared
        return twin

    def meet(self, other: Frame) -> bool:
        """Keeps only what `other` knows too. Says whether that lost anything."""
        before = (len(self.registers), len(self.slots), self.shared, self.compared)
        for _, value in self.registers.items() ^ other.registers.items():
            self._share(value)
        self.registers = dict(self.registers.items() & other.registers.items())
        self.slots = dict(self.slots.items() & other.slots.items())
        self.shared = min(self.shared, other.shared)
        self.compared = self.compared if self.compared == other.compared else None
        return before != (len(self.registers), len(self.slots), self.shared, self.compared)

    def arguments(self) -> tuple[tuple[int, int], ...]:
        """Those that mean the same in a callee's frame."""
        values = ((each, self.registers.get(each, -1)) for each in self.ARGUMENTS)
        return tuple((each, value) for each, value in values if value >= 0 and not on_stack(value))

    def called(self, at: int, result: int | None = None) -> None:
        """The call at this address has returned."""
        for register in self.CLOBBERED:
            self._share(self.registers.pop(register, None))
        self._replace(-at, None)
        self.registers[self.RESULT] = -at if result is None else result
        self.compared = None
        self._stored(None, 0)

    def made_string(self, at: int, *, from_text: bool) -> None:
        """The call at this address has constructed a std::string, which is one pointer."""
        string, text = (self.registers.get(each, -1) for each in self.ARGUMENTS[:2])
        filled = from_text and text > 0 and not on_stack(text) and self._load(text, 1)
        for register in self.CLOBBERED:
            self.registers.pop(register, None)
        self.called(at)
        self._stored(string if string > 0 else None, 8)
        if filled:
            self._keep(string, ELSEWHERE + _FRAME + at % _FRAME * 64, 8)

    @abstractmethod
    def step(self, instruction: Instruction) -> None:
        """Runs an instruction that goes on to the next."""

    @abstractmethod
    def branch(self, instruction: Instruction) -> bool | None:
        """Runs a conditional jump. Says whether it is taken, if that is known."""

    @abstractmethod
    def assume(self, branch: Instruction, taken: bool) -> None:
        """Learns from the way that an undecided jump goes: `if (!module) return module;`."""

    @abstractmethod
    def destination(self, instruction: Instruction) -> int | None:
        """Where an indirect call or jump goes."""

    def _holds(self, condition: Condition) -> bool | None:
        if self.compared is None:
            return None
        left, right, size = self.compared
        if left < 0 or right < 0:
            return None
        relation, reading = condition.value
        if reading == "difference":
            left, right = signed((left - right) % (1 << 8 * size), size), 0
        elif reading == "signed":
            left, right = signed(left, size), signed(right, size)
        return bool(relation(left, right))

    def _learn_equal(self, compared: tuple[int, int, int] | None) -> None:
        if compared and compared[0] < 0 <= compared[1] and compared[2] == 8:
            self._replace(compared[0], compared[1])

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

    def _is_address(self, value: int) -> bool:
        elsewhere = -_FRAME < value - ELSEWHERE < 128 * _FRAME
        return elsewhere or on_stack(value) or self.space.at(value) is not None

    def _part(self, value: int | None, size: int) -> int | None:
        """Part of a token is unknown, and so is part of an address, whose base is made up."""
        if value is None or value < 0 or self._is_address(value):
            return None
        return value & (1 << 8 * size) - 1

    def _load(self, address: int, size: int) -> int | None:
        if on_stack(address):
            held, held_size = self.slots.get(address, (0, 0))
            return held if held_size >= size > 0 else None
        code = self.space.at(address)
        return code.constant(address, size) if code else None

    def _share(self, value: int | None) -> None:
        """This value goes where other code may come by it."""
        if value and on_stack(value):
            self.shared = min(self.shared, value)

    def _keep(self, address: int | None, value: int | None, size: int) -> None:
        if address and value is not None and on_stack(address) and len(self.slots) < _MOST_SLOTS:
            self.slots[address] = value, size

    def _stored(self, address: int | None, size: int) -> None:
        first, end = (self.shared, ALL) if address is None else (address, address + size)
        for each in [at for at, held in self.slots.items() if at < end and at + held[1] > first]:
            del self.slots[each]
