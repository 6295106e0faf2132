"""C++ names as people write them."""

from __future__ import annotations

import contextlib
import functools
import gc
import os
import re
from types import ModuleType
from typing import Any

_LONGEST = 4096
_LARGEST_EXPANSION = 1 << 20
# Each back-reference repeats an earlier part of the name, which may hold back-references.
_BACK_REFERENCE = re.compile(r"[ST][0-9A-Z]{0,4}_")
_MOST_BOMBS = 10
_LIBSTDCXX = "libstdc++.so.6"
"""nix/package.nix puts a store path here."""


class Demangler:
    """Demangles one list of names. Each that blows up costs 50 ms, so it risks only a few."""

    def __init__(self) -> None:
        self._bombs: set[str] = set()

    def __call__(self, symbol: bytes | str) -> str:
        name = os.fsdecode(symbol)
        if not name.startswith("_Z") or not name.isascii() or "\0" in name or len(name) > _LONGEST:
            return name
        # A reference can at most double the text, so few of them cannot blow up.
        if len(name) << len(_BACK_REFERENCE.findall(name)) <= _LARGEST_EXPANSION:
            return _in_process(name)
        if len(self._bombs) < _MOST_BOMBS:
            with contextlib.suppress(OSError):  # no process to be had
                if text := _in_child(name):
                    return text
                self._bombs.add(name)
        return name


def demangle(symbol: bytes | str) -> str:
    """The demangled name; the name itself where it is not C++ or no demangler is at hand."""
    return Demangler()(symbol)


@functools.lru_cache(maxsize=4096)
def _in_process(name: str) -> str:
    try:
        import cxxfilt
    except ImportError:  # a Python without ctypes
        return name
    try:
        return str(_demangler(cxxfilt).demangle(name))
    except (cxxfilt.Error, OSError, UnicodeError):
        return name


@functools.cache
def _demangler(cxxfilt: ModuleType) -> Any:
    """cxxfilt's own search takes ldconfig or a compiler, and nixpkgs' Python may have neither."""
    if isinstance(cxxfilt.default_demangler, cxxfilt.Demangler):
        return cxxfilt.default_demangler
    return cxxfilt.Demangler("libc.so.6", _LIBSTDCXX)


@functools.lru_cache(maxsize=4096)
def _in_child(name: str) -> str:
    """Empty for a name that expands to terabytes: libstdc++ cannot be interrupted in process."""
    import signal

    _in_process("_Z1fv")  # The child must import nothing: another thread may hold the lock.
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as pipe:
        with os.fdopen(writing, "wb", buffering=0) as answer:
            if not (child := os.fork()):
                try:
                    gc.disable()  # The parent's garbage is the parent's to finalise.
                    signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
                    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGVTALRM])
                    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
                    if len(text := _in_process(name)) <= 60_000:
                        answer.write(text.encode())
                finally:
                    os._exit(0)
        text = pipe.read().decode()
    with contextlib.suppress(ChildProcessError):  # The caller has SIGCHLD ignored.
        os.waitpid(child, 0)
    return text
