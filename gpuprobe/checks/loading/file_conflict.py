"""`file-conflict`: two distributions install one library or module, or a recorded one is gone."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Diagnosis
from gpuprobe.model.build import Distribution, Installer, Layout, Origin
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.packages.origins import Claims
from gpuprobe.resolve.resolution import Resolution


class FileConflict(NamedTuple):
    """Libraries with the distributions that list them."""

    paths: tuple[str, ...]
    owners: tuple[Origin, ...]
    gone: bool
    hidden: str = ""
    """A module that Python passes over for the first path, which has another suffix."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        from gpuprobe.checks.loading import remedies
        from gpuprobe.checks.loading.wording import name_of, origin_details
        from gpuprobe.fixes.actions import Action, Manual, Reinstall

        files, owners = [name_of(path) for path in self.paths], self.owners
        names = some(files)
        listed = " and ".join(map(str, owners))
        if self.gone:
            how = "probably removed with another package that had the same file"
            message = f"{listed} installed {names}, now gone, {how}"
            fixes: list[Action] = [remedies.reinstall(owners[0])]
        else:
            message = f"{listed} each install their own {names}: the later one overwrote the other"
            if self.hidden:
                hides = f"Python takes {files[0]} of {owners[0]}, and never {name_of(self.hidden)}"
                message = f"{listed} each install the module {files[0].partition('.')[0]}: {hides}"
            fixes = [Manual("keep only one of them, and reinstall it")]
            if owners[0].installer is Installer.PIP:
                kept = max(owners, key=_merit)
                others = tuple(dict.fromkeys(o.name for o in owners if o.name != kept.name))
                keep = Reinstall(kept, others, before="keep one: ")
                fixes = [keep]
        packages = list(map(origin_details, owners))
        return Diagnostic(
            Rule.FILE_CONFLICT,
            Severity.WARNING,
            self.paths[0],
            files[0],
            message,
            fixes,
            {"files": list(self.paths), "owners": packages, "gone": self.gone},
            problem=self,
            symptoms=Symptoms(not_found=files, guarded=self.paths),
        )


def _merit(owner: Origin) -> tuple[bool, list[int], int]:
    """A GPU variant first, then the newer, then the longer name: -contrib, -headless."""
    numbers = [int(each) for each in re.findall(r"[0-9]{1,9}", owner.version)]
    return owner.name.endswith("gpu"), numbers, len(owner.name)


def detect(diagnosis: Diagnosis) -> Iterator[FileConflict]:
    resolution = diagnosis.resolution
    own = resolution.build.inside
    if resolution.build.layout is Layout.FILE:
        return
    imported: set[str] = set()
    if resolution.options.imports:
        # An import may need a file of its packages in a way that their sources do not show.
        used = {f"{entry.site}/{entry.package}/" for entry in resolution.entries}
        used.update(a.path for t in resolution.traces for a in t.attempts)
        own = tuple(each for each in used if each.startswith(own))
        imported = {name for each in resolution.traces if resolution.gone for name in each.packages}
    groups: dict[tuple[tuple[Distribution, ...], bool], list[str]] = {}
    every = resolution.origins.claims_under(resolution.build.inside)
    for path, claims in every.items():
        gone = path in resolution.gone
        digests = {digest for _, digest in claims}
        contested = len({each for each, _ in claims}) > 1 and (len(digests) > 1 or digests == {""})
        reported = gone and path.rpartition("/")[2] in diagnosis.reported_missing
        matters = path.startswith(own) or (gone and _package_of(path, claims[0][0]) in imported)
        if matters and not reported and (gone or contested):
            groups.setdefault((tuple(each for each, _ in claims), gone), []).append(path)
    for (owners, gone), paths in groups.items():
        origin = resolution.origin(paths[0])
        # Nix, conda and distributions move files after the wheel's RECORD is written.
        by_pip = origin.installer is Installer.PIP
        by_pip = by_pip and resolution.origins.installer_name(owners[0]) != "conda"
        if not gone or by_pip or resolution.origins.conda_package(paths[0]):
            named = tuple(Origin(origin.installer, each.name, each.version) for each in owners)
            yield FileConflict(tuple(paths), named, gone)
    told = {frozenset(owners) for owners, _ in groups}
    for winner, hidden in _rival_modules(resolution, every):
        owners = every[winner][0][0], every[hidden][0][0]
        if winner.startswith(own) and len(set(owners)) > 1 and frozenset(owners) not in told:
            told.add(frozenset(owners))
            installer = resolution.origin(winner).installer
            named = tuple(Origin(installer, each.name, each.version) for each in owners)
            yield FileConflict((winner, hidden), named, False, hidden)


def _package_of(path: str, owner: Distribution) -> str:
    """auditwheel keeps a package's libraries beside it, in `NAME.libs`."""
    return re.split(r"[./]", path.removeprefix(f"{owner.site}/"))[0]


def _rival_modules(resolution: Resolution, claims: Claims) -> Iterator[tuple[str, str]]:
    """Files of one module name in one folder: the one that Python takes, and another."""
    suffixes = resolution.processes.suffixes
    by_module: dict[str, dict[str, str]] = {}
    for path in claims:
        folder, _, name = path.rpartition("/")
        stem, dot, rest = name.partition(".")
        if dot + rest in suffixes and path not in resolution.gone:
            by_module.setdefault(f"{folder}/{stem}", {})[dot + rest] = path
    for files in (each for each in by_module.values() if len(each) > 1):
        winner, *others = (files[suffix] for suffix in suffixes if suffix in files)
        yield from ((winner, each) for each in others)
