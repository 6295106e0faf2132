"""The call graph under a file's roots: which functions hold instructions above the baseline."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from gpuprobe.cpu.code import AddressSpace, Code
from gpuprobe.cpu.flow import LOOP_BYTES, DecodedFunction

_LISTED, _UNLISTED = 1 << 20, 1 << 12
"""Bytes decoded at once of a function that the unwind table lists, and of other code. Longer code
is cut into parts, of which each leads to the next."""
_TABLE_WORDS = 32
_MOST_OPEN = 32


_NOTHING = DecodedFunction(())


class Reachable(NamedTuple):
    """The functions that some roots lead to."""

    callers: dict[int, int | None]
    """Each function that was reached, with the first to call it."""
    capped: bool


class Graph:
    """The call graph of a run's files, in which each function is decoded once."""

    def __init__(self, space: AddressSpace) -> None:
        self.space = space
        self.functions: dict[int, DecodedFunction] = {}
        self.tables: dict[int, tuple[int, ...]] = {}
        """Functions that one may call through a table of pointers: a guess, for proofs to try."""
        self.cpuid_functions: list[int] = []
        """Functions with an instruction that asks the CPU."""
        self._baseline_only: set[int] = set()
        """Functions from which nothing above the baseline can be reached."""

    def reach(self, roots: Iterable[int], budget: int) -> Reachable:
        """Breadth first, so that a cap of `budget` bytes of code costs the deepest calls."""
        functions, plain = self.functions, self._baseline_only
        callers: dict[int, int | None] = dict.fromkeys(roots)
        queue = deque(callers)
        opened: set[Code] = set()
        with ExitStack() as stack:
            while queue and budget > 0:
                address = queue.popleft()
                function = functions.get(address)
                if function is None:
                    code = self.space.at(address)
                    if code and code not in opened and len(opened) < _MOST_OPEN:
                        opened.add(code)
                        stack.enter_context(code.elf.source)
                    function = functions[address] = self._read(code, address) if code else _NOTHING
                    if function.cpuid:
                        self.cpuid_functions.append(address)
                budget -= function.size + 32
                callees = function.callees
                if function.loops and self._near_root(address, callers):
                    callees += self._table(address)
                for callee in callees:
                    if callee not in callers and callee not in plain:
                        callers[callee] = address
                        queue.append(callee)
        for address in queue:
            del callers[address]
        if not queue:
            holders = [each for each in callers if functions[each].sites]
            plain.update(callers.keys() - self.leading_to(holders, callers))
        return Reachable(callers, bool(queue))

    def _read(self, code: Code, address: int) -> DecodedFunction:
        before, after = code.functions.around(address - code.base)
        start = code.base + (before or 0)
        listed = start == address
        most = _LISTED if listed else _UNLISTED
        size = most if after is None else min(most, max(0, code.base + after - address))
        outer = self.functions.get(start)
        if outer and address < start + outer.size:
            return DecodedFunction((start,))  # A function's cold part jumps back into it.
        body = code.read(address, size)
        if slot := code.patterns.stub_slot(body, address):
            target = code.target(slot)[0]
            return DecodedFunction((target,) if target else ())
        return code.decoder.sweep(code, address, body, listed, len(body) == most)

    @staticmethod
    def _near_root(address: int, callers: dict[int, int | None]) -> bool:
        """Deeper down, what looks like a table is nearly always a class's virtual functions."""
        caller = callers[address]
        return caller is None or (above := callers[caller]) is None or callers[above] is None

    def _table(self, address: int) -> tuple[int, ...]:
        code = self.space.at(address)
        if code and address not in self.tables:
            found: list[int] = []
            for end in self.functions[address].loops:
                first = max(address, end - 2 * LOOP_BYTES)
                for start in code.patterns.addresses_loaded(code.read(first, end - first), first):
                    found += _pointers_in(code, start)
                    if (table := code.constant(start, 8)) and not code.is_text(table):
                        found += _pointers_in(code, table)  # Its address was in the GOT.
            self.tables[address] = tuple(dict.fromkeys(found))
        return self.tables.get(address, ())

    def data_used(self, address: int) -> list[int]:
        """The addresses that a function names relative to its own."""
        if (code := self.space.at(address)) is None:
            return []
        body = code.read(address, self.functions[address].size)
        return list(dict.fromkeys(code.decoder.data_used(code, address, body)))

    def leading_to(self, targets: Iterable[int], among: Iterable[int]) -> set[int]:
        """The targets, and the functions from which one can be reached."""
        found, pending = set(), list(targets)
        callers: dict[int, list[int]] = {}
        for address in among if pending else ():
            for callee in self.functions[address].callees + self.tables.get(address, ()):
                callers.setdefault(callee, []).append(address)
        while pending:
            if (address := pending.pop()) not in found:
                found.add(address)
                pending += callers.get(address, ())
        return found


def _pointers_in(code: Code, table: int) -> Iterator[int]:
    misses = 0
    for slot in range(table, table + 8 * _TABLE_WORDS, 8):
        pointer = code.constant(slot, 8)
        if pointer and code.may_be_function(pointer):
            misses = 0
            yield pointer
        elif (misses := misses + 1) > 3:
            return
