"""All that is known of one build on one host."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.loading import diagnose
from gpuprobe.checks.packages import with_packages
from gpuprobe.checks.registry import Stage, run
from gpuprobe.model.build import Layout
from gpuprobe.model.cpu import CpuFacts
from gpuprobe.model.finding import NotChecked
from gpuprobe.resolve.cpu import gather_cpu
from gpuprobe.resolve.gaps import loading_gaps
from gpuprobe.resolve.gpu.facts import concerns_gpus, gather_cuda
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.checks.loading.cases import Problem
    from gpuprobe.gpu.records import CudaFacts


class Facts(NamedTuple):
    """What the rules are given of one build on one host."""

    files: int
    problems: list[Problem]
    gaps: list[NotChecked]
    cpu: CpuFacts
    cuda: CudaFacts | None


def gather(resolution: Resolution) -> Facts:
    wheel = resolution.build.layout is Layout.WHEEL
    problems, gaps = drop_uninstalled(resolution, diagnose(resolution), wheel)
    for each in run(Stage.TOOLCHAIN, resolution) if resolution.host.gpus else ():
        (gaps if isinstance(each, NotChecked) else problems).append(each)
    problems, unread = with_packages(resolution, by_cause(resolution, problems))
    return Facts(
        count_files(resolution),
        problems,
        [*gaps, *unread, *loading_gaps(resolution)],
        gather_cpu(resolution),
        gather_cuda(resolution) if concerns_gpus(resolution) else None,
    )


def drop_uninstalled(
    resolution: Resolution, problems: list[Problem], uninstalled: bool
) -> tuple[list[Problem], list[NotChecked]]:
    """A build that is `uninstalled` is not to blame for what its requirements would bring."""
    if not (problems and uninstalled):
        return problems, []
    from gpuprobe.checks.loading.uninstalled import suppress_uninstalled

    return suppress_uninstalled(resolution, problems)


def by_cause(resolution: Resolution, problems: list[Problem]) -> list[Problem]:
    """Those that have one cause become one."""
    if not problems:
        return problems
    from gpuprobe.checks.loading.causes import one_for_each_cause

    return one_for_each_cause(resolution, problems)


def count_files(resolution: Resolution) -> int:
    """The build's own native files that were judged."""
    judged = {elf for elf, users in resolution.files.items() if resolution.owns(users[0][1].path)}
    python = resolution.processes.interpreter if resolution.build.interpreter else None
    judged -= {each.elf for each in python.link_map} if python else set()
    return len(judged | {resolution.system.open(e.path) or e.path for e in resolution.entries})
