"""A child and all that it starts: their memory, and their end."""

import contextlib
import os
import signal

import psutil

TAG_VARIABLE = "GPUPROBE_IMPORT"
"""Set for the child. It marks a daemon that has left both its parent and its session."""


class ProcessTree:
    """A child process and its descendants, daemons included."""

    def __init__(self, leader: int, tag: str) -> None:
        """`leader` leads a session of its own, and is not reaped before `end`."""
        self._leader = psutil.Process(leader)
        self._tag = tag
        self._members = {self._leader}
        with contextlib.suppress(psutil.Error, OSError):
            self._leader.rlimit(psutil.RLIMIT_CORE, (0, 0))  # a core of torch has gigabytes

    def memory(self) -> int:
        """Resident bytes, added up."""
        with contextlib.suppress(psutil.Error):
            self._members.update(self._leader.children(recursive=True))
        self._members = {each for each in self._members if each.is_running()}
        total = 0
        for member in self._members:
            with contextlib.suppress(psutil.Error):
                total += member.memory_info().rss
        return total

    def send(self, pid: int, number: int) -> None:
        """Signal one process, if it is of this tree."""
        self.memory()
        for member in self._members:
            if member.pid == pid:
                with contextlib.suppress(psutil.Error):
                    member.send_signal(number)

    def end(self) -> None:
        self.memory()
        with contextlib.suppress(OSError):
            os.killpg(self._leader.pid, signal.SIGKILL)
        ended: set[psutil.Process] = set()
        # Again until none is new: one may fork between the listing and its end.
        while left := (self._members | self._strays()) - ended:
            for member in left:
                with contextlib.suppress(psutil.Error):
                    member.kill()
            ended |= left

    def _strays(self) -> set[psutil.Process]:
        strays = set()
        born = self._leader.create_time()
        for pid in psutil.pids():
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.create_time() >= born and (
                    os.getsid(pid) == self._leader.pid
                    or process.environ().get(TAG_VARIABLE) == self._tag
                ):
                    strays.add(process)
        return strays
