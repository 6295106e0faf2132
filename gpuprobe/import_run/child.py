"""What the target interpreter runs, as `python -c SOURCE TASK FOLDER MARK MODULE...`.

It must work on CPython 3.7 without gpuprobe. It loads no extension module before the imports,
since a library that is loaded already would hide that a module cannot find it.

Events are appended to FOLDER/events, one Python literal a line. The file is opened anew for each,
so a module that closes or redirects descriptors loses none. MARK and a step's number go into the
output ahead of what that step prints.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_LONGEST_TEXT = 32_000
_SA_SIGINFO = 4
_READ_AND_RUN = 5  # PROT_READ | PROT_EXEC
_FAULTS = (4, 7, 8, 11)  # SIGILL, SIGBUS, SIGFPE, SIGSEGV
_PROGRAM_COUNTER = {"x86_64": 168, "aarch64": 440}  # its offset in ucontext_t


class Channel:
    """The file of events through which the child reports to its parent."""

    def __init__(self, folder: str, mark: str) -> None:
        self._folder = folder
        self._mark = mark
        self._pid = os.getpid()
        self._output = os.fstat(2)
        # Taken now: a module may patch `os`.
        self._calls = os.open, os.write, os.close, os.getpid, os._exit

    def send(self, *event: object) -> None:
        open_, write, close, getpid, exit_ = self._calls
        if getpid() != self._pid:
            exit_(0)  # a module forked, and its copy came back here
        file = open_(self._folder + "/events", os.O_WRONLY | os.O_APPEND)
        write(file, (ascii(event) + "\n").encode())
        close(file)

    def begin(self, step: int) -> None:
        self.send("begin", step)
        for descriptor in (2, 1):
            try:
                if os.path.samestat(os.fstat(descriptor), self._output):
                    os.write(descriptor, f"{self._mark}{step};".encode())
                    return
            except OSError:
                continue


def describe(channel: Channel, modules: list[str]) -> None:
    import importlib.util

    path = [os.path.abspath(each) for each in sys.path]
    standard = os.path.realpath(os.path.dirname(os.__file__))
    own = (standard, os.path.join(standard, "lib-dynload"))
    installed = [each for each in path if os.path.realpath(each) not in own]
    absent = []
    for top in {module.partition(".")[0]: None for module in modules}:
        try:
            spec = importlib.util.find_spec(top)
        except Exception:
            continue  # the import itself will show it
        if spec is None:
            absent.append(top)
        elif spec.has_location and spec.origin:
            folder = os.path.dirname(spec.origin)
            path.append(os.path.dirname(folder) if spec.submodule_search_locations else folder)
    library_path = os.environ.get("LD_LIBRARY_PATH", "")
    channel.send("description", sys.executable, path, installed, library_path, absent)


def import_all(channel: Channel, modules: list[str]) -> None:
    clock = time.perf_counter
    for step, module in enumerate(modules):
        channel.begin(step)
        start = clock()
        try:
            __import__(module)
        except BaseException as error:
            channel.send("end", step, clock() - start, _peak_memory(), _mapped(), _failure(error))
        else:
            channel.send("end", step, clock() - start, _peak_memory(), _mapped(), None)
    channel.begin(len(modules))


def _failure(error: BaseException) -> tuple[object, ...]:
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return ("exited", int(error.code or 0))
        print(_text(error), file=sys.__stderr__)
        return ("exited", 1)
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and len(chain) < 20 and not any(link is each for each in chain):
        chain.append(link)
        link = link.__cause__ or link.__context__
    try:
        import traceback

        text = "".join(traceback.format_exception(type(error), error, frames))
    except BaseException:
        text = f"{type(error).__name__}: {_text(error)}"
    files = []
    while frames:
        files.append(frames.tb_frame.f_code.co_filename)
        frames = frames.tb_next
    if isinstance(error, SyntaxError) and isinstance(error.filename, str):
        files.append(error.filename)
    thrown = [(type(each).__name__, _text(each), _module_of(each)) for each in chain]
    files = [each for each in reversed(files) if not each.startswith("<")]
    return ("raised", thrown, text[-_LONGEST_TEXT:], files[:200])


def _module_of(error: BaseException) -> str:
    return str(error.name or "") if isinstance(error, ImportError) else ""


def _text(error: BaseException) -> str:
    try:
        return str(error)[:_LONGEST_TEXT]
    except BaseException:
        return "(its text cannot be printed)"


def _peak_memory() -> int:
    """The kernel's high-water mark, which also has the peaks between the parent's samples."""
    try:
        with open("/proc/self/status", "rb") as status:
            return next(int(line.split()[1]) << 10 for line in status if line[:6] == b"VmHWM:")
    except Exception:
        return 0


def _mapped() -> list[str]:
    try:
        with open("/proc/self/maps", "rb") as maps:
            rows = [line.rstrip(b"\n").split(None, 5) for line in maps]
        return sorted({os.fsdecode(row[5]) for row in rows if len(row) > 5 and b"x" in row[1]})
    except Exception:
        return []


def trap_faults(channel: Channel) -> object:
    """Report where the next fault arises. A handler works under emulators too; ptrace does not."""
    import ctypes

    word = ctypes.sizeof(ctypes.c_void_p)
    counter = _PROGRAM_COUNTER.get(os.uname().machine) if word == 8 else None

    def on_fault(number: int, info: int, context: int) -> None:
        try:
            sent = ctypes.c_int.from_address(info + 8).value <= 0  # si_code: by kill() or raise()
            if not sent and (counter or number == _FAULTS[0]):
                # For SIGILL, si_addr is the instruction on every architecture.
                place = context + counter if counter else info + 8 + word
                _send_fault(channel, number, ctypes.c_size_t.from_address(place).value, ctypes)
        finally:
            os._exit(1)

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(on_fault)
    entry = ctypes.cast(handler, ctypes.c_void_p).value or 0
    if os.uname().machine == "x86_64" and word == 8:
        entry = _with_aligned_stack(entry, ctypes)
    action = ctypes.create_string_buffer(256)  # struct sigaction: handler, 128-byte mask, flags
    ctypes.c_void_p.from_buffer(action).value = entry
    ctypes.c_int.from_buffer(action, word + 128).value = _SA_SIGINFO
    for number in _FAULTS:
        ctypes.CDLL(None).sigaction(number, action, None)
    return handler


def _with_aligned_stack(function: int, ctypes: Any) -> int:
    """qemu-user 7.2 enters a handler with a misaligned stack, on which Python crashes."""
    # and rsp, -16; mov rax, function; call rax
    code = b"\x48\x83\xe4\xf0\x48\xb8" + function.to_bytes(8, "little") + b"\xff\xd0"
    libc = ctypes.CDLL(None)
    libc.valloc.restype = ctypes.c_void_p
    page: int = libc.valloc(4096)
    ctypes.memmove(page, code, len(code))
    return function if libc.mprotect(ctypes.c_void_p(page), 4096, _READ_AND_RUN) else page


def _send_fault(channel: Channel, number: int, address: int, ctypes: Any) -> None:
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            span, access, offset, _, _, *name = line.rstrip(b"\n").split(None, 5)
            start, end = (int(each, 16) for each in span.split(b"-"))
            if start <= address < end:
                path = os.fsdecode(name[0]) if name and name[0][:1] == b"/" else ""
                size = min(15, end - address) if access[:1] == b"r" else 0
                place = address - start + int(offset, 16)
                channel.send("fault", number, path, place, ctypes.string_at(address, size))
                return


def main() -> None:
    task, folder, mark, *modules = sys.argv[1:]
    del sys.argv[1:]
    if sys.path and not sys.path[0]:
        del sys.path[0]  # the working folder: a source tree there would shadow the installed copy
    channel = Channel(folder, mark)
    channel.send("pid", os.getpid())
    if task == "describe":
        describe(channel, modules)
        os._exit(0)
    if task == "locate":
        globals()["_handler"] = trap_faults(channel)  # it must outlive this frame
    else:
        import faulthandler

        faulthandler.enable(os.open(folder + "/stack", os.O_WRONLY | os.O_APPEND))
    import_all(channel, modules)


if __name__ == "__main__":
    main()
