"""Runs a process that may hang, crash or print without end, and reads what it says."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_MOST_BYTES = 1 << 20


class ProcessResult(NamedTuple):
    """What a process wrote, and how it ended."""

    streams: tuple[bytes, ...]
    """Its standard output and its standard error."""
    failure: str | None
    """Completes "the process ...". None where it exited with status 0."""
    timed_out: bool = False


def run_program(
    command: Sequence[str], environment: Mapping[str, str], seconds: float
) -> ProcessResult:
    try:
        process = subprocess.Popen(
            command,
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        return ProcessResult((b"", b""), f"cannot be started: {error.strerror}")
    assert process.stdout and process.stderr
    with process.stdout as output, process.stderr as errors:
        try:
            sources = [output.fileno(), errors.fileno()]
            streams = _collect(process, sources, time.monotonic() + seconds)
            status = process.returncode
        finally:
            _stop(process)
    if status is None:
        return ProcessResult(streams, f"gives no answer in {seconds:.2g} s", timed_out=True)
    if status < 0:
        return ProcessResult(streams, f"crashes ({signal.strsignal(-status)})")
    return ProcessResult(streams, f"exits with status {status}" if status else None)


def _collect(
    process: subprocess.Popen[bytes], sources: list[int], deadline: float
) -> tuple[bytes, ...]:
    """Until the process ends, not until its pipes close: what it started may keep them open."""
    streams = {source: bytearray() for source in sources}
    with selectors.DefaultSelector() as selector:
        for source in sources:
            selector.register(source, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            ended = process.poll() is not None
            ready = selector.select(0 if ended else 0.004)
            for key, _ in ready:
                data = os.read(key.fd, 1 << 16)
                if not data:
                    selector.unregister(key.fd)
                elif len(streams[key.fd]) < _MOST_BYTES:
                    streams[key.fd] += data
            if ended and not ready:
                break
    return tuple(map(bytes, streams.values()))


def _stop(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        with contextlib.suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        # One that is stuck inside the GPU's kernel module outlives even this signal.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
