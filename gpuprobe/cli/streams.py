"""Standard output and standard error, which may be closed, full or not UTF-8."""

import os
import sys
from typing import TextIO

from gpuprobe.model.errors import GpuprobeError
from gpuprobe.report.style import Style

_NARROWEST = 40


def show(text: str) -> None:
    """Writes to standard output. A reader that has left (`| head`) does not change the status."""
    try:
        _write(sys.stdout, text)
    except BrokenPipeError:
        abandon(sys.stdout)
    except OSError as error:
        abandon(sys.stdout)
        raise GpuprobeError(f"cannot write to standard output: {error.strerror}") from None


def tell(line: str) -> None:
    """Writes a line to standard error."""
    try:
        _write(sys.stderr, style_of(sys.stderr).paragraph(line, indent="  ") + "\n")
    except OSError:
        abandon(sys.stderr)


def complain(problem: str) -> None:
    tell(f"gpuprobe: {problem}")


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty() and os.environ.get("TERM") != "dumb"


def style_of(stream: TextIO | None) -> Style:
    """Only a terminal gets colour and wrapping: what reads a pipe expects whole lines."""
    if stream is None or not is_terminal(stream):
        return Style()
    try:
        # A terminal that nobody watches, as in CI, may have no size.
        columns = os.get_terminal_size(stream.fileno()).columns
    except OSError:
        columns = 0
    given = os.environ.get("COLUMNS", "")
    if given.isascii() and given.isdigit() and len(given) < 6:
        columns = int(given)
    return Style(not os.environ.get("NO_COLOR"), max(columns, _NARROWEST) if columns else None)


def help_width() -> int:
    """Help is wrapped in a pipe too, which mostly leads to a pager."""
    return min(style_of(sys.stdout).width or 80, 100)


def abandon(stream: TextIO) -> None:
    """Keeps Python from failing again, with a status of its own, as it flushes at exit."""
    nowhere = os.open(os.devnull, os.O_WRONLY)  # noqa: TID251 (a descriptor, and no file)
    os.dup2(nowhere, stream.fileno())
    os.close(nowhere)


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:  # Started with the descriptor closed.
        return
    if not text.isascii():
        encoding = stream.encoding or "utf-8"
        if not "→".encode(encoding, "ignore"):
            text = text.replace("→", "->").replace("…", "...")
        text = text.encode(encoding, "backslashreplace").decode(encoding)
    stream.write(text)
    stream.flush()
