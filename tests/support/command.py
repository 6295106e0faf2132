"""Runs the command line as a user does."""

import os
import pty
import subprocess
import sys
import termios

COMMAND = (sys.executable, "-P", "-m", "gpuprobe")


def gpuprobe(*words, variables=(), **options):
    """The finished process. Its output is captured as text, unless `options` say otherwise."""
    defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "timeout": 120}
    environment = {**os.environ, **dict(variables)}
    return subprocess.run([*COMMAND, *words], env=environment, **{**defaults, **options})


def refusal(done):
    """The one line of a run that could not check."""
    assert (done.returncode, done.stdout or "") == (2, ""), done.stderr
    (line,) = done.stderr.splitlines()
    assert "internal error" not in line
    return line


def on_terminal(command, stream, columns=0, **variables):
    """What `command` writes to `stream` ("stdout" or "stderr") when that is a terminal."""
    environment = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS")}
    environment.update({"TERM": "xterm", **variables})
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, columns))
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: theirs}
    with subprocess.Popen(command, env=environment, **streams), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        seen = b""
        try:
            while data := terminal.read(4096):
                seen += data
        except OSError:  # The other end has closed.
            pass
    return seen.decode()
