"""Libraries that were not found, by cause."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain

from gpuprobe.checks.causes.cases import Case, grouped, use_of
from gpuprobe.checks.causes.copies import Copies, stem_of
from gpuprobe.checks.causes.pins import broken_requirement
from gpuprobe.checks.causes.suppliers import supplier_of, unmet_requirement
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.records import Failure, Missing, MissingVersion, Undefined, Via
from gpuprobe.model.build import Origin
from gpuprobe.model.importance import Importance
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.problems import ForeignFile, MissingLibrary, Problem
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.supplier_table import is_back_end
from gpuprobe.resolve.variants import family_of, is_for_cuda


def missing_libraries(
    resolution: Resolution, copies: Copies, cases: list[Case[Missing]]
) -> Iterator[Problem]:
    by_name = grouped(cases, lambda case: os.path.basename(case.failure.name))
    failing = {case.entry.path: case.entry for case in cases if case.level > Importance.VARIANT}
    families: dict[str, list[str]] = defaultdict(list)
    for path, entry in failing.items():
        families[family_of(entry)].append(path)

    def cause(name: str, first: Case[Missing]) -> Hashable:
        """Names that one fix brings back, or that matter only together, are one cause."""
        found = copies.named(name, first.requester.elf if first.requester else None)
        if first.level is Importance.VARIANT:
            return ("spare", first.entry.package or first.entry.path)
        if first.level is not Importance.REQUIRED and len(families[family_of(first.entry)]) > 1:
            return ("family", family_of(first.entry))
        if found:
            return (
                "off the path",
                os.path.dirname(found[0].path),
                first.level is Importance.REQUIRED,
            )
        if gone := _collected(resolution, first.failure):
            return ("collected", gone, first.level is Importance.REQUIRED)
        if requirement := unmet_requirement(resolution, first.file, name):
            return ("requirement", requirement, first.level is Importance.REQUIRED)
        return (
            name
            if first.level is Importance.REQUIRED
            else ("optional", first.entry.path if not first.entry.back_end else first.entry.feature)
        )

    causes = {name: cause(name, group[0]) for name, group in by_name.items()}
    for group in grouped(cases, lambda case: causes[os.path.basename(case.failure.name)]).values():
        variants = families[family_of(group[0].entry)]
        yield _problem(resolution, copies, group, variants if len(variants) > 1 else [])


def as_gone(resolution: Resolution, case: Case[Failure]) -> Case[Failure]:
    """Where the system's copy stands in for a library that is gone, that is the cause."""
    if case.requester and isinstance(case.failure, Undefined | MissingVersion):
        for name, found in case.entry.load.edges.get(case.requester, {}).items():
            missing = Missing(case.requester, name, ())
            if not resolution.owns(found.path) and _recorded_by(resolution, missing):
                return case._replace(failure=missing)
    return case


def _problem(
    resolution: Resolution, copies: Copies, cases: list[Case[Missing]], variants: list[str]
) -> Problem:
    first = cases[0]
    failure, elf = first.failure, first.requester.elf if first.requester else None
    names = tuple(dict.fromkeys(case.failure.name for case in cases))
    name = os.path.basename(failure.name)
    use = use_of(resolution, cases)
    off_path = copies.named(name, elf)
    foreign = [each for each in failure.passed_over if resolution.owns(each[0])]
    if foreign and elf and not off_path:
        return ForeignFile(use, (foreign[0][0],), foreign[0][1], str(elf.architecture))
    loaded = (each.name for each in first.entry.load.link_map)
    shipped = (os.path.basename(file.path) for file in resolution.build.files)
    supplier = supplier_of(name, chain(names, loaded, shipped))
    for_gpu = any(map(is_back_end, names)) or (bool(variants) and is_for_cuda(first.entry))
    others = copies.other_versions(name, first.entry, first.requester)
    pins = (broken_requirement(resolution, first.file, other) for other in others if not off_path)
    return MissingLibrary(
        use._replace(back_end=use.back_end or (for_gpu and not use.spare)),
        names,
        tuple((place.folder, place.via.value) for place in failure.searched),
        tuple(off_path),
        tuple(others),
        failure.passed_over,
        _collected(resolution, failure),
        _recorded_by(resolution, failure),
        unmet_requirement(resolution, first.file, name) or next(filter(None, pins), None),
        supplier,
        tuple(variants),
        _unlinked(resolution, copies, failure),
    )


def _unlinked(resolution: Resolution, copies: Copies, failure: Missing) -> str | None:
    """A copy or an archive often loses the link from libfoo.so.1 to libfoo.so.1.2."""
    for place in failure.searched:
        folder = os.path.normpath(place.folder)
        if resolution.owns(f"{folder}/{failure.name}") and not failure.passed_over:
            for path in copies.in_folder(folder, stem_of(failure.name)):
                elf = resolution.system.open(path)
                if isinstance(elf, ElfFile) and elf.soname == failure.name:
                    return path
    return None


def _recorded_by(resolution: Resolution, failure: Missing) -> Origin | None:
    """The package that installed a file of that name, by pip's records or conda's."""
    name = os.path.basename(failure.name)
    if gone := resolution.gone_by_name.get(name):
        return resolution.origin(gone)
    folders = [f"{resolution.build.root}/lib", *(place.folder for place in failure.searched)]
    paths = [failure.name, *(f"{folder}/{name}" for folder in folders)]
    origins = ((path, resolution.origins.conda_package(path)) for path in paths)
    return next((o for path, o in origins if o and not os.path.exists(path)), None)


def _collected(resolution: Resolution, failure: Missing) -> tuple[str, ...]:
    folders = [place.folder for place in failure.searched if place.via in (Via.RUNPATH, Via.RPATH)]
    folders += [os.path.realpath(f"{folder}/{failure.name}") for folder in folders]
    named = [os.path.realpath(failure.name)] if "/" in failure.name else folders
    stores = filter(None, map(store_path, named))
    here = ((store, resolution.system.locate(store)) for store in dict.fromkeys(stores))
    return tuple(store for store, path in here if path and not os.path.exists(path))
