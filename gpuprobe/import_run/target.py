"""The interpreter that will import: finding it, asking it for its path, and giving it stubs."""

import contextlib
import errno
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence

from gpuprobe.import_run.process import STARTUP, ChildRun
from gpuprobe.import_run.records import ChildPython, PythonPaths
from gpuprobe.model.driver_stack import LIBCUDA, NVML
from gpuprobe.model.errors import InputError

# The toolkit also has stubs of cuBLAS and others, which must not shadow the real libraries.
_STUB_SONAMES = (LIBCUDA, NVML)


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
    for executable, path, installed, library_path, absent in run.sent("description"):
        folders = _folders(path), _folders(installed)
        return PythonPaths(executable or target.python, *folders, library_path, tuple(absent))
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


def find_stubs(folder: str) -> dict[str, str]:
    """The file for each SONAME. NVIDIA ships them as `.so` alone, so that they never load."""
    if not os.path.isdir(folder):
        raise InputError(f"--driver-stubs {folder}: no such folder")
    stubs = {
        soname: os.path.abspath(path)
        for soname in _STUB_SONAMES
        for path in (f"{folder}/{soname.removesuffix('.1')}", f"{folder}/{soname}")
        if os.path.isfile(path)
    }
    if LIBCUDA not in stubs:
        raise InputError(
            f"--driver-stubs {folder}: no libcuda.so there; give the toolkit's lib64/stubs"
        )
    return stubs


@contextlib.contextmanager
def with_stubs(target: ChildPython, stubs: Mapping[str, str]) -> Iterator[ChildPython]:
    """`target`, with the stubs first on its library path while the context lasts."""
    if not stubs:
        yield target
        return
    with tempfile.TemporaryDirectory(prefix="gpuprobe-stubs-") as folder:
        for soname, path in stubs.items():
            os.symlink(path, f"{folder}/{soname}")
        path = ":".join(filter(None, (folder, target.environment.get("LD_LIBRARY_PATH"))))
        yield target._replace(environment={**target.environment, "LD_LIBRARY_PATH": path})
