"""`unmet-requirement`: an installed version is outside the range that another package declares."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Problem
from gpuprobe.checks.loading.wording import origin_details
from gpuprobe.fixes.actions import Action, Install, Manual
from gpuprobe.model.build import Distribution, Installer
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.packages.metadata import top_level_sources
from gpuprobe.pyimport.needs import needed_modules
from gpuprobe.pyimport.values import Module
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.unmet import Unmet

if TYPE_CHECKING:
    from gpuprobe.pyimport.version_guards import VersionGuard

_MOST_TRACED = 12
_RELAXING = (Installer.NIX, Installer.SYSTEM)


class UnmetRequirement(NamedTuple):
    """A violated requirement, and the asker's own check of it where that raises."""

    unmet: Unmet
    guard: VersionGuard | None
    place: str = ""
    """The guard's source, as its package names it."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        asker, provider, requirement, record, native, _ = self.unmet
        needs, state = f"{asker} requires {requirement}", f"{provider} is installed"
        if self.guard:
            severity = Severity.ERROR
            state += f": import {self.guard.module} raises an error for that, in {self.place}"
        elif asker.installer in _RELAXING:
            severity, state = (
                Severity.NOTE,
                f"{state}; packagers often relax such ranges on purpose",
            )
        else:
            severity = Severity.WARNING if native else Severity.NOTE
        details = {"package": origin_details(asker), "installed": origin_details(provider)}
        return Diagnostic(
            Rule.UNMET_REQUIREMENT,
            severity,
            record,
            provider.name,
            f"{needs}, but {state}",
            self._fixes(),
            {**details, "requirement": requirement, "files": [record]},
            [("needs", needs), ("but", state)],
            self,
            Symptoms(guarded=[self.guard.path] if self.guard else ()),
        )

    def _fixes(self) -> list[Action]:
        asker, provider, requirement = self.unmet[:3]
        if asker.installer is Installer.NIX:
            return [Manual(f"if {asker.name} misbehaves, override {provider.name} to fit it")]
        tool = Installer.CONDA if provider.installer is Installer.CONDA else Installer.PIP
        fitting = Manual(f"install a {asker.name} that takes {provider}", separator="; or ")
        return [Install(tool, (requirement,)), fitting]


def judge_requirements(
    resolution: Resolution,
    violated: list[Unmet],
    packages: dict[str, list[Distribution]],
    problems: list[Problem],
) -> Iterator[UnmetRequirement]:
    told = (each.diagnostic(False) for each in problems)
    failing = {resolution.distribution(e.file) for e in told if e.severity is Severity.ERROR}
    by_asker: dict[Distribution | None, list[Unmet]] = {}
    for each in sorted(violated, key=lambda each: not each.native):
        if not resolution.options.imports or _is_imported(resolution, each):
            by_asker.setdefault(each.distribution, []).append(each)
    for at, (asker, group) in enumerate(by_asker.items()):
        tops = {
            top: each.provider
            for each in group
            for provider in packages.get(each.provider.name, [])[:1]
            for top in _tops(resolution, provider)
        }
        versions = {top: provider.version for top, provider in tops.items()}
        guard = (
            _guard(resolution, asker, versions, asker in failing)
            if asker and at < _MOST_TRACED
            else None
        )
        for each in group:
            if guard and tops[guard.refused] == each.provider:
                yield UnmetRequirement(each, guard, resolution.short(guard.path))
            else:
                yield UnmetRequirement(each, None)


def _guard(
    resolution: Resolution, asker: Distribution, versions: dict[str, str], fails: bool
) -> VersionGuard | None:
    tops = _tops(resolution, asker)
    if resolution.options.imports:
        tops = [top for top in tops if any(each.top == top for each in _needed(resolution))]
    # The package that is named after the distribution is the one that users import.
    tops.sort(key=lambda top: top.lower() != asker.name.replace("-", "_"))
    if not (tops and versions):
        return None
    return resolution.version_guard(tops[0], {**versions, tops[0]: asker.version}, fails=fails)


def _tops(resolution: Resolution, distribution: Distribution) -> list[str]:
    return top_level_sources(distribution, resolution.fs) or [distribution.name.replace("-", "_")]


def _needed(resolution: Resolution) -> Iterator[Module]:
    return (module for trace in resolution.traces for module in needed_modules(trace.root))


def _is_imported(resolution: Resolution, unmet: Unmet) -> bool:
    """The asker is imported surely, or has a file among those that are loaded."""
    asker = unmet.distribution
    if asker and {each.top for each in _needed(resolution)} & {*_tops(resolution, asker)}:
        return True
    paths = map(resolution.path_of, resolution.files)
    return any(resolution.origin(path).name == unmet.asker.name for path in paths)
