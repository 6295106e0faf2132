"""`gpuprobe requires`."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from gpuprobe.api.check import Path, Progress, listed
from gpuprobe.formats.requirements_v1 import requirements_document as requirements_document
from gpuprobe.inventory.inputs import is_saved
from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from gpuprobe.model.renaming import Renaming
from gpuprobe.model.requirements import BuildNeeds, Requirements
from gpuprobe.requirements.floors import requirements_of
from gpuprobe.requirements.needs import NO_MACHINE, build_needs, with_start
from gpuprobe.requirements.reader import read_requirements
from gpuprobe.resolve.builds import Opened, open_build
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.validation import validate

BUILD_OPTIONS = ("imports", "python", "min_cpu", "require_gpu", "platform", "env")
"""The fields of `Options` that say what is asked about. The others describe a host or a policy."""


def requires(*paths: Path | Iterable[Path], **options: Any) -> Requirements:
    """The least that a host needs to run all these builds, whichever machine asks.

    The keywords are `imports`, `python`, `min_cpu`, `require_gpu`, `platform` and `env`, as in
    `Options`.
    """
    if others := sorted(options.keys() - set(BUILD_OPTIONS)):
        raise TypeError(f"requires() takes no {others[0]!r}: its answer holds for every host")
    return run_requires(listed(paths), Options.of(**options))


def run_requires(
    paths: Sequence[str], options: Options, progress: Progress | None = None
) -> Requirements:
    """Only the fields `BUILD_OPTIONS` of `options` count."""
    if not paths:
        raise InputError("nothing to ask about: give a path")
    options = of_a_build(options)
    caches, require_gpu = Caches(), options.require_gpu
    builds: list[BuildNeeds] = []
    for path, label in _labelled(paths):
        if progress:
            progress(f"reading {path}")
        if is_saved(path):
            saved = read_requirements(path)
            builds += saved.builds
            require_gpu |= saved.require_gpu
        else:
            with open_build(
                path, options, caches, NO_MACHINE, alone=True, progress=progress
            ) as opened:
                builds += needs_of(opened, options, label)
    return requirements_of(builds, require_gpu)


def of_a_build(options: Options) -> Options:
    kept = Options(**{name: getattr(options, name) for name in BUILD_OPTIONS})
    validate(kept)
    return kept


def needs_of(opened: Opened, options: Options, label: str = "") -> list[BuildNeeds]:
    """Its files are named from the build, after `label`: where it lies makes no difference."""
    parts = [each for each in opened.parts() if not each.background or each is opened]
    needs = [build_needs(each, options) for each in parts]
    if opened.contents:
        needs[0] = with_start(needs[0], opened, options)
    named = Renaming(dict.fromkeys(opened.folders, label))
    return [named(opened.rename(each)) for each in needs]


def _labelled(paths: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Among several builds, a file's name starts with that of its build."""
    names = {path: os.path.basename(os.path.abspath(path)) for path in paths}
    counts = Counter(names.values())
    for path, name in names.items():
        yield path, "" if len(names) == 1 else name if counts[name] == 1 else path.rstrip("/")
