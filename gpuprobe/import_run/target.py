"""The interpreter that will import: finding it, and asking it for its path."""

from __future__ import annotations

import errno
import os
import shutil
import sys
from collections.abc import Sequence

from gpuprobe.import_run.output import STARTUP
from gpuprobe.import_run.process import ChildRun
from gpuprobe.import_run.records import ChildPython, PythonPaths
from gpuprobe.model.errors import InputError


def find_target(python: str | None, library_path: str | None) -> ChildPython:
    """`python` is a path or a name on PATH; None for gpuprobe's own."""
    name = sys.executable if python is None else python
    found = shutil.which(name)
    if found is None or not os.path.isfile(found):
        exists = "/" in name and os.path.exists(name)
        raise InputError(f"--python {name}: {'not a program' if exists else 'no such interpreter'}")
    environment = dict(os.environ)
    if library_path is not None:
        environment["LD_LIBRARY_PATH"] = library_path
    # Links stay: a venv is known by the path of its interpreter.
    return ChildPython(os.path.abspath(found), environment)


def describe(target: ChildPython, modules: Sequence[str], timeout: float) -> PythonPaths | None:
    """None for an ELF program that this machine cannot run: a cross build's interpreter."""
    try:
        run = ChildRun(target, "describe", modules, timeout)
    except OSError as error:
        if error.errno == errno.ENOEXEC and _is_elf(target.python):
            return None
        absent = error.errno == errno.ENOENT
        why = "its loader, or the program on its #! line, is gone" if absent else error.strerror
        raise InputError(f"--python {target.python} does not start: {why}") from None
    for executable, path, installed, library_path in run.sent("description"):
        return PythonPaths(
            executable or target.python, _folders(path), _folders(installed), library_path
        )
    raise not_started(target, run)


def not_started(target: ChildPython, run: ChildRun) -> InputError:
    last = run.output.of(STARTUP).strip().rpartition("\n")[2][:300]
    why = "it hangs" if run.hung else last or f"it ended with status {run.status}"
    return InputError(f"--python {target.python} is not a working CPython 3.7 or newer: {why}")


def _folders(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(each for each in dict.fromkeys(paths) if os.path.isdir(each))


def _is_elf(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4) == b"\x7fELF"
