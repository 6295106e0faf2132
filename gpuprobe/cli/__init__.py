"""The command line. `dispatch` lists the commands; each has a module of its own."""

import gc
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

_COULD_NOT_CHECK = 2
# As a shell reports death by SIGINT and by SIGPIPE.
_INTERRUPTED = 130
_PIPE_CLOSED = 141
_TARGET = "GPUPROBE_TARGET_"
# Through these, the build's native code would be loaded into gpuprobe.
_SHED = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT", "PYTHONHOME", "PYTHONPLATLIBDIR")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit status. No failure leaves here as a traceback."""
    try:
        _separate_environments()
        with _unwinding_on_signals():
            return _guarded(sys.argv[1:] if argv is None else list(argv))
    except KeyboardInterrupt:
        return _INTERRUPTED


def run() -> int:
    """`main` as a whole process, which is started again if it has the build's variables."""
    # Where the caller has passed the build's value, the variable itself is meant for gpuprobe.
    if names := [n for n in _SHED if os.environ.get(n) and _TARGET + n not in os.environ]:
        _search_python_path_last()
        try:
            from gpuprobe.cli.restart import restart_without

            restart_without(names, _TARGET)
        except KeyboardInterrupt:
            return _INTERRUPTED
    return finish()


def finish() -> int:
    """The rest of `run`, once the process is gpuprobe's own."""
    # A check makes many objects and little garbage: collecting would take a fifth of its time.
    gc.set_threshold(2_000_000)
    status = main()
    gc.freeze()
    return status


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Workers, children in sessions of their own and scratch files end only if we end them."""
    import signal

    ending = (signal.SIGTERM, signal.SIGHUP)
    caught = [number for number in ending if signal.getsignal(number) is signal.SIG_DFL]

    def handle_with(handler: Any) -> None:
        with suppress(ValueError):  # Not the main thread.
            for number in caught:
                signal.signal(number, handler)

    def unwind(number: int, frame: object) -> NoReturn:
        handle_with(signal.SIG_IGN)  # A second signal must not cut the cleaning short.
        raise SystemExit(128 + number)

    handle_with(unwind)
    try:
        yield
    finally:
        handle_with(signal.SIG_DFL)


def _guarded(words: list[str]) -> int:
    from gpuprobe.cli.streams import abandon, complain
    from gpuprobe.model.errors import GpuprobeError

    try:
        from gpuprobe.cli.dispatch import dispatch

        return dispatch(words)
    except GpuprobeError as error:
        problem = str(error)
    except BrokenPipeError:
        abandon(sys.stdout)
        return _PIPE_CLOSED
    except MemoryError:
        problem = "out of memory; check fewer paths at once, or raise the limit"
    except Exception as error:
        if os.environ.get("GPUPROBE_DEBUG"):
            import traceback

            traceback.print_exc()
        problem = (
            f"internal error ({type(error).__name__}: {str(error)[:200]}); this is a bug in "
            "gpuprobe: run it again with GPUPROBE_DEBUG=1 for the details"
        )
    # Out here the traceback is gone, and with it the memory that its frames held.
    complain(problem)
    return _COULD_NOT_CHECK


def _separate_environments() -> None:
    """Keeps the build's environment and gpuprobe's own apart, before any dependency is imported.

    PYTHONPATH is there for the build, so nothing on it may shadow what gpuprobe imports. A caller
    can keep any variable NAME out of gpuprobe's own start by passing it as GPUPROBE_TARGET_NAME,
    as the Nix hook does; an empty one unsets NAME.
    """
    _search_python_path_last()
    for key in [each for each in os.environ if each.startswith(_TARGET) and each != _TARGET]:
        name = key.removeprefix(_TARGET)
        if value := os.environ.pop(key):
            os.environ[name] = value
        else:
            os.environ.pop(name, None)


def _search_python_path_last() -> None:
    if path := os.environ.get("PYTHONPATH"):
        given = set(map(os.path.abspath, path.split(":")))
        # Last, not gone: gpuprobe itself may be installed there. The standard library stays put.
        given.discard(os.path.dirname(os.__file__))
        sys.path.sort(key=given.__contains__)
