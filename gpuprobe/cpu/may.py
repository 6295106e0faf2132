"""The may walk: can direct calls reach such an instruction, past no test of the CPU?"""

from collections import deque
from collections.abc import Iterable, Iterator, Set
from functools import cached_property

from gpuprobe.cpu.architecture import Decoder
from gpuprobe.cpu.graph import Graph
from gpuprobe.cpu.runtime import CallEffect, effect_of

_GUARD_DEPTH = 3
"""Calls between a guard and the question to the CPU, PLT entries included."""
_RECORD = 64
"""Bytes from a variable that a function which asks the CPU names, in which its answers may lie."""


class Guards:
    """Tells which functions may choose their path by the CPU's features."""

    def __init__(self, graph: Graph, decoder: Decoder) -> None:
        self._graph, self._decoder = graph, decoder
        self._known: dict[tuple[int, int], bool] = {}

    @cached_property
    def _feature_variables(self) -> set[int]:
        graph, askers = self._graph, [*self._graph.cpuid_functions]
        if self._decoder.ASKS_THE_SYSTEM:
            tests = set(filter(self._is_known_cpu_test, graph.functions))
            askers += (at for at, each in graph.functions.items() if tests & set(each.callees))
        return {
            start + offset
            for function in askers
            for start in graph.data_used(function)
            if (code := graph.space.at(start)) and code.is_variable(start)
            for offset in range(-_RECORD // 4, _RECORD)
        }

    def tests_cpu(self, address: int, depth: int = _GUARD_DEPTH) -> bool:
        if (address, depth) not in self._known:
            self._known[address, depth] = self._finds_cpu_test(address, depth)
        return self._known[address, depth]

    def with_callees(self, functions: Iterable[int]) -> set[int]:
        """The guards among them, and what those call or name: OpenMP takes a loop's address."""
        graph, found = self._graph, set()
        for address in filter(self.tests_cpu, functions):
            found.add(address)
            for callee in graph.functions[address].callees:
                stub = graph.functions.get(callee)
                found.update(stub.callees if stub and not stub.size else (callee,))
            if code := graph.space.at(address):
                for used in graph.data_used(address):
                    found.add(used if code.is_text(used) else code.constant(used, 8) or used)
        return found

    def _finds_cpu_test(self, address: int, depth: int) -> bool:
        function = self._graph.functions.get(address)
        if function is None:
            return False
        if function.cpuid or self._is_known_cpu_test(address):
            return True
        variables = self._feature_variables if depth >= _GUARD_DEPTH - 1 else None
        if variables and not variables.isdisjoint(self._graph.data_used(address)):
            return True
        return depth > 0 and any(self.tests_cpu(each, depth - 1) for each in function.callees)

    def _is_known_cpu_test(self, address: int) -> bool:
        if self._graph.functions[address].size or not (code := self._graph.space.at(address)):
            return False
        slot = code.stub_slot(address)
        return slot is not None and effect_of(code.target(slot)[1]) is CallEffect.ASKS


def unguarded(
    graph: Graph, guards: Guards, root: int, suspects: Set[int], seen: set[int]
) -> Iterator[dict[str, int]]:
    """The features of each function under `root` that is not in `seen`, with their addresses."""
    queue = deque([root] if root not in seen else ())
    seen.add(root)
    while queue:
        address = queue.popleft()
        if guards.tests_cpu(address):
            continue
        function = graph.functions[address]
        if function.sites:
            yield function.sites
        for callee in function.callees:
            if callee in suspects and callee not in seen:
                seen.add(callee)
                queue.append(callee)
