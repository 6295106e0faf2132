"""A warning of doubt: a failure that is neither proved nor ruled out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import RunCommand
from gpuprobe.model.finding import Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.problems import Undecided

if TYPE_CHECKING:
    from gpuprobe.resolve.entry import EntryPoint
    from gpuprobe.resolve.resolution import Resolution

_SHOWN, _KEPT = 2, 8


def undecided_of(resolution: Resolution, entries: Sequence[EntryPoint]) -> Undecided | None:
    """The doubts of the entry points that share a cause, if they have any."""
    answers = [e.answer for e in entries if e.answer and e.answer.level > Importance.VARIANT]
    if not (modules := tuple(dict.fromkeys(name for a in answers for name in a.undecided))):
        return None
    doubts = (doubt for each in answers for doubt in each.excuses or each.doubts)
    lines = (f"{resolution.short(d.path)}{f':{d.line}' * bool(d.line)} {d.what}" for d in doubts)
    python = resolution.build.interpreter
    named = ("--python", python.path) if python and not python.assumed else ()
    return Undecided(
        tuple(dict.fromkeys(lines))[:_KEPT],
        modules,
        all(each.excuses for each in answers),
        (*named, *resolution.options.imports),
    )


def with_doubts(found: Diagnostic, undecided: Undecided) -> Diagnostic:
    """It names the code that was not understood, and the command that settles it."""
    doubts, modules, unproved, arguments = undecided
    if found.severity is Severity.NOTE or (found.severity is Severity.ERROR and not unproved):
        return found
    words = ("gpuprobe", "imports", "--undecided", *arguments)
    settle = RunCommand(
        words, before="to find out whether the import really fails, run ", separator="; "
    )
    return found._replace(
        severity=Severity.WARNING,
        message=f"{found.message}; this is not certain, because {doubts[0]}",
        fixes=[*found.fixes, settle],
        details={**found.details, "doubts": list(doubts)},
        evidence=(*found.evidence, *zip(("doubt", ""), doubts[:_SHOWN], strict=False)),
        undecided=modules,
        undoubted=found,
    )
