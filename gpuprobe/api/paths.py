"""The edge at which the target's paths become paths that a user of this machine can open."""

from __future__ import annotations

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.model.finding import Outcome
from gpuprobe.resolve.builds import Opened


def for_user(result: Diagnostic | Outcome, opened: Opened) -> Diagnostic | Outcome:
    if isinstance(result, Diagnostic):
        return opened.rename(result._replace(problem=None))._replace(problem=result.problem)
    return opened.rename(result)
