"""The rules of packages that load and still do not fit each other.

A healthy build comes through here too, so a rule is imported only once there is a case for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from gpuprobe.checks.loading.cases import Problem, is_of_unused_files
from gpuprobe.checks.registry import Stage, run
from gpuprobe.elf.errors import BadElfError
from gpuprobe.model.build import Distribution, Layout
from gpuprobe.model.finding import NotChecked
from gpuprobe.resolve.installed import installed
from gpuprobe.resolve.resolution import Resolution

_OPENMP = (b"__kmpc_fork_call",)


def with_packages(
    resolution: Resolution, problems: list[Problem]
) -> tuple[list[Problem], list[NotChecked]]:
    """The loader's `problems` with those between packages, and what could not be checked."""
    packages = installed(resolution)
    found = [*_numpy(resolution, packages), *_absent(resolution), *_runtimes(resolution)]
    problems = [*problems, *(each for each in found if not isinstance(each, NotChecked))]
    violated = list(_violated(resolution, packages, problems))
    if violated or not all(map(is_of_unused_files, problems)):
        from gpuprobe.checks.packages.causes import with_causes

        problems = with_causes(resolution, problems, violated)
    return problems, [each for each in found if isinstance(each, NotChecked)]


def _numpy(
    resolution: Resolution, packages: dict[str, list[Distribution]]
) -> Iterator[Problem | NotChecked]:
    if "numpy" in packages:
        from gpuprobe.resolve.numpy_api import installed_numpy, misfits

        if numpy := installed_numpy(resolution, packages["numpy"]):
            for each in misfits(resolution, numpy[1]):
                if isinstance(each, NotChecked):
                    yield each
                else:
                    yield from run(Stage.NUMPY, resolution, numpy[0], each)


def _violated(
    resolution: Resolution, packages: dict[str, list[Distribution]], problems: list[Problem]
) -> Iterator[Problem]:
    if not packages and resolution.build.layout is not Layout.CONDA:
        return
    from gpuprobe.resolve.unmet import unmet_requirements

    if violated := list(unmet_requirements(resolution, packages)):
        yield from run(Stage.REQUIREMENTS, resolution, violated, packages, problems)


def _absent(resolution: Resolution) -> Iterator[Problem | NotChecked]:
    for trace in resolution.traces[:1] if resolution.options.imports else ():
        from gpuprobe.pyimport.needs import needed_modules

        needed = needed_modules(trace.root)
        if any(each.path and each.lacks for each in needed):
            yield from run(Stage.ABSENT, resolution, needed)


def _runtimes(resolution: Resolution) -> Iterator[Problem]:
    runtimes = set()
    for elf in resolution.files:
        with suppress(BadElfError):
            if "omp" in (elf.soname or "") and elf.symbols.find(_OPENMP):
                runtimes.add(elf)
    if len(runtimes) > 1:
        yield from run(Stage.RUNTIMES, resolution, runtimes)
