"""Problems that the rules tell apart, and that have one cause."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from gpuprobe.checks.loading.cases import Problem
from gpuprobe.checks.loading.changed_file import changed_files
from gpuprobe.checks.loading.flavour_mismatch import FlavourMismatch
from gpuprobe.checks.loading.merged import Merged, joint_use
from gpuprobe.checks.loading.missing_library import MissingLibrary, suite_of
from gpuprobe.checks.loading.missing_version import MissingVersions
from gpuprobe.checks.loading.undefined_symbol import UndefinedSymbols
from gpuprobe.checks.loading.unused import UnusedFailures
from gpuprobe.checks.loading.wrong_architecture import ForeignFile
from gpuprobe.elf.soname import stem
from gpuprobe.loader.records import Missing
from gpuprobe.model.finding import Rule
from gpuprobe.model.version import node_age
from gpuprobe.resolve.entry import EntryKind
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.variants import family_of

P = TypeVar("P")


def one_for_each_cause(resolution: Resolution, problems: list[Problem]) -> list[Problem]:
    problems = _with(changed_files(resolution, problems), problems)
    problems = _with(_nearest_variants(resolution, problems), problems)
    problems = _with(_other_flavours(problems), problems)
    problems = _with(_other_releases(problems), problems)
    problems = _with(_foreign_builds(problems), problems)
    return missing_together(problems)


def missing_together(problems: list[Problem]) -> list[Problem]:
    """Libraries that are alternatives, or that are installed as one."""
    missing = [each for each in problems if isinstance(each, MissingLibrary) and not each.use.spare]

    lacks: dict[str, set[str]] = {}
    for problem in missing:
        for file in problem.use.files:
            lacks.setdefault(file, set()).update(problem.names)

    def cause(problem: MissingLibrary) -> Hashable:
        if problem.variants and _are_alternatives([lacks.get(f, set()) for f in problem.variants]):
            return problem.variants
        if problem.framework:
            return problem.use.origin, problem.framework
        suite = None if problem.copies or problem.recorded_by else suite_of(problem.names)
        return suite and (suite, problem.use.required)

    merged = []
    for group in (each for each in _groups(missing, cause) if len(each) > 1):
        # The variant whose libraries are at hand is the one to mend, and else the newest.
        group.sort(key=lambda p: node_age(p.names[0].replace(".so.", "_")), reverse=True)
        group.sort(key=lambda p: not (p.recorded_by or p.link or p.copies or p.requirement))
        names = tuple(dict.fromkeys(name for each in group for name in each.names))
        lead = group[0]._replace(use=joint_use([each.use for each in group]), names=names)
        merged.append(Merged(lead, tuple(group)))
    return _with(merged, problems)


def _are_alternatives(lacks: list[set[str]]) -> bool:
    """Files that are merely numbered alike are no variants: these each miss another release."""
    common = set.intersection(*lacks)
    own = [names - common for names in lacks]
    return bool(set.intersection(*({stem(each) for each in names} for names in own)))


def _nearest_variants(resolution: Resolution, problems: list[Problem]) -> Iterator[Merged]:
    """A variant that finds its libraries is the one meant for this host, so its failure is the
    cause. That the others miss other releases of those libraries is as it should be."""
    missing = [each for each in problems if isinstance(each, MissingLibrary) and each.variants]
    broken = [each for each in problems if isinstance(each, UndefinedSymbols | MissingVersions)]
    for entry in resolution.entries if missing and broken else ():
        complete = not any(isinstance(each, Missing) for each in entry.load.failures)
        lead = next((each for each in broken if entry.path in each.use.files), None)
        if lead and complete and entry.load.fails and entry.kind is EntryKind.LIBRARY:
            family = {e.path for e in resolution.entries if family_of(e) == family_of(entry)}
            found = {stem(each.name) for each in entry.load.link_map}
            others = [
                each
                for each in missing
                if family.issuperset(each.variants)
                and any(stem(os.path.basename(name)) in found for name in each.names)
            ]
            if others:
                broken.remove(lead)
                missing = [each for each in missing if each not in others]
                yield Merged(lead, (lead, *others))


def _other_flavours(problems: list[Problem]) -> Iterator[Merged]:
    """One distribution may have several packages, as torchaudio has torio."""
    owned = (p for p in problems if isinstance(p, FlavourMismatch) and p.use.origin.name)
    for group in _groups(owned, lambda p: (p.use.origin, p.framework, p.built_for)):
        if len(group) > 1:
            names = tuple(dict.fromkeys(name for each in group for name in each.missing))
            lead = group[0]._replace(use=joint_use([each.use for each in group]), missing=names)
            yield Merged(lead, tuple(group))


def _other_releases(problems: list[Problem]) -> Iterator[Merged]:
    """Built for another release of its framework, one file misses a library, and one a symbol."""

    def pair(problem: MissingLibrary | UndefinedSymbols) -> Hashable:
        library = problem.framework if isinstance(problem, MissingLibrary) else problem.library
        return library and not problem.use.spare and (problem.use.origin, library.origin)

    misfits = (each for each in problems if isinstance(each, MissingLibrary | UndefinedSymbols))
    for group in _groups(misfits, pair):
        if len({type(each) for each in group}) > 1:
            group.sort(key=lambda each: not each.use.required)
            lead = group[0]._replace(use=joint_use([each.use for each in group]))
            yield Merged(lead, tuple(group))


def _foreign_builds(problems: list[Problem]) -> Iterator[Merged]:
    """All that is built for one other architecture, with the unused files among it."""
    foreign = (each for each in problems if isinstance(each, ForeignFile) and not each.use.spare)
    unused = [each for each in problems if isinstance(each, UnusedFailures)]
    for group in _groups(foreign, lambda each: each.found):
        group.sort(key=lambda each: not each.use.required)
        cause = {(Rule.WRONG_ARCHITECTURE, group[0].found)}
        notes = [each for each in unused if {(f.rule, f.subject) for f in each.failures} == cause]
        unused = [each for each in unused if each not in notes]
        if len(group) > 1 or notes:
            lead = group[0]._replace(
                use=joint_use([each.use for each in group]),
                packages=tuple(dict.fromkeys(filter(None, (e.use.origin.name for e in group)))),
            )
            yield Merged(lead, (*group, *notes))


def _groups(problems: Iterable[P], key: Callable[[P], Hashable]) -> Iterable[list[P]]:
    """Of those that have a key."""
    groups: dict[Hashable, list[P]] = {}
    for problem in problems:
        if cause := key(problem):
            groups.setdefault(cause, []).append(problem)
    return groups.values()


def _with(merged: Iterable[Merged], problems: list[Problem]) -> list[Problem]:
    """Each in the place of its parts."""
    wholes = list(merged)
    parts = {id(part) for each in wholes for part in each.parts}
    return [*(each for each in problems if id(each) not in parts), *wholes]
