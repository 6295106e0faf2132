"""One problem that stands for several."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.cases import Problem
from gpuprobe.model.problems import Use


class Merged(NamedTuple):
    """Problems of one cause, told in the words of `lead`. It is as grave as the gravest."""

    lead: Problem
    parts: tuple[Problem, ...]

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        lead = self.lead.diagnostic(require_gpu)
        parts = [each.diagnostic(require_gpu) for each in self.parts]
        every = [lead, *parts]
        symptoms = lead.symptoms._replace(
            not_found=_union(each.symptoms.not_found for each in every),
            undefined=_union(each.symptoms.undefined for each in every),
            refused=_union(each.symptoms.refused for each in every),
        )
        details = {**lead.details, "files": list(_union(e.details["files"] for e in every))}
        if symbols := {s["mangled"]: s for e in every for s in e.details.get("symbols", ())}:
            details["symbols"] = list(symbols.values())
        return lead._replace(
            severity=min((each.severity for each in every), key=lambda each: each.rank),
            details=details,
            symptoms=symptoms,
            replaces=parts,
        )


def joint_use(uses: Sequence[Use]) -> Use:
    """The first, with the files of all."""
    files = _union(each.files for each in uses)
    return uses[0]._replace(files=files, required=any(each.required for each in uses))


def _union(groups: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(each for group in groups for each in group))
