"""Starts gpuprobe again, without the variables through which it would load a build's libraries.

The loader reads LD_LIBRARY_PATH once, as a process starts, so only a new one is rid of it. Nothing
here may import a native module.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from gpuprobe.fs.local import LOCAL

# The same gpuprobe is imported, and what came with PYTHONPATH is searched last.
_START = """\
import sys, typing
own, *others = sys.argv.pop(1).split(":")
sys.path.insert(0, own)
import gpuprobe
del sys.path[0]
sys.path += [each for each in (own, *others) if each and each not in sys.path]
from gpuprobe.cli import finish
sys.exit(finish())
"""
# The standard modules that gpuprobe uses and that link to a library beyond libc.
_TRIAL = """\
for name in ("zlib", "_ctypes"):
    try:
        __import__(name)
    except ModuleNotFoundError:
        pass
import os
with open("/proc/self/auxv" if os.access("/proc/self/auxv", os.R_OK) else os.devnull, "rb") as file:
    print("started", file.read().hex())
"""
# AT_HWCAP, AT_HWCAP2 and AT_MINSIGSTKSZ, which tell one CPU from another.
_OF_THE_CPU = (16, 26, 51)
_THEIR_LIBRARIES = ("libpython3", "libz.so", "libffi.so")


def restart_without(names: Sequence[str], prefix: str) -> None:
    """Passes each variable on as `prefix` + its name.

    Returns only if Python needs them all, or runs in an emulator that a new process would leave.
    """
    if not sys.executable:
        return
    clean = {name: value for name, value in os.environ.items() if name not in names}
    clean |= {prefix + name: os.environ[name] for name in names}
    if "PYTHONPATH" in clean and f"{prefix}PYTHONPATH" not in clean:
        clean[f"{prefix}PYTHONPATH"] = clean.pop("PYTHONPATH")
    own = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    folders = f"{own}:{os.environ.get('PYTHONPATH', '')}"
    flags = ["-P", *["-B"] * sys.dont_write_bytecode, *["-I"] * sys.flags.isolated]
    command = [sys.executable, *flags, "-c", _START, folders, *sys.argv[1:]]
    for kept in _choices(names):
        environment = clean | {name: value for name, value in kept.items() if value}
        try:
            if _starts(environment):
                os.execve(sys.executable, command, environment)
        except OSError:
            return


def _choices(names: Sequence[str]) -> Iterator[Mapping[str, str]]:
    """What Python may need of the variables, the least first."""
    folders = os.environ["LD_LIBRARY_PATH"].split(":") if "LD_LIBRARY_PATH" in names else []
    # Without its own folder it might start all the same, on the system's libpython.
    installation = os.path.dirname(os.path.dirname(LOCAL.real(sys.executable)))
    own = [each for each in folders if os.path.dirname(LOCAL.real(each)) == installation]
    yield {"LD_LIBRARY_PATH": ":".join(own)}
    home = {name: os.environ[name] for name in names if name.startswith("PYTHON")}
    if home:
        yield {"LD_LIBRARY_PATH": ":".join(own), **home}
    # As where `module load` gives libffi a folder of its own.
    needed = [
        folder
        for folder in folders
        if folder in own or any(name.startswith(_THEIR_LIBRARIES) for name in LOCAL.names(folder))
    ]
    if needed != own:
        yield {"LD_LIBRARY_PATH": ":".join(needed), **home}


def _starts(environment: Mapping[str, str]) -> bool:
    """On this CPU. It is told by what Python prints: one who ignores SIGCHLD gets no status."""
    reading, writing = os.pipe()
    streams = [(os.POSIX_SPAWN_DUP2, writing, 1), (os.POSIX_SPAWN_DUP2, writing, 2)]
    with os.fdopen(reading, "rb") as output:
        try:
            command = [sys.executable, "-P", "-S", "-B", "-c", _TRIAL]
            child = os.posix_spawn(sys.executable, command, environment, file_actions=streams)
        finally:
            os.close(writing)
        lines = [line for line in output.read().splitlines() if line.startswith(b"started ")]
    with suppress(ChildProcessError):
        os.waitpid(child, 0)
    own = b""
    with suppress(OSError), open("/proc/self/auxv", "rb") as file:  # noqa: PTH123 (it has no size)
        own = file.read()
    return any(_cpu(bytes.fromhex(line[8:].decode())) == _cpu(own) for line in lines)


def _cpu(auxv: bytes) -> dict[int, int]:
    words = memoryview(auxv).cast("L")
    return {k: v for k, v in zip(words[::2], words[1::2], strict=True) if k in _OF_THE_CPU}
