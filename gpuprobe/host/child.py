"""Runs a job from `children/` in a Python that takes nothing from its surroundings."""

import json
import os
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from gpuprobe.host.process import run_program

PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
"""The folder that holds gpuprobe."""
_START = (
    "import sys; sys.path.append(sys.argv[1]); from gpuprobe.host.children.main import main; main()"
)
_LOADER_VARIABLES = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_AUDIT")


class JobResult(NamedTuple):
    """What a child job reported, and how it ended."""

    facts: dict[str, Any]
    """The last value that the job told for each key."""
    failure: str | None
    """Completes "the child ...". None where the job came to its end."""
    timed_out: bool


def run_job(
    job: str, arguments: dict[str, Any], library_path: Sequence[str], seconds: float
) -> JobResult:
    environment = {key: value for key, value in os.environ.items() if key not in _LOADER_VARIABLES}
    if library_path:
        environment["LD_LIBRARY_PATH"] = ":".join(library_path)
    request = json.dumps({"job": job, "arguments": arguments, "seconds": seconds})
    # -I keeps out the working directory and PYTHONPATH, and -S the .pth files.
    command = [sys.executable, "-I", "-S", "-B", "-c", _START, PACKAGES, request]
    finished = run_program(command, environment, seconds)
    facts = {}
    for line in finished.streams[0].splitlines():
        try:
            key, value = json.loads(line)
            facts[key] = value
        except (ValueError, TypeError):
            continue
    failure = None if "end" in facts else finished.failure or "ends its process"
    return JobResult(facts, failure, finished.timed_out)
