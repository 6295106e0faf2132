"""The words of a warning whose failure is neither proved nor ruled out."""

from __future__ import annotations

from collections.abc import Sequence

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import RunCommand
from gpuprobe.model.importance import Doubt

_SHOWN = 2
_SETTLE = RunCommand(
    ("gpuprobe", "imports", "--undecided"),
    before="to see whether the import fails, run ",
    separator="; ",
)


def with_doubts(found: Diagnostic, doubts: Sequence[Doubt], modules: Sequence[str]) -> Diagnostic:
    """It names the code that was not understood, and the command that settles it."""
    lines = [f"{each.path}{f':{each.line}' if each.line else ''} {each.what}" for each in doubts]
    listed = [{"file": each.path, "line": each.line or None, "what": each.what} for each in doubts]
    labelled = zip(("doubt", ""), lines[:_SHOWN], strict=False)
    return found._replace(
        message=f"{found.message}; undecided, as {lines[0]}",
        fixes=[*found.fixes, _SETTLE],
        details={**found.details, "doubts": listed},
        evidence=(*found.evidence, *labelled),
        undecided=tuple(modules),
    )
