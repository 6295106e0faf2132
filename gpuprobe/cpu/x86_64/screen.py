"""A search for AVX-512 in the bytes of the load path, for CPUs that lack nothing else.

Such CPUs are common and such code is rare, so decoding is kept for the roots that this picks out.
"""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from gpuprobe.cpu.code import AddressSpace, Code
from gpuprobe.cpu.x86_64.patterns import stub_slot


def _any_of(values: Iterable[int]) -> bytes:
    return b"[" + re.escape(bytes(values)) + b"]"


# An EVEX prefix (Intel SDM volume 2A, 2.7) with no mask but k1 and no source above register 15, as
# any function that uses AVX-512 has one. The opcodes left out are what usually follows the byte
# 0x48 in ordinary code.
_EVEX = re.compile(
    b"\x62"
    + _any_of(byte for byte in range(256) if byte & 15 in (1, 2, 3))
    + _any_of(byte for byte in range(256) if byte & 4)
    + _any_of(byte for byte in range(256) if byte & 0x0E == 8 and byte & 0x81 != 0x80)
    + rb"[^\x80-\x87\x89\x8b\x8d\xc7]"
)
_CALL = re.compile(rb"\xe8(...[\x00-\x0f\xf0-\xff])", re.DOTALL)
_JUMP = re.compile(rb"(?:\xe9|\xff[\x15\x25])(...[\x00-\x0f\xf0-\xff])", re.DOTALL)

_BUDGET = 400
"""Calls looked at in one file, past its roots' own code."""
_FUNCTION = 4
"""What reading a function or binding a symbol costs, in calls."""
_THUNK = 48
"""A root this short only calls the real initialiser, which is searched at no charge."""
_LISTED, _UNLISTED, _GAP = 1 << 20, 512, 1 << 12
_MOST_BYTES = 64 << 20
_SAMPLE, _SAMPLE_HITS = 24, 3


class ScreenResult(NamedTuple):
    """What a search of the bytes for AVX-512 found."""

    suspects: dict[int, int]
    """Functions whose bytes look like AVX-512, each with a root that leads to it."""
    whole: bool
    """Every direct call was followed."""


def screen(space: AddressSpace, code: Code, roots: Iterable[int]) -> ScreenResult:
    """All of the roots' own code, and then their calls, breadth first, within a budget."""
    origins = {root: root for root in roots}
    ends = {root: _end(code, root) for root in origins}
    for root in [root for root, end in ends.items() if end - root <= _THUNK]:
        for callee in _callees(code, root, code.read(root, ends[root] - root), _THUNK)[0]:
            if callee and callee not in origins and code.is_text(callee):
                origins[callee], ends[callee] = root, _end(code, callee)
    if sum(ends.values()) - sum(ends) > _MOST_BYTES:
        return ScreenResult({}, whole=False)
    suspects = {each: origins[each] for each in _in_bulk(code, ends)}
    queue, budget = deque(sorted(ends, key=lambda each: ends[each] - each)[:_BUDGET]), _BUDGET
    while queue and budget > 0:
        address = queue.popleft()
        if (holder := space.at(address)) is None:
            continue
        body = holder.read(address, _end(holder, address) - address)
        if slot := stub_slot(body, address):
            callees, cost = [holder.target(slot)[0]], 0
        else:
            callees, cost = _callees(holder, address, body, budget)
            if address not in ends and _EVEX.search(body):
                suspects[address] = origins[address]
        budget -= cost + _FUNCTION
        for callee in callees:
            if callee and callee not in origins:
                origins[callee] = origins[address]
                queue.append(callee)
    return ScreenResult(suspects, whole=budget > 0)


def _end(code: Code, address: int) -> int:
    before, after = code.functions.around(address - code.base)
    most = address + (_LISTED if before == address - code.base else _UNLISTED)
    if after is None and (last := code.functions.extent(address - code.base)):
        after = last[1]
    return code.base + after if after and address < code.base + after < most else most


def _in_bulk(code: Code, ends: dict[int, int]) -> Iterator[int]:
    """The functions that match. Linkers put constructors side by side: few reads get them all."""
    starts, spans = sorted(ends), [[0, 0]]
    for start in starts:
        if start > spans[-1][1] + _GAP or start > spans[-1][0] + _LISTED:
            spans.append([start, 0])
        spans[-1][1] = max(spans[-1][1], ends[start])
    for first, end in spans[1:]:
        for match in _EVEX.finditer(code.read(first, end - first)):
            start = starts[bisect_right(starts, first + match.start()) - 1]
            if first + match.start() < ends[start]:
                yield start


def _callees(code: Code, address: int, body: bytes, most: int) -> tuple[list[int | None], int]:
    """What looks like a call or a jump out of `body`, and how many of those were looked at."""
    matches = list(islice(chain(_CALL.finditer(body), _JUMP.finditer(body)), most))
    found: dict[int | None, None] = {}
    for match in matches:
        target = address + match.end() + int.from_bytes(match[1], "little", signed=True)
        if match[0][0] == 0xFF:
            found[code.target(target)[0]] = None
        elif not address <= target < address + len(body) and code.is_text(target):
            found[target] = None
    return list(found), len(matches)


def looks_wide(code: Code) -> bool:
    """Whether enough of a few functions hold AVX-512 for the shares to be worth taking."""
    bodies = (code.body(start, 1024) for start in code.sample(_SAMPLE))
    return sum(_EVEX.search(body) is not None for body in bodies) >= _SAMPLE_HITS
