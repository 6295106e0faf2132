"""Reading and writing the files that the user names: profiles, requirements, baselines,
settings and reports."""

from __future__ import annotations

import contextlib
import os
import stat
import sys
from collections.abc import Iterator

from gpuprobe.model import limits
from gpuprobe.model.errors import InputError, LimitError


@contextlib.contextmanager
def reading(path: str, absent: str = "no such file", *, dash: bool = False) -> Iterator[bytes]:
    """The content of a file or a pipe. An `InputError` in the block gets the file's name.

    With `dash`, "-" stands for standard input.
    """
    piped = dash and path == "-"
    path = "standard input" if piped else path
    try:
        data = _standard_input() if piped else _content(path, absent)
        if len(data) > limits.TEXT_BYTES:
            raise LimitError(f"{path}: larger than the limit of {limits.TEXT_BYTES >> 20} MiB")
        yield data
    except RecursionError:
        raise InputError(f"{path}: is nested too deeply") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _standard_input() -> bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("nothing is piped in")
    try:
        return sys.stdin.buffer.read(limits.TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _content(path: str, absent: str) -> bytes:
    try:
        status = os.stat(path)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
            raise InputError("is a device, a socket or a folder, not a file")
        with open(path, "rb", opener=_without_waiting) as file:
            # For `--host <(ssh node gpuprobe host ...)`. A pipe with no writer reads as empty.
            os.set_blocking(file.fileno(), True)
            return file.read(limits.TEXT_BYTES + 1)
    except FileNotFoundError:
        raise InputError(absent) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    except ValueError:
        raise InputError("is not a path") from None


def ensure_writable(path: str) -> None:
    """Raises InputError where writing to `path` is bound to fail, or would destroy a binary."""
    folder = os.path.dirname(os.path.realpath(path))
    if not path:
        raise InputError("the name of the file to write is empty")
    if os.path.isdir(path) or path.endswith("/"):
        raise InputError(f"{path}: cannot write it: it is a folder")
    if not os.path.exists(path) and not os.path.isdir(folder):
        raise InputError(f"{path}: cannot write it: the folder {folder} does not exist")
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            head = file.read(262)
            if head[:4] in (b"\x7fELF", b"PK\3\4"):
                raise InputError(f"{path}: will not replace a library, a program or a wheel")
            if _is_archive(head):
                raise InputError(f"{path}: will not replace an image or an archive")


def _is_archive(head: bytes) -> bool:
    from gpuprobe.fs.scratch import compression_of

    marks = (head[257:] == b"ustar", head[:4] == b"hsqs", head[32:41] == b"SIF_MAGIC")
    return any(marks) or bool(compression_of(head))


def write_atomically(path: str, text: str) -> None:
    """Afterwards the file holds all of `text`, or what it held before."""
    data = text.encode(errors="backslashreplace")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A pipe or a device, which must not be replaced.
            with open(path, "wb", opener=_without_waiting) as file:
                os.set_blocking(file.fileno(), True)
                file.write(data)
        else:
            _replace(os.path.realpath(path), data)
    except OSError as error:
        raise InputError(f"{path}: cannot write it: {error.strerror}") from None


def _replace(path: str, data: bytes) -> None:
    draft = os.path.join(os.path.dirname(path), f".gpuprobe-{os.urandom(6).hex()}")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), stat.S_IMODE(os.stat(path).st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
