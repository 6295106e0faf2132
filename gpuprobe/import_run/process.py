"""One run of `child.py` in the target interpreter, watched until it ends or is ended."""

import ast
import os
import re
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from importlib import resources
from typing import Any, BinaryIO

from gpuprobe.import_run.records import ChildPython
from gpuprobe.import_run.tree import TAG_VARIABLE, ProcessTree

_POLL_SECONDS = 0.01
_SAMPLE_SECONDS = 0.1
_GRACE_SECONDS = 1.0
_STARTUP_SECONDS = 60.0
"""The least that the interpreter gets to start: a short timeout is meant for the imports."""
_KEPT_BYTES = 16_000
"""Of each step's output. The end is kept, since a crash's message is there."""

STARTUP = -1
"""The step before the first import."""


class ChildRun:
    """Runs the child; the attributes then say what happened. Raises OSError if it cannot start."""

    def __init__(
        self, target: ChildPython, task: str, modules: Sequence[str], timeout: float
    ) -> None:
        tag = os.urandom(8).hex()
        self.events: list[tuple[Any, ...]] = []
        self.output = Output(tag)
        self.step = STARTUP
        """The last that began: a module's index, or their number for the shutdown."""
        self.peak_memory: dict[int, int] = {}
        """For each step."""
        self.hung = False
        self._began = time.monotonic()
        self._unread = b""
        source = resources.files("gpuprobe.import_run").joinpath("child.py").read_text("utf-8")
        with (
            tempfile.TemporaryDirectory(prefix="gpuprobe-") as folder,
            open(f"{folder}/events", "w+b", buffering=0) as events,
            open(f"{folder}/stack", "w+b") as stack,
            # -B: the build stays as it is. -u: what was printed before a crash is not lost.
            subprocess.Popen(
                [target.python, "-B", "-u", "-c", source, task, folder, tag, *modules],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env={**target.environment, TAG_VARIABLE: tag},
                start_new_session=True,
            ) as child,
        ):
            assert child.stdout
            pipe = child.stdout.fileno()
            tree = ProcessTree(child.pid, tag)
            try:
                self._watch(child.pid, tree, pipe, events, timeout)
                self.seconds = time.monotonic() - self._began
                """How long the last step ran."""
                if self.hung:
                    self._drain(pipe)  # what it prints from here on is about our signal
                    self._ask_for_stack(child.pid, tree)
            finally:
                tree.end()
            self.status = child.wait()
            """Negative for a signal."""
            if not self.hung:
                self._read_events(events)
                self._drain(pipe)
            self.stack = stack.read(1 << 16).decode(errors="backslashreplace")
            """What `faulthandler` wrote."""

    def sent(self, kind: str) -> list[tuple[Any, ...]]:
        """The fields of each event of one kind."""
        return [event[1:] for event in self.events if event[0] == kind]

    def _watch(
        self, pid: int, tree: ProcessTree, pipe: int, events: BinaryIO, timeout: float
    ) -> None:
        is_open, sampled = True, 0.0
        while not _has_ended(pid):
            if not is_open:
                time.sleep(_POLL_SECONDS)
            elif _is_readable(pipe, _POLL_SECONDS):
                is_open = self.output.read(pipe)
            self._read_events(events)
            now = time.monotonic()
            if now - sampled > _SAMPLE_SECONDS:
                sampled = now
                self.peak_memory[self.step] = max(self.peak_memory.get(self.step, 0), tree.memory())
            allowed = max(timeout, _STARTUP_SECONDS) if self.step == STARTUP else timeout
            if now - self._began > allowed:
                self.hung = True
                return

    def _read_events(self, events: BinaryIO) -> None:
        *lines, self._unread = (self._unread + events.read()).split(b"\n")
        for line in lines:
            event = ast.literal_eval(line.decode())
            self.events.append(event)
            if event[0] == "begin":
                self.step, self._began = event[1], time.monotonic()

    def _ask_for_stack(self, leader: int, tree: ProcessTree) -> None:
        """On SIGABRT `faulthandler` writes every thread's frames, even where the GIL is held."""
        for (pid,) in self.sent("pid"):
            tree.send(pid, signal.SIGABRT)
        deadline = time.monotonic() + _GRACE_SECONDS
        while not _has_ended(leader) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def _drain(self, pipe: int) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS
        while _is_readable(pipe, 0) and self.output.read(pipe):
            if time.monotonic() > deadline:
                return


def _is_readable(pipe: int, seconds: float) -> bool:
    poller = select.poll()  # `select` refuses descriptors from 1024, which a busy caller has
    poller.register(pipe, select.POLLIN)
    return bool(poller.poll(1000 * seconds))


def _has_ended(pid: int) -> bool:
    """It stays unreaped, so that no other process can take its id while its tree is ended."""
    return os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None


class Output:
    """The end of what a child printed in each step."""

    def __init__(self, mark: str) -> None:
        self._mark = re.compile(re.escape(mark).encode() + rb"([0-9]+);")
        self._step = STARTUP
        self._printed = {STARTUP: b""}

    def read(self, pipe: int) -> bool:
        """Take what is waiting in `pipe`. False once it is closed."""
        chunk = os.read(pipe, 1 << 16)
        text = self._printed[self._step] + chunk
        while found := self._mark.search(text):
            self._printed[self._step] = text[: found.start()][-_KEPT_BYTES:]
            self._step, text = int(found[1]), text[found.end() :]
        self._printed[self._step] = text[-_KEPT_BYTES:]
        return bool(chunk)

    def of(self, step: int) -> str:
        return self._printed.get(step, b"").decode(errors="backslashreplace")
