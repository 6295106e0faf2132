"""Asks NVML in a child process. A question that fails costs its own answer and no other."""

import os
import sys
import time
from collections.abc import Sequence
from importlib.machinery import PathFinder
from typing import Any

from gpuprobe.host.child import PACKAGES, run_job
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.model.driver_stack import NvmlAnswer
from gpuprobe.model.host import Gpu
from gpuprobe.model.version import Version

SECONDS = 5.0


def ask(library: str, library_path: Sequence[str], off_limits: OffLimits) -> NvmlAnswer:
    folder = _pynvml_folder(off_limits)
    if folder is None:
        return NvmlAnswer(problems=("not asked, since nvidia-ml-py is not installed",))
    replies: dict[str, Any] = {}
    skip: list[str] = []
    deadline = time.monotonic() + SECONDS
    seconds = SECONDS
    while seconds > 0:
        arguments = {"library": library, "pynvml_folder": folder, "skip": skip}
        facts, failure, timed_out = run_job("nvml", arguments, library_path, seconds)
        question = facts.get("asking", "start")
        replies = {key: reply for key, reply in facts.items() if isinstance(reply, dict)} | replies
        if failure is None:
            break
        if timed_out:
            return _answer(replies, f"it gives no full answer in {SECONDS:g} s")
        replies.setdefault(question, {"error": f"it {failure}"})
        if question == "start":
            break
        # A new child goes on after the question that ended this one.
        skip = [question, *(key for key in {*skip, *replies} if key not in ("start", "count"))]
        seconds = deadline - time.monotonic()
    return _answer(replies)


def _pynvml_folder(off_limits: OffLimits) -> str | None:
    """gpuprobe's own copy: never one in the working directory or in a build under check, unless
    gpuprobe is installed there too, and one on PYTHONPATH only for want of another."""
    python_path = {
        os.path.abspath(each) for each in os.environ.get("PYTHONPATH", "").split(":") if each
    }
    folders = [
        folder
        for folder in sys.path
        if folder == PACKAGES
        or folder.startswith(f"{sys.prefix}/lib")
        or (off_limits.safe_folders([folder]) and not _is_working_directory(folder))
    ]
    folders.sort(key=python_path.__contains__)
    return next((each for each in folders if PathFinder.find_spec("pynvml", [each])), None)


def _is_working_directory(folder: str) -> bool:
    try:
        return os.path.samefile(folder, ".")
    except OSError:
        return False


def _answer(replies: dict[str, Any], *problems: str) -> NvmlAnswer:
    def value(key: str) -> Any:
        return replies.get(key, {}).get("value")

    gpus = None
    if (count := value("count")) is not None:
        gpus = tuple(
            Gpu(
                value(f"name {index}") or "",
                _capability(value(f"capability {index}")),
                value(f"memory {index}") or None,
            )
            for index in range(count)
        )
    errors = [f"{key}: {reply['error']}" for key, reply in replies.items() if "error" in reply]
    return NvmlAnswer(
        started=bool(value("start")),
        error=replies.get("start", {}).get("code"),
        driver=Version.parse(value("driver") or ""),
        cuda=cuda_version(value("CUDA level")),
        gpus=gpus,
        problems=(*errors, *problems),
    )


def cuda_version(number: int | None) -> Version | None:
    """12080 is 12.8."""
    return Version(f"{number // 1000}.{number % 1000 // 10}") if number and number >= 1000 else None


def _capability(pair: Sequence[int] | None) -> int | None:
    return pair[0] * 10 + pair[1] if pair and 0 < pair[0] < 100 and 0 <= pair[1] < 10 else None
