"""Shares a list of jobs with forked children, which start with all that the run has read."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any, BinaryIO, TypeVar

T = TypeVar("T")


def run_jobs(
    count: int,
    job: Callable[[int], T],
    *,
    processes: int,
    meanwhile: Callable[[], object] | None = None,
) -> Iterator[tuple[int, T]]:
    """Each job's number with its result, in any order. The jobs are dealt out in turn, from this
    process on, so that each process gets the same ones in every run.

    What a child fails to deliver is run here, so it can cost time but never lose a result.
    `meanwhile` is other work, which is done here if there are children to wait for.
    """
    done: set[int] = set()
    processes = min(processes, count)
    if processes > 1 and _can_fork():
        with ExitStack() as stack:
            shares = (range(first, count, processes) for first in range(1, processes))
            pipes = [stack.enter_context(_child(each, job)) for each in shares]
            if meanwhile:
                meanwhile()
            own = ((number, job(number)) for number in range(0, count, processes))
            for number, result in chain(own, *map(_delivered, pipes)):
                done.add(number)
                yield number, result
    yield from ((number, job(number)) for number in range(count) if number not in done)


def _can_fork() -> bool:
    """Not beside other threads: the child would inherit the locks that they hold."""
    threading = sys.modules.get("threading")
    return len(os.sched_getaffinity(0)) > 1 and not (threading and threading.active_count() > 1)


def _delivered(pipe: BinaryIO) -> Iterator[tuple[int, Any]]:
    import pickle

    with suppress(EOFError, pickle.UnpicklingError):
        yield from pickle.load(pipe)


@contextmanager
def _child(numbers: range, job: Callable[[int], T]) -> Iterator[BinaryIO]:
    """Gives the pipe of its results, and ends it on leaving."""
    import pickle
    import signal

    results, deliver = os.pipe()
    try:
        child = os.fork()
    except OSError:
        child = -1
    if child == 0:
        try:
            gc.freeze()  # The parent's garbage is the parent's to finalise.
            os.close(results)
            with os.fdopen(deliver, "wb") as pipe:
                pickle.dump([(number, job(number)) for number in numbers], pipe)
        finally:
            os._exit(0)
    os.close(deliver)
    try:
        with os.fdopen(results, "rb") as pipe:
            yield pipe
    finally:
        if child > 0:
            try:
                if os.waitpid(child, os.WNOHANG)[0] == 0:
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
            except (ChildProcessError, ProcessLookupError):
                pass  # The caller has SIGCHLD ignored.
