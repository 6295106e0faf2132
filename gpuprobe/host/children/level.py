"""Asks libcuda for its CUDA level, which needs neither a GPU nor initialising."""

import ctypes

from gpuprobe.host.children.main import Tell


def run(tell: Tell, library: str) -> None:
    level = ctypes.c_int()
    if ctypes.CDLL(library).cuDriverGetVersion(ctypes.byref(level)) == 0:
        tell("level", level.value)
