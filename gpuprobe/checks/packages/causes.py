"""Problems whose cause lies in the versions of packages: a violated requirement, a known break."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.cases import Problem
from gpuprobe.checks.loading.undefined_symbol import UndefinedSymbols
from gpuprobe.checks.packages.unmet_requirement import UnmetRequirement
from gpuprobe.fixes.actions import Action, Install, Manual
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.finding import Severity
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.tables import table


class Explained(NamedTuple):
    """A problem with the requirements that it comes from. It keeps its own rule and subject."""

    lead: Problem
    causes: tuple[UnmetRequirement, ...]

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        own, first = self.lead.diagnostic(require_gpu), self.causes[0].unmet
        causes = [each.diagnostic(require_gpu) for each in self.causes]
        reasons = [
            told.message if each.guard else f"{each.unmet.asker} requires {each.unmet.requirement}"
            for each, told in zip(self.causes, causes, strict=True)
        ]
        mends = _requirement(self.lead) or first.asker.installer is Installer.NIX
        guarded = (path for each in (own, *causes) for path in each.symptoms.guarded)
        return own._replace(
            severity=min((each.severity for each in (own, *causes)), key=lambda each: each.rank),
            message="; ".join((own.message, *reasons)),
            fixes=own.fixes if mends else _led_by(causes[0].fixes, own.fixes),
            details={**own.details, "requirement": first.requirement},
            evidence=(*own.evidence, *(("cause", each) for each in reasons)),
            symptoms=own.symptoms._replace(guarded=tuple(guarded)),
            undecided=() if any(each.guard for each in self.causes) else own.undecided,
        )


class KnownBreak(NamedTuple):
    """A problem that is a row of data/known_breaks.toml."""

    lead: Problem
    cause: str
    fix: Action

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        own = self.lead.diagnostic(require_gpu)
        return own._replace(
            message=f"{own.message}; {self.cause}",
            fixes=[self.fix],
            evidence=(*own.evidence, ("cause", self.cause)),
        )


def with_causes(
    resolution: Resolution, problems: list[Problem], violated: list[Problem]
) -> list[Problem]:
    """A requirement that explains a problem is that one's cause, and no problem of its own."""
    told: set[int] = set()
    explained = []
    for problem in problems:
        fitting = (each for each in violated if isinstance(each, UnmetRequirement))
        causes = [each for each in fitting if _explains(each, problem)]
        causes.sort(key=lambda each: each.unmet.requirement != _requirement(problem))
        if known := next(_known(resolution, problem), None):
            explained.append(known)
        elif causes and problem.diagnostic(False).severity is not Severity.NOTE:
            told.update(map(id, causes))
            explained.append(Explained(problem, tuple(causes)))
        else:
            explained.append(problem)
    return [*explained, *(each for each in violated if id(each) not in told)]


def _explains(cause: UnmetRequirement, problem: Problem) -> bool:
    """Whether the problem lies between the same two packages, or is mended by that requirement."""
    if cause.unmet.requirement == _requirement(problem):
        return True
    lead = getattr(problem, "lead", problem)
    fields = (getattr(lead, name, None) for name in ("use", "library", "framework", "provider"))
    origins = (getattr(each, "origin", each) for each in fields)
    names = {each.name for each in origins if isinstance(each, Origin)}
    return {cause.unmet.asker.name, cause.unmet.provider.name} <= names


def _requirement(problem: Problem) -> str | None:
    """The one that the problem's own fix installs."""
    return getattr(getattr(problem, "lead", problem), "requirement", None)


def _led_by(first: Sequence[Action], own: Sequence[Action]) -> list[Action]:
    """Installing what is required is the surest way; an upgrade of the asker is the other."""
    upgrades = [each for each in own if isinstance(each, Install) and "--upgrade" in each.flags]
    return [first[0], *(replace(each, separator="; or ") for each in upgrades or first[1:])]


def _known(resolution: Resolution, problem: Problem) -> Iterator[Problem]:
    lead = getattr(problem, "lead", problem)
    if not isinstance(lead, UndefinedSymbols) or lead.working:
        return
    for row in table("checks/known_breaks.toml")["break"]:
        if os.fsdecode(lead.symbols[0][0]).startswith(row["symbols"]):
            entries = (each for each in resolution.entries if each.path in lead.use.files)
            paths = (each.path for entry in entries for each in entry.load.link_map)
            for path in (p for p in paths if os.path.basename(p).startswith(row["library"])):
                fix = _install(resolution.origin(path), row["install"])
                yield KnownBreak(problem, row["cause"], fix)


def _install(origin: Origin, requirement: str) -> Action:
    if origin.installer in (Installer.PIP, Installer.CONDA):
        return Install(origin.installer, (requirement,))
    return Manual(f"use {requirement}")
