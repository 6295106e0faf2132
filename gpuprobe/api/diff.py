"""`gpuprobe diff`."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from gpuprobe.api.check import Path, Progress
from gpuprobe.api.requires import needs_of, of_a_build
from gpuprobe.elf.demangle import demangle as demangle
from gpuprobe.inventory.inputs import is_saved
from gpuprobe.model.difference import Difference, FileChanges
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.options import Options
from gpuprobe.model.requirements import Requirements
from gpuprobe.requirements import comparison
from gpuprobe.requirements.changes import file_changes
from gpuprobe.requirements.floors import requirements_of
from gpuprobe.requirements.needs import NO_MACHINE
from gpuprobe.requirements.reader import read_requirements
from gpuprobe.resolve.builds import Opened, open_build
from gpuprobe.resolve.caches import Caches

_NO_FILES = NotChecked("exports and ELF files", "a requirements file has neither; give both builds")


def diff(old: Path, new: Path, *, python: Path | None = None, **options: Any) -> Difference:
    """What `new` needs or drops that `old` did not. Each is a build or saved requirements.

    `python`, `imports`, `platform` and `env` are as in `Options`, and hold for both.
    """
    if others := sorted(options.keys() - {"imports", "platform", "env"}):
        raise TypeError(f"diff() takes no {others[0]!r}: its answer holds for every host")
    return run_diff(os.fspath(old), os.fspath(new), Options.of(python=python, **options))


def run_diff(old: str, new: str, options: Options, progress: Progress | None = None) -> Difference:
    options, caches = of_a_build(options), Caches()
    tell = progress or (lambda _: None)
    with ExitStack() as stack:
        # Both are opened before either is analysed, so that a mistyped path fails at once.
        sides = [_open(path, options, caches, stack, tell) for path in (old, new)]
        needs = []
        for path, side in zip((old, new), sides, strict=True):
            tell(f"reading {path}")
            needs.append(
                requirements_of(needs_of(side, options)) if isinstance(side, Opened) else side
            )
        tell("comparing their files")
        builds = [side for side in sides if isinstance(side, Opened)]
        files = file_changes(*builds) if len(builds) == 2 else FileChanges(not_checked=(_NO_FILES,))
    before, after = needs
    # What was not checked of two builds with the same files cannot hide a difference.
    identical = files == FileChanges(same=files.same)
    gaps = () if identical else (*files.not_checked, *before.not_checked, *after.not_checked)
    return Difference(
        old,
        new,
        tuple(comparison.moved_floors(before, after)),
        tuple(comparison.changed_architectures(before, after)),
        tuple(comparison.libraries_beyond(after, before)),
        tuple(comparison.libraries_beyond(before, after)),
        tuple(comparison.new_defects(before, after)),
        files,
        tuple(dict.fromkeys(gaps)),
    )


def _open(
    path: str, options: Options, caches: Caches, stack: ExitStack, progress: Progress
) -> Opened | Requirements:
    if is_saved(path):
        return read_requirements(path)
    return stack.enter_context(
        open_build(path, options, caches, NO_MACHINE, alone=True, progress=progress)
    )
