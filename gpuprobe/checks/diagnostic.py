"""What a rule says, before it is turned into the text of a `Finding`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity

if TYPE_CHECKING:
    from gpuprobe.fixes.actions import Action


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

    def finding(self) -> Finding:
        fix = ", or ".join(map(str, self.fixes))
        return Finding(*self[:5], fix, dict(self.details), tuple(self.evidence))


Result = Diagnostic | NotChecked
"""What a rule yields."""


def outcomes(results: Iterable[Diagnostic | Outcome]) -> list[Outcome]:
    """The edge: each diagnostic as the public record."""
    return [each.finding() if isinstance(each, Diagnostic) else each for each in results]
