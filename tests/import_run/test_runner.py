"""Real children: each way in which an import can end."""

import contextlib
import os
import resource
import signal
import sys

import psutil
import pytest

from gpuprobe.import_run.records import ChildPython, Exited, Hung, Signalled, Uncaught
from gpuprobe.import_run.runner import run_imports


@pytest.fixture
def run(build):
    """Imports modules with these sources, in order; None for one that does not exist."""

    def run(timeout=60, python=sys.executable, **sources):
        for name, source in sources.items():
            if source is not None:
                build.write(f"{name}.py", source)
        target = ChildPython(str(python), {**os.environ, "PYTHONPATH": str(build.root)})
        return run_imports(target, list(sources), timeout)

    return run


def test_modules_share_one_process_in_order(run):
    attempts = run(
        first="import sys; sys.seen = ['first']",
        absent=None,
        broken="import sys; sys.seen.append('broken'); 1 / 0",
        last="import sys; assert sys.seen == ['first', 'broken']",
    )

    assert [each.failure is None for each in attempts] == [True, False, False, True]
    assert [each.not_found for each in attempts] == [False, True, False, False]


def test_a_caller_with_many_open_files(run):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    if limits[1] < 2048:
        pytest.skip("needs 2,048 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (2048, limits[1]))
    with contextlib.ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        for _ in range(1100):
            stack.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        (attempt,) = run(mod="print('hello')")

    assert (attempt.failure, attempt.output) == (None, "hello\n")


def test_an_exception_keeps_its_traceback_and_causes(run):
    (attempt,) = run(mod="try:\n    import gone\nexcept ImportError:\n    raise KeyError('é')")

    assert list(map(str, attempt.failure.chain)) == [
        "KeyError: 'é'",
        "ModuleNotFoundError: No module named 'gone'",
    ]
    assert 'mod.py", line 4' in attempt.failure.traceback
    assert "<string>" not in attempt.failure.traceback


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("raise KeyboardInterrupt", "KeyboardInterrupt"),
        ("def (", "SyntaxError"),
        ("input()", "EOFError"),
        ("import gone", "ModuleNotFoundError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("class Odd(Exception):\n    def __str__(self): 1 / 0\nraise Odd", "Odd"),
        ("import os; os.closerange(0, 256); raise OSError('\\udcff')", "OSError"),
        ("import sys; sys.modules['traceback'] = None; 1 / 0", "ZeroDivisionError"),
    ],
)
def test_any_exception_is_caught(run, source, kind):
    attempt, after = run(mod=source, after="")

    assert attempt.failure.chain[0].kind == kind
    assert not attempt.not_found
    assert after.failure is None


@pytest.mark.parametrize(
    ("source", "status"),
    [
        ("import sys; sys.exit()", 0),
        ("import os; os._exit(0)", 0),
        ("import os; os._exit(139)", 139),
        ("import os; os.execv('/bin/true', ['true'])", 0),
        ("raise SystemExit('why')", 1),
    ],
)
def test_an_exit_is_a_failure_whatever_its_status(run, source, status):
    attempt, after = run(mod=source, after="")

    assert (attempt.failure, after.failure) == (Exited(status), None)


def test_after_a_crash_the_rest_still_follow_those_that_worked(run):
    _, crash, last = run(
        first="import sys; sys.ready = True",
        crash="print('about to'); import ctypes; ctypes.string_at(0)",
        last="import sys; sys.ready",
    )

    assert crash.failure.number == signal.SIGSEGV
    assert "libc" in crash.failure.fault.library
    assert "crash.py" in crash.failure.stack
    assert crash.output == "about to\n"
    assert last.failure is None


def test_a_signal_that_was_sent_has_no_place(run):
    (attempt,) = run(mod="import os; os.kill(os.getpid(), 4)")

    assert (attempt.failure.number, attempt.failure.fault) == (signal.SIGILL, None)


def test_a_signal_is_seen_through_a_wrapper_that_does_not_exec(run, build):
    wrapper = build.write("python", f'#!/bin/bash\n{sys.executable} "$@"\nexit $?')
    wrapper.chmod(0o755)

    (attempt,) = run(python=wrapper, mod="import os; os.abort()")

    assert attempt.failure.number == signal.SIGABRT


def test_a_second_failure_shows_its_cause_and_not_the_first_ones_debris(run, build):
    build.write("base.py", "import sys\nassert not hasattr(sys, 'tried')\nsys.tried = 1\n1 / 0")

    attempts = run(one="import base", two="import base")

    assert [each.failure.chain[0].kind for each in attempts] == ["ZeroDivisionError"] * 2


@pytest.mark.parametrize(
    ("source", "failure"),
    [
        ("import atexit, os; atexit.register(os.abort)", Signalled),
        ("import atexit, os; atexit.register(os._exit, 3)", Exited),
        ("import threading, time; threading.Thread(target=time.sleep, args=[99]).start()", Hung),
    ],
)
def test_a_failure_at_shutdown_is_caught_as_by_the_stock_check(run, source, failure):
    attempt, shutdown = run(timeout=2, mod=source)

    assert attempt.failure is None
    assert (shutdown.module, type(shutdown.failure)) == (None, failure)


DAEMONS = """
import os, subprocess, sys
sleep = [sys.executable, "-c", "import time; time.sleep(99)"]
pids = [subprocess.Popen(sleep, env={}).pid]
orphan = f"import subprocess as s; print(s.Popen({sleep}, start_new_session=1, stdout=-3).pid)"
pids.append(int(subprocess.check_output([sys.executable, "-c", orphan])))
print(*pids)
"""


@pytest.mark.parametrize("rest", ["", "while True: pass"], ids=["returns", "hangs"])
def test_the_whole_tree_is_ended(run, rest):
    attempt, _ = run(timeout=3, mod=DAEMONS + rest, after="")

    assert isinstance(attempt.failure, Hung) == bool(rest)
    pids = list(map(int, attempt.output.split()))
    assert len(pids) == 2
    for pid in pids:
        assert has_ended(pid)


def has_ended(pid):
    """An orphan stays a zombie where nothing reaps it."""
    try:
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            psutil.wait_procs([process], timeout=1)
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_hang_names_its_line_and_each_module_has_its_own_time(run):
    nap = "import time; time.sleep(1.2)"
    one, two, hang = run(timeout=2, one=nap, two=nap, hang="import time\ntime.sleep(99)")

    assert (one.failure, two.failure) == (None, None)
    assert one.seconds >= 1.2
    assert 'hang.py", line 2' in hang.failure.stack


def test_output_is_kept_for_each_module_and_bounded(run):
    loud, quiet = run(
        loud="import os\nfor _ in range(999): os.write(1, b'x' * 9999)\nos.write(2, b'end\\xff')",
        quiet="print('mine'); 1 / 0",
    )

    assert loud.output.endswith("xend\\xff")
    assert len(loud.output) < 20_000
    assert (quiet.output, type(quiet.failure)) == ("mine\n", Uncaught)


def test_peak_memory_has_brief_peaks_and_children(run):
    hog = "data = b'x' * (150 << 20)"
    lasting = f"{hog}; import time; time.sleep(1)"
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {lasting!r}])"

    assert run(small="")[0].peak_memory < 100 << 20
    assert run(brief=f"{hog}; del data")[0].peak_memory > 150 << 20
    assert run(parent=child)[0].peak_memory > 150 << 20


def test_a_fork_that_returns_does_not_import_the_rest(run, build):
    log = build.root / "log"

    attempts = run(
        forks="import os\nif os.fork(): os.wait()", after=f"open({str(log)!r}, 'a').write('once')"
    )

    assert [each.failure for each in attempts] == [None, None]
    assert log.read_text() == "once"


def test_nothing_is_loaded_ahead_of_the_modules(run):
    (attempt,) = run(mod="maps = open('/proc/self/maps').read()\nassert 'libffi' not in maps")

    assert attempt.failure is None
