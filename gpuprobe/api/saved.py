"""`gpuprobe check` on a saved requirements file, in place of the build."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpuprobe.checks.cpu import judge_cpu
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.cpu import levels
from gpuprobe.cpu.features import in_order
from gpuprobe.model.cpu import Basis, CpuNeed
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked, Outcome
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options
from gpuprobe.model.requirements import BuildNeeds, Requirements
from gpuprobe.requirements.matcher import RequirementsMatcher
from gpuprobe.requirements.python_tags import foreign_modules
from gpuprobe.requirements.reader import read_requirements
from gpuprobe.requirements.replay import judge_gpu, known_findings
from gpuprobe.resolve.builds import chosen_interpreter
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.target import Target


def read_saved(path: str, options: Options) -> tuple[Requirements, Options]:
    """With the options that it is judged by: one saved under `--require-gpu` keeps that."""
    if options.imports:
        raise InputError(f"{path}: --import takes the build; give it to `gpuprobe requires`")
    saved = read_requirements(path)
    return saved, replace(options, require_gpu=options.require_gpu or saved.require_gpu)


def judge_saved(
    path: str, saved: Requirements, host: Host, options: Options, caches: Caches
) -> Iterator[Diagnostic | Outcome]:
    floor = levels.parse_level(options.min_cpu or "")
    features = tuple(in_order(levels.features_of(floor or 1)))
    stated = (CpuNeed(Basis.FLOOR, features, path, remark="--min-cpu"),) if floor else ()
    for needs in saved.builds:
        supply = RequirementsMatcher(needs, Target(host, options, caches))
        yield from (each.diagnostic(options.require_gpu) for each in supply.problems)
        if not supply.fits:
            yield from judge_gpu(BuildNeeds(), host, options)
            continue
        yield from (*supply.gaps, *needs.not_checked)
        yield from _judge_python(needs, host, options, caches)
        yield from known_findings(needs, host, supply.glibc)
        yield from judge_cpu(needs.cpu._replace(needs=(*needs.cpu.needs, *stated)), host, options)
        yield from judge_gpu(needs, host, options)
        stated = ()


def _judge_python(
    needs: BuildNeeds, host: Host, options: Options, caches: Caches
) -> Iterator[Diagnostic | Outcome]:
    """The interpreter is the one that the build itself would be held against."""
    if not needs.modules:
        if options.python and needs.first:
            yield NotChecked("the build under --python", "give that to `gpuprobe requires`")
        return
    if (python := chosen_interpreter(options, caches)) is None:
        yield NotChecked(
            "the ABI tags of extension modules", "name the root's Python with --python"
        )
        return
    for problem in foreign_modules(needs.modules, python, exact=host.live or not python.assumed):
        yield problem.diagnostic(options.require_gpu)
