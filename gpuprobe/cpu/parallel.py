"""Shares a list of jobs with a forked child, which starts with all that the run has read."""

import gc
import os
import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


def run_jobs(count: int, job: Callable[[int], T], *, fork: bool) -> Iterator[tuple[int, T]]:
    """Each job's number with its result, in any order. The child takes the even numbers.

    What the child fails to deliver is run here, so it can cost time but never lose a result.
    """
    done: set[int] = set()
    if fork and count > 1 and _can_fork():
        for number, result in _shared(count, job):
            done.add(number)
            yield number, result
    yield from ((number, job(number)) for number in range(count) if number not in done)


def _can_fork() -> bool:
    """Not beside other threads: the child would inherit the locks that they hold."""
    threading = sys.modules.get("threading")
    return len(os.sched_getaffinity(0)) > 1 and not (threading and threading.active_count() > 1)


def _shared(count: int, job: Callable[[int], T]) -> Iterator[tuple[int, T]]:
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
                pickle.dump([(number, job(number)) for number in range(0, count, 2)], pipe)
        finally:
            os._exit(0)
    os.close(deliver)
    try:
        with os.fdopen(results, "rb") as pipe:
            yield from ((number, job(number)) for number in range(1, count, 2))
            try:
                delivered = pickle.load(pipe)
            except (EOFError, pickle.UnpicklingError):
                return
            yield from delivered
    finally:
        if child > 0:
            try:
                if os.waitpid(child, os.WNOHANG)[0] == 0:
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
            except (ChildProcessError, ProcessLookupError):
                pass  # The caller has SIGCHLD ignored.
