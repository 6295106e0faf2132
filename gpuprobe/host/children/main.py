"""The child's side of `host.child`: runs one job, and reports each step as it happens."""

import importlib
import json
import os
import resource
import signal
import sys
from collections.abc import Callable
from typing import Any

Tell = Callable[[str, Any], None]
"""Sends one fact to the parent at once, so that a later crash does not lose it."""


def main() -> None:
    request = json.loads(sys.argv[2])
    channel = os.dup(1)
    os.dup2(2, 1)  # What a library prints must not mix with the facts.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(int(request["seconds"]) + 2)  # for when the parent is killed first

    def tell(key: str, value: Any) -> None:
        os.write(channel, json.dumps([key, value]).encode() + b"\n")

    job = importlib.import_module(f"gpuprobe.host.children.{request['job']}")
    sys.path.pop()  # gpuprobe's own folder
    job.run(tell, **request["arguments"])
    tell("end", True)
    os._exit(0)  # a library's destructors can hang too
