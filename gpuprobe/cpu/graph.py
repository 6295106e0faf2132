"""The call graph under a file's roots: which functions hold instructions above the baseline."""

from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple

from gpuprobe.cpu.code import AddressSpace, Code, addresses_loaded, stub_slot
from gpuprobe.cpu.opcodes import FLOWS, NEEDS, UNSEEN, ControlFlow, classify, decode, iced

_CALL, _JUMP, _BRANCH = int(ControlFlow.CALL), int(ControlFlow.JUMP), int(ControlFlow.BRANCH)
_INDIRECT_CALL, _INDIRECT_JUMP = int(ControlFlow.INDIRECT_CALL), int(ControlFlow.INDIRECT_JUMP)
_CPUID, _EXTENSION = int(ControlFlow.CPUID), int(ControlFlow.EXTENSION)
_LISTED, _UNLISTED = 1 << 20, 1 << 12
"""Bytes decoded at once of a function that the unwind table lists, and of other code. Longer code
is cut into parts, of which each leads to the next."""
_TABLE_WORDS, _LOOP_BYTES = 32, 128
_MOST_OPEN = 32


class DecodedFunction(NamedTuple):
    """A function's calls, and its instructions above the baseline."""

    callees: tuple[int, ...]
    """Where its direct calls, and its jumps to other code, lead."""
    size: int = 0
    sites: dict[str, int] | None = None
    """For each feature, the first instruction that needs it."""
    cpuid: bool = False
    loops: tuple[int, ...] = ()
    """The ends of short loops that call through a pointer."""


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
        """Functions that run CPUID."""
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
        if slot := stub_slot(body, address):
            target = code.target(slot)[0]
            return DecodedFunction((target,) if target else ())
        return _sweep(code, address, body, listed, cut=len(body) == most)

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
                first = max(address, end - 2 * _LOOP_BYTES)
                for start in addresses_loaded(code.read(first, end - first), first):
                    found += _pointers_in(code, start)
                    if (table := code.constant(start, 8)) and not code.is_text(table):
                        found += _pointers_in(code, table)  # Its address was in the GOT.
            self.tables[address] = tuple(dict.fromkeys(found))
        return self.tables.get(address, ())

    def data_used(self, address: int) -> list[int]:
        """The addresses that a function names relative to its own."""
        code = self.space.at(address)
        body = code.read(address, self.functions[address].size) if code else b""
        used = (each for each in decode(body, address) if each.is_ip_rel_memory_operand)
        return list(dict.fromkeys(each.ip_rel_memory_address for each in used))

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
        if pointer and code.is_text(pointer):
            misses = 0
            yield pointer
        elif (misses := misses + 1) > 3:
            return


def _sweep(code: Code, start: int, body: bytes, listed: bool, *, cut: bool) -> DecodedFunction:
    """Decodes from `start` until control leaves and no branch leads further. The hot loop."""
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
                loops += [instruction.ip] if instruction.ip - target < _LOOP_BYTES else []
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
                    callees += [instruction.ip] if end - instruction.ip < 15 else []
                break
    else:
        callees += [end] if cut else []
    size = instruction.next_ip - start if instruction else 0
    return DecodedFunction(tuple(dict.fromkeys(callees)), size, sites or None, cpuid, tuple(loops))
