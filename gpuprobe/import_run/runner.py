"""Imports modules in order, and goes on past each failure."""

import re
import signal
from collections.abc import Iterator, Sequence
from typing import Any

from gpuprobe.import_run.process import STARTUP, ChildRun
from gpuprobe.import_run.records import (
    ChildPython,
    Exited,
    Failure,
    Fault,
    Hung,
    ImportAttempt,
    Signalled,
    Thrown,
    Uncaught,
)
from gpuprobe.import_run.target import not_started

_FAULTS = (signal.SIGILL, signal.SIGBUS, signal.SIGFPE, signal.SIGSEGV)
_OWN_FRAME = re.compile(r'\s*File "(<frozen |<string>)|Fatal Python error|Extension modules:|\s*$')


def run_imports(target: ChildPython, modules: Sequence[str], timeout: float) -> list[ImportAttempt]:
    """An attempt for each module, and one more if the interpreter then fails to shut down.

    One process imports them all. Where it dies, the next imports again those that worked, whose
    libraries later modules may rely on. So does one that confirms a second failure: a half
    imported package fails in other words the next time, which would hide the cause.
    """
    settled: dict[str | None, ImportAttempt] = {}
    pending = list(modules)
    while pending:
        half_imported, spent = False, 0.0
        for step, attempt in enumerate(_attempts(target, pending, timeout)):
            spent += attempt.seconds
            if attempt.failure is None:
                settled.setdefault(attempt.module, attempt)
            elif half_imported and not attempt.not_found and not isinstance(attempt.failure, Hung):
                break
            else:
                half_imported = half_imported or not attempt.not_found
                # The handler can deadlock, so it gets little more time than the crash took.
                limit = min(timeout, 10 + 3 * spent)
                settled[attempt.module] = _located(attempt, target, pending[: step + 1], limit)
        if None in settled:
            break
        pending = [each for each in pending if each not in settled or not settled[each].failure]
    attempts = [settled[module] for module in modules]
    shutdown = settled.get(None)
    return [*attempts, shutdown] if shutdown and shutdown.failure else attempts


def _attempts(
    target: ChildPython, modules: Sequence[str], timeout: float
) -> Iterator[ImportAttempt]:
    """Of one process. The last is the step in which it ended."""
    run = ChildRun(target, "import", modules, timeout)
    if run.step == STARTUP:
        raise not_started(target, run)
    peak = 0
    for step, seconds, own_peak, mapped, failure in run.sent("end"):
        peak = max(peak, own_peak, run.peak_memory.get(step, 0))
        if step < run.step:
            yield ImportAttempt(
                modules[step], _reported(failure), seconds, peak, run.output.of(step), tuple(mapped)
            )
    module = modules[run.step] if run.step < len(modules) else None
    peak = max(peak, run.peak_memory.get(run.step, 0))
    ending = _ending(run, timeout)
    if module is None and ending == Exited(0):
        yield ImportAttempt(None, None, run.seconds, peak, "")
    else:
        yield ImportAttempt(module, ending, run.seconds, peak or None, run.output.of(run.step))


def _reported(failure: tuple[Any, ...] | None) -> Failure | None:
    if failure is None:
        return None
    if failure[0] == "exited":
        return Exited(failure[1])
    _, chain, traceback, files = failure
    return Uncaught(tuple(Thrown(*each) for each in chain), traceback, tuple(files))


def _ending(run: ChildRun, timeout: float) -> Failure:
    stack = "\n".join(line for line in run.stack.splitlines() if not _OWN_FRAME.match(line))
    stack = re.sub(r"(?<=hread) 0x[0-9a-f]+", "", stack)  # so that reports can be compared
    if run.hung:
        return Hung(timeout, stack)
    if run.status < 0:
        return Signalled(-run.status, stack)
    # A wrapper script that outlives the interpreter reports its signal as a status.
    if run.stack and run.status - 128 in signal.valid_signals():
        return Signalled(run.status - 128, stack)
    return Exited(run.status)


def _located(
    attempt: ImportAttempt, target: ChildPython, modules: Sequence[str], timeout: float
) -> ImportAttempt:
    """Repeat a crash with a handler that finds its place.

    The first run has none: the handler needs ctypes, whose libraries could change the verdict.
    """
    failure = attempt.failure
    if not isinstance(failure, Signalled) or failure.number not in _FAULTS:
        return attempt
    if attempt.module is None:
        return attempt  # the handler is Python, which is gone when destructors run
    for number, *place in ChildRun(target, "locate", modules, timeout).sent("fault"):
        if number == failure.number:
            return attempt._replace(failure=failure._replace(fault=Fault(*place)))
    return attempt
