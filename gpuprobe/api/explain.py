"""`gpuprobe explain`."""

from __future__ import annotations

import io
from typing import BinaryIO

from gpuprobe.explanations.tables import explanations
from gpuprobe.model.explanation import Diagnosis, Explanation
from gpuprobe.model.finding import Rule


def rules() -> tuple[Explanation, ...]:
    """Every rule, by family."""
    return tuple(explanations().values())


def explain(rule: str) -> Explanation:
    """What a rule means and how to fix it. Raises InputError for an unknown one."""
    return explanations()[Rule.parse(rule)]


def explain_log(log: str | bytes | BinaryIO) -> tuple[Diagnosis, ...]:
    """The loader, CUDA and signal errors in a traceback or build log; empty if it holds none.

    A file is read in bounded memory.
    """
    from gpuprobe.explanations.recognise import recognise

    if isinstance(log, str):
        log = log.encode(errors="backslashreplace")
    return recognise(io.BytesIO(log) if isinstance(log, bytes) else log)
