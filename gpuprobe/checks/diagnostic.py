"""What a rule says, before it is turned into the text of a `Finding`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity

if TYPE_CHECKING:
    from gpuprobe.fixes.actions import Action


class Symptoms(NamedTuple):
    """What a real import shows when it fails of a cause. Any one of them identifies the cause."""

    not_found: Sequence[str] = ()
    """Libraries of which the loader says "cannot open shared object file"."""
    undefined: Sequence[str] = ()
    """Mangled symbols and version nodes that the loader misses."""
    refused: Sequence[str] = ()
    """Files that the loader names in its message."""
    refusal: str = ""
    """Words that this message must have as well."""
    signal: int | None = None
    """What kills the process."""
    crashes_in: Sequence[str] = ()
    """The files in which that signal can arise; none stands for any."""
    skipped: Sequence[str] = ()
    """Extension modules that Python passes over, and so does not find."""
    absent: Sequence[str] = ()
    """Top-level packages that Python does not find, or finds empty."""
    guarded: Sequence[str] = ()
    """Files whose package may hide the loader's error behind one of its own."""


class Diagnostic(NamedTuple):
    """A finding whose cause and fixes are still typed. Logic reads these, never the words."""

    rule: Rule
    severity: Severity
    file: str
    subject: str
    message: str
    fixes: Sequence[Action]
    """Alternatives, the best first."""
    details: Mapping[str, Any] = MappingProxyType({})
    evidence: Sequence[tuple[str, str]] = ()
    problem: object = None
    """The rule's own record of the cause."""
    symptoms: Symptoms = Symptoms()
    undecided: tuple[str, ...] = ()
    """For a warning of doubt: the modules whose real import would settle it."""
    replaces: Sequence[Diagnostic] = ()
    """Those that it is reported in place of. What accepts them all accepts this one."""
    undoubted: Diagnostic | None = None
    """For a warning of doubt: what is left to say once a real import has settled it."""

    def finding(self) -> Finding:
        fix = "".join(
            (each.separator if at else "") + str(each) for at, each in enumerate(self.fixes)
        )
        doubt = {"undecided": list(self.undecided)} if self.undecided else {}
        details = {**self.details, **doubt}
        if self.replaces:
            from gpuprobe.model import replaced

            details[replaced.KEY] = [replaced.summary(each.finding()) for each in self.replaces]
        actions = tuple(each.record() for each in self.fixes)
        return Finding(*self[:5], fix, details, tuple(self.evidence), actions=actions)


Result = Diagnostic | NotChecked
"""What a rule yields."""


def outcomes(results: Iterable[Diagnostic | Outcome]) -> list[Outcome]:
    """The edge: each diagnostic as the public record."""
    return [each.finding() if isinstance(each, Diagnostic) else each for each in results]
