"""How much following one import may cost: in steps, time, effort and stack."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from gpuprobe.model import limits

_T = TypeVar("_T")
_F = TypeVar("_F", bound=Callable[..., object])


class Effort(NamedTuple):
    """How far the code of one module is followed."""

    call_depth: int
    calls_per_function: int
    loop_rounds: int


THOROUGH = Effort(call_depth=10, calls_per_function=1500, loop_rounds=64)
"""For a module whose source mentions loading native code."""
CURSORY = Effort(call_depth=2, calls_per_function=2, loop_rounds=4)

STEPS_PER_LOAD = 500
_STEPS_PER_CLOCK_READING = 256
_MOST_FRAMES = 400


class ExhaustedError(Exception):
    """The source is too much to follow."""


class Budget:
    """The steps and the CPU time that one trace has left."""

    def __init__(self) -> None:
        self._steps = self._next_reading = limits.IMPORT_STEPS
        self._seconds: float = limits.IMPORT_SECONDS
        self._thread, self._clock = 0, 0.0

    def spend(self, steps: int) -> None:
        self._steps -= steps
        if self._steps < self._next_reading:
            # Not the process's clock, which other threads of the caller's advance too.
            thread, clock = threading.get_ident(), time.thread_time()
            self._seconds -= max(clock - self._clock, 0) if thread == self._thread else 0
            self._thread, self._clock = thread, clock
            if self._steps < 0 or self._seconds < 0:
                raise ExhaustedError
            self._next_reading = max(self._steps - _STEPS_PER_CLOCK_READING, 0)

    def cancel(self) -> None:
        self._seconds = -1


def with_one_stack_block(function: _F) -> _F:
    """For a function under which calls nest deeply.

    CPython keeps frames in blocks of 16 KiB, and maps and unmaps one each time that a call crosses
    the end of the last: a tenth of a trace's time. A frame of 512 KiB gets a block of twice that.
    """
    function.__code__ = function.__code__.replace(co_stacksize=1 << 16)
    return function


def with_stack_room(action: Callable[[], _T]) -> _T:
    """Call it with at least half of the recursion limit to spare."""
    try:
        sys._getframe(min(sys.getrecursionlimit() // 2, _MOST_FRAMES))
    except ValueError:
        pass
    else:
        return on_new_stack(action)
    return action()


def on_new_stack(action: Callable[[], _T]) -> _T:
    """Call it in a thread, and wait: the recursion limit is global, but depth is per thread."""
    results: list[_T] = []
    errors: list[BaseException] = []

    @with_one_stack_block
    def work() -> None:
        try:
            results.append(action())
        except BaseException as error:
            errors.append(error)

    thread = threading.Thread(target=work, name="gpuprobe-tracer", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # The process may have no more threads.
        return action()
    thread.join()
    if errors:
        raise errors.pop()
    return results[0]
