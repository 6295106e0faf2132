"""All that is known of one build on one host."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.analysis.causes.diagnosis import diagnose
from gpuprobe.analysis.cpu import gather_cpu
from gpuprobe.analysis.cuda.facts import concerns_gpus, gather_cuda
from gpuprobe.analysis.gaps import loading_gaps
from gpuprobe.analysis.loading import Loading
from gpuprobe.model.build import Layout
from gpuprobe.model.cpu import CpuFacts
from gpuprobe.model.finding import NotChecked

if TYPE_CHECKING:
    from gpuprobe.cuda.records import CudaFacts
    from gpuprobe.model.problems import Problem


class Facts(NamedTuple):
    files: int
    problems: list[Problem]
    gaps: list[NotChecked]
    cpu: CpuFacts
    cuda: CudaFacts | None


def gather(loading: Loading) -> Facts:
    problems, gaps = excused(loading, diagnose(loading), loading.build.layout is Layout.WHEEL)
    return Facts(
        count_files(loading),
        problems,
        [*gaps, *loading_gaps(loading)],
        gather_cpu(loading),
        gather_cuda(loading) if concerns_gpus(loading) else None,
    )


def excused(
    loading: Loading, problems: list[Problem], uninstalled: bool
) -> tuple[list[Problem], list[NotChecked]]:
    """A build that is `uninstalled` is not to blame for what its requirements would bring."""
    if not (problems and uninstalled):
        return problems, []
    from gpuprobe.analysis.absent import set_aside

    return set_aside(loading, problems)


def count_files(loading: Loading) -> int:
    """The build's own native files that were judged."""
    judged = {elf for elf, users in loading.files.items() if loading.owns(users[0][1].path)}
    python = loading.processes.interpreter if loading.build.interpreter else None
    judged -= {each.elf for each in python.link_map} if python else set()
    return len(judged | {loading.system.open(e.path) or e.path for e in loading.entries})
