"""Finds and runs the build tools of this machine."""

import os
import shutil
from collections.abc import Mapping

from gpuprobe.host.process import run_program
from gpuprobe.model.machine import Run

SECONDS = 10.0


def find_program(name: str, search_path: str) -> str | None:
    found = shutil.which(name, path=search_path)
    return os.path.abspath(found) if found else None


def run_tool(command: list[str], environment: Mapping[str, str]) -> Run:
    streams, failure, _ = run_program(command, environment, SECONDS)
    output, errors = (stream.decode(errors="replace").strip() for stream in streams)
    return Run(failure, output, errors)
