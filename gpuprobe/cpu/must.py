"""The must walk: does every path from a root meet an instruction that the CPU lacks?

It looks for one path that escapes, depth first. Whatever it cannot follow counts as an escape, so
that a proof stands; a path that aborts, throws to nobody or fails the import is none.
"""

from collections.abc import Iterator, Set
from itertools import islice
from typing import NamedTuple

from gpuprobe.cpu.architecture import decoder_for, features_for
from gpuprobe.cpu.code import AddressSpace, Code
from gpuprobe.cpu.flow import ControlFlow, Instruction
from gpuprobe.cpu.frame import Frame
from gpuprobe.cpu.roots import Root, RootKind
from gpuprobe.cpu.runtime import GUARD_ACQUIRE, CallEffect, effect_of
from gpuprobe.cpu.unwind import Catch

_DEEPEST_CALL = 100
_MOST_ROUNDS = 300
"""How often a loop is run with its counter known, before the counter is given up."""
_BLOCK = 512
_FAILED = {RootKind.MODULE_INIT: (0,), RootKind.MODULE_EXEC: (0xFFFFFFFF, (1 << 64) - 1)}

Arguments = tuple[tuple[int, int], ...]


class Blocked(NamedTuple):
    """A proof that no path through a function returns."""

    hits: dict[str, int]
    """The features at which its paths end, each with an instruction's address."""
    throws: bool
    """An exception may leave it first."""
    fails_import: bool = False
    """Some path returns Python's mark of failure."""


class _Escape(Exception):
    """A path gets through, or cannot be followed."""


class MustWalk:
    """Proves that roots reach a missing instruction, within a budget of steps."""

    def __init__(
        self, space: AddressSpace, machine: str, lacking: Set[str], suspects: Set[int], budget: int
    ) -> None:
        self.space, self.lacking = space, lacking
        self.decoder, self.in_order = decoder_for(machine), features_for(machine).in_order
        self.suspects = suspects
        """The functions that lead to such an instruction. Calls of others are taken to return."""
        self.budget = budget
        """Instructions left. Below zero, every path escapes."""
        self._results: dict[tuple[int, Arguments], Blocked | None] = {}
        self._callees: dict[int, tuple[int | None, bytes]] = {}
        self._extents: dict[int, tuple[int, list[Catch]]] = {}
        self._local_statics: dict[Code, bool] = {}

    def has_local_statics(self, code: Code) -> bool:
        if code not in self._local_statics:
            self._local_statics[code] = GUARD_ACQUIRE in code.elf.strings
        return self._local_statics[code]

    def prove(self, root: Root) -> Blocked | None:
        blocked = _Search(self, 0, _FAILED.get(root.kind, ())).run(root.address, ())
        return blocked if blocked and blocked.hits else None

    def call(self, address: int, arguments: Arguments, depth: int) -> Blocked | None:
        key = (address, arguments)
        if key not in self._results and depth < _DEEPEST_CALL:
            self._results[key] = None  # A call of itself is taken to return.
            self._results[key] = _Search(self, depth, ()).run(address, arguments)
        return self._results.get(key)

    def callee(self, address: int) -> tuple[int | None, bytes]:
        """Where a call of `address` arrives, past a PLT entry, and its name if it has one."""
        if address not in self._callees:
            code = self.space.at(address)
            slot = code.stub_slot(address) if code else None
            through = code.target(slot, exact=True) if code and slot else None
            self._callees[address] = through or (address, b"")
        return self._callees[address]

    def frame(self, code: Code, address: int) -> tuple[int, list[Catch]]:
        """The end of the function around `address`, or 0, and its `try` blocks."""
        start = code.base + (code.functions.around(address - code.base)[0] or 0)
        if start not in self._extents:
            extent = code.functions.extent(start - code.base)
            catches = code.functions.catches(start - code.base)
            self._extents[start] = (code.base + extent[1] if extent else 0), catches
        return self._extents[start]

    def instructions(self, address: int) -> Iterator[Instruction]:
        """Straight on from `address`, for as long as there is code."""
        code = self.space.at(address)
        while code and (data := code.read(address, _BLOCK)):
            last = address + (_BLOCK - self.decoder.LONGEST if len(data) == _BLOCK else len(data))
            start = address
            for instruction in self.decoder.decode(data, address):
                if instruction.ip >= last:
                    break
                self.budget -= 1
                if self.budget < 0:
                    return
                address = instruction.next_ip
                yield instruction
            if address == start:  # Too few bytes are left for an instruction.
                return


class _Search:
    """The paths through one call of one function."""

    def __init__(self, walk: MustWalk, depth: int, failures: tuple[int, ...]) -> None:
        self._walk, self._depth, self._failures = walk, depth, failures
        self._decoder = walk.decoder
        self._pending: list[tuple[int, Frame]] = []
        self._joined: dict[int, Frame] = {}
        self._rounds: dict[int, int] = {}
        self._hits: dict[str, int] = {}
        self._throws = self._fails_import = False

    def run(self, address: int, arguments: Arguments) -> Blocked | None:
        self._pending.append((address, self._decoder.State(self._walk.space, dict(arguments))))
        try:
            while self._pending:
                self._follow(*self._pending.pop())
        except _Escape:
            return None
        return Blocked(self._hits, self._throws, self._fails_import)

    def _follow(self, address: int, state: Frame) -> None:
        for instruction in self._walk.instructions(address):
            flow = self._decoder.flow_of(instruction)
            if flow == ControlFlow.EXTENSION and (
                lacks := self._decoder.needs_of(instruction) & self._walk.lacking
            ):
                self._hits.setdefault(self._walk.in_order(lacks)[0], instruction.ip)
                return
            if flow in (ControlFlow.NEXT, ControlFlow.EXTENSION, ControlFlow.CPUID):
                state.step(instruction)
            elif flow in (ControlFlow.CALL, ControlFlow.INDIRECT_CALL):
                if not self._call(instruction, state) or self._ends_function(instruction):
                    return
            elif flow == ControlFlow.INVALID:
                break
            else:
                self._leave(flow, instruction, state)
                return
        raise _Escape

    def _leave(self, flow: int, instruction: Instruction, state: Frame) -> None:
        if flow == ControlFlow.BRANCH:
            self._branch(instruction, state)
        elif flow == ControlFlow.RETURN:
            if state.registers.get(state.RESULT) not in self._failures:
                raise _Escape
            self._fails_import = True
        elif flow != ControlFlow.TRAP:
            target, name = self._target(instruction, state)
            if target is not None and not name:
                self._go(target, state, decided=True)
            elif self._call(instruction, state):
                raise _Escape

    def _branch(self, instruction: Instruction, state: Frame) -> None:
        ways = {True: instruction.near_branch_target, False: instruction.next_ip}
        taken = state.branch(instruction)
        if taken is None:
            # A function-local static is set up now, or was before: its code runs either way.
            taken = next((way for way, start in ways.items() if self._takes_guard(start)), None)
        if taken is not None:
            self._go(ways[taken], state, decided=True)
            return
        for way, start in ways.items():
            twin = state.copy()
            twin.assume(instruction, way)
            self._go(start, twin, decided=False)

    def _go(self, address: int, state: Frame, *, decided: bool) -> None:
        """Paths that meet are followed again only with less known, so the search ends."""
        rounds = self._rounds[address] = self._rounds.get(address, 0) + 1
        if rounds > (_MOST_ROUNDS if decided else 2):
            joined = self._joined.setdefault(address, state)
            if joined is not state and not joined.meet(state):
                return
            state = joined.copy()
        self._pending.append((address, state))

    def _takes_guard(self, address: int, jumps: int = 1) -> bool:
        code = self._walk.space.at(address)
        if code is None or not self._walk.has_local_statics(code):
            return False
        for instruction in islice(self._walk.instructions(address), 12):
            flow = self._decoder.flow_of(instruction)
            if flow == ControlFlow.JUMP:
                return jumps > 0 and self._takes_guard(instruction.near_branch_target, jumps - 1)
            if flow in (ControlFlow.CALL, ControlFlow.INDIRECT_CALL):
                blank = self._decoder.State(self._walk.space, {})
                return self._target(instruction, blank)[1] == GUARD_ACQUIRE
            if flow not in (ControlFlow.NEXT, ControlFlow.EXTENSION):
                break
        return False

    def _target(self, instruction: Instruction, state: Frame) -> tuple[int | None, bytes]:
        if target := instruction.near_branch_target:
            return self._walk.callee(target)
        code = self._walk.space.at(instruction.ip)
        if code and (slot := self._decoder.slot_of(instruction)) is not None:
            return code.target(slot, exact=True) if code.is_bound(slot) else (None, b"")
        target = state.destination(instruction)
        return self._walk.callee(target) if target and target > 0 else (None, b"")

    def _call(self, instruction: Instruction, state: Frame) -> bool:
        """Whether the call may return."""
        target, name = self._target(instruction, state)
        effect = effect_of(name)
        if effect is CallEffect.ESCAPES:
            raise _Escape
        blocked = None
        if target is not None and target in self._walk.suspects:
            blocked = self._walk.call(target, state.arguments(), self._depth + 1)
        if blocked:
            self._hits = blocked.hits | self._hits
        if effect in (CallEffect.MAKES_STRING, CallEffect.COPIES_STRING):
            state.made_string(instruction.ip, from_text=effect is CallEffect.MAKES_STRING)
        else:
            state.called(instruction.ip, 1 if name == GUARD_ACQUIRE else None)
        if effect is not CallEffect.ENDS and (blocked is None or blocked.throws):
            self._throw(instruction.ip, state)
        return blocked is None and effect not in (CallEffect.ENDS, CallEffect.THROWS)

    def _throw(self, address: int, state: Frame) -> None:
        self._throws = True
        code = self._walk.space.at(address)
        for catch in self._walk.frame(code, address)[1] if code else ():
            if code and catch.start <= address - code.base < catch.end:
                caught = state.copy()
                caught.registers.pop(state.RESULT, None)
                self._go(code.base + catch.handler, caught, decided=False)

    def _ends_function(self, call: Instruction) -> bool:
        """Compilers put nothing after a call that cannot return."""
        code = self._walk.space.at(call.ip)
        return code is not None and self._walk.frame(code, call.ip)[0] == call.next_ip
