"""The rules of the driver, GPU code and the toolkit, each imported only where it applies."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options

if TYPE_CHECKING:
    from gpuprobe.cuda.records import CudaFacts


def judge_cuda(facts: CudaFacts, host: Host, options: Options) -> Iterator[Outcome]:
    if facts.searches or facts.without_driver_path:
        from gpuprobe.checks import driver_copies, driver_search

        yield from driver_search.judge_searches(facts, host)
        yield from driver_copies.judge_copies(facts.searches, host)
        host = replace(host, driver=driver_copies.driver_in_use(facts.searches, host.driver))
    seekers = [seeker.file for search in facts.searches for seeker in search.seekers]
    yield from judge_needs(facts.needs, host, options, [*seekers, *facts.opened_from_python])
    if facts.mixes or facts.needs.components or facts.cudnn_parts:
        from gpuprobe.checks import components, mixes

        yield from mixes.judge_mixes(facts.mixes)
        yield from components.judge_components(facts)


def judge_needs(
    needs: CudaNeeds, host: Host, options: Options, seekers: list[str] | None = None
) -> Iterator[Outcome]:
    """All that can be said without the build's files. `seekers` are files that load the driver."""
    if options.expect is not None or options.expect_arch is not None:
        from gpuprobe.checks.expectation import judge_expectation

        yield from judge_expectation(needs, options)
    for file, reason in needs.unread:
        yield NotChecked(f"the GPU code of {file.rpartition('/')[2]}", reason)
    if needs.platform and not needs.uses_cuda:
        yield NotChecked("AMD's driver and GPUs", "only NVIDIA's are probed")
    elif needs.uses_cuda or needs.code or seekers or options.require_gpu:
        from gpuprobe.checks import driver_missing, driver_version, gpu_code

        yield from driver_missing.judge_presence(needs, host, options.require_gpu, seekers or [])
        versions = list(driver_version.judge_version(needs, host))
        yield from versions
        yield from gpu_code.judge_gpus(needs, host, driver_too_old=any(map(_too_old, versions)))


def _too_old(outcome: Outcome) -> bool:
    if not isinstance(outcome, Finding):
        return False
    return (outcome.rule, outcome.severity) == (Rule.DRIVER_TOO_OLD, Severity.ERROR)


def defects(facts: CudaFacts) -> list[Outcome]:
    """What is wrong with the build's toolkits on any host."""
    from gpuprobe.checks.components import judge_components
    from gpuprobe.checks.mixes import judge_mixes

    return [*judge_mixes(facts.mixes), *judge_components(facts)]


def search_findings(facts: CudaFacts, host: Host) -> list[Finding]:
    """Where the searches for the driver end badly on this host."""
    from gpuprobe.checks.driver_search import judge_searches

    return list(judge_searches(facts, host))
