"""A distribution that does not fit itself, because one of its files was replaced."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading import remedies
from gpuprobe.checks.loading.cases import Library, Problem
from gpuprobe.checks.loading.merged import Merged, joint_use
from gpuprobe.checks.loading.missing_library import MissingLibrary
from gpuprobe.checks.loading.missing_version import MissingVersions
from gpuprobe.checks.loading.undefined_symbol import UndefinedSymbols
from gpuprobe.checks.loading.wording import load_chain, name_of
from gpuprobe.elf.demangle import demangle
from gpuprobe.model.build import Installer
from gpuprobe.model.phrases import some
from gpuprobe.resolve.resolution import Resolution

# auditwheel puts a hash in the name of each library that it copies into a wheel.
_VENDORED = re.compile(r"-[0-9a-f]{8}\.(?:[\w.]+\.)?so")
_Misfit = UndefinedSymbols | MissingVersions | MissingLibrary


class ChangedFile(NamedTuple):
    """A library that is not the one that was installed, and the first failure that follows."""

    library: Library
    others: tuple[str, ...]
    """Further files of the distribution that differ."""
    effect: _Misfit
    broken: tuple[str, ...]
    """The files that fail with it."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        effect, (path, origin, *_) = self.effect.diagnostic(require_gpu), self.library
        state = f"is not the one that the RECORD of {origin} lists: it was replaced or changed"
        use, wanted = self.effect.use, demangle(os.fsencode(effect.subject))
        needs = [("needs", wanted), *load_chain(use._replace(files=()))]
        lists = (("differ", self.others), ("breaks", self.broken))
        files = [(label, some(list(map(name_of, paths)))) for label, paths in lists if paths]
        return effect._replace(
            file=path,
            message=f"{name_of(path)} {state}, and {wanted} is not found",
            fixes=[remedies.reinstall(origin, damaged=True)],
            evidence=(("file", state), *files, *needs),
            details={**effect.details, "changed": [path, *self.others]},
            problem=self,
        )


def changed_files(resolution: Resolution, problems: list[Problem]) -> Iterator[Merged]:
    """To differ from RECORD is no fault, as patchelf is a common cure. So a file is blamed only
    for a failure that its distribution, as it was built, cannot have had."""
    misfits = [each for each in problems if isinstance(each, _Misfit) and not each.use.spare]
    for first in sorted(filter(_is_internal, misfits), key=lambda each: not each.use.required):
        if first in misfits and (changed := _changed_for(resolution, first)):
            origin = first.use.origin
            parts = [p for p in misfits if p is first or _follows(resolution, p, changed)]
            misfits = [each for each in misfits if each not in parts]
            files = joint_use([each.use for each in (first, *parts)]).files
            broken = tuple(each for each in files if os.path.normpath(each) not in changed)
            lead = ChangedFile(Library(changed[0], origin), tuple(changed[1:]), first, broken)
            yield Merged(lead, tuple(parts))


def _is_internal(problem: _Misfit) -> bool:
    """Whether a wheel lacks something that only that wheel could supply."""
    origin = problem.use.origin
    if origin.installer is not Installer.PIP or problem.use.after:
        return False
    if isinstance(problem, MissingLibrary):
        accounted = problem.recorded_by or problem.copies
        return not accounted and any(map(_VENDORED.search, problem.names))
    if problem.working or (isinstance(problem, UndefinedSymbols) and problem.lazy):
        return False
    return problem.library is None or problem.library.origin == origin


def _changed_for(resolution: Resolution, problem: _Misfit) -> list[str]:
    from gpuprobe.packages.integrity import changed_libraries

    file, distribution = problem.use.file, resolution.distribution(problem.use.file)
    if distribution is None or resolution.origins.installer_name(distribution) == "conda":
        return []
    suspects = [os.path.normpath(file)]
    if not isinstance(problem, MissingLibrary):
        needed = [each for each in _needed_by(resolution, problem) if each not in suspects]
        # Where no library is known to lack it, the symbol may never have been the wheel's own.
        own = [os.path.normpath(problem.library.path), *suspects] if problem.library else []
        suspects = [*own, *needed]
    changed = changed_libraries(distribution, resolution.fs, suspects)
    # What two distributions install is a `file-conflict`.
    alone = (each for each in suspects if len(resolution.origins.claims.get(each, ())) == 1)
    return [each for each in dict.fromkeys(alone) if each in changed]


def _follows(resolution: Resolution, problem: _Misfit, changed: list[str]) -> bool:
    """Whether it is a failure of a changed file, or of one that looks to such a file."""
    if os.path.normpath(problem.use.file) in changed:
        return _is_internal(problem)
    if isinstance(problem, MissingLibrary):
        return False
    ours = problem.library is None or problem.library.origin == resolution.origin(changed[0])
    return ours and not set(changed).isdisjoint(_needed_by(resolution, problem))


def _needed_by(resolution: Resolution, problem: _Misfit) -> list[str]:
    """The libraries that are loaded with the file at fault."""
    loads = (each.load for each in resolution.entries if each.path in problem.use.files)
    return [os.path.normpath(each.path) for load in loads for each in load.link_map]
