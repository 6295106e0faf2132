"""A framework and its companions are built together, so what they all lack is one finding."""

from __future__ import annotations

from collections.abc import Sequence

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fitting.table import family_of
from gpuprobe.model.finding import Outcome, Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.resolve.resolution import Resolution


def together(
    results: Sequence[Diagnostic | Outcome], resolution: Resolution
) -> list[Diagnostic | Outcome]:
    """The errors of one family's packages for one GPU, in the place of the first."""
    groups: dict[object, list[Diagnostic]] = {}
    for each in results:
        if not (isinstance(each, Diagnostic) and each.rule is Rule.GPU_UNSUPPORTED and each.file):
            continue
        family = family_of(resolution.origin(each.file).name)
        if family and each.severity is Severity.ERROR:
            groups.setdefault((family.name, each.subject), []).append(each)
    merged = {id(group[0]): _merged(group, resolution) for group in groups.values() if group[1:]}
    gone = {id(each) for group in groups.values() for each in group[1:]}
    return [merged.get(id(each), each) for each in results if id(each) not in gone]


def _merged(group: list[Diagnostic], resolution: Resolution) -> Diagnostic:
    first, *others = group
    also = some([*dict.fromkeys(str(resolution.origin(each.file)) for each in others)])
    files = sorted({file for each in group for file in each.details.get("files", [each.file])})
    return first._replace(
        message=f"{first.message}; the same holds for {also}",
        details={**first.details, "files": files},
        evidence=[*first.evidence, ("also", also)] if first.evidence else (),
        replaces=group,
    )
