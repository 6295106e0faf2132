"""The edge at which the findings of an image's build become those of a started container."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.checks.facts import Facts
from gpuprobe.checks.registry import Stage, run
from gpuprobe.model.container import Runtime
from gpuprobe.model.finding import NotChecked, Outcome
from gpuprobe.model.host import Host
from gpuprobe.resolve.containers import runtime_of
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.target import Target


def judge_variables(target: Target) -> Iterator[Result]:
    """What the image's variables ask of the runtime and the host."""
    variables = target.host.environment
    if target.outside and any(e.startswith(("NVIDIA_", "CUDA_VERSION")) for e in variables):
        yield from run(Stage.IMAGE, variables, target.outside, runtime_of(target))


def with_runtimes(
    results: Iterable[Diagnostic | Outcome],
    resolution: Resolution,
    facts: Facts,
    hosts: Sequence[Host],
) -> list[Diagnostic | Outcome]:
    told, container, outside = list(results), resolution.host.container, resolution.target.outside
    if outside is None:
        why = f"{resolution.build.path} is no image; give the image, or name it as --sysroot"
        return [*told, NotChecked(f"--runtime {resolution.options.runtime}", why)]
    if container and container.runtime is Runtime.APPTAINER:
        from gpuprobe.checks.containers.host_libraries import judge_unread, of_hosts_file

        told = [
            of_hosts_file(each, container, outside) if isinstance(each, Diagnostic) else each
            for each in told
        ]
        told += judge_unread(resolution, container)
    if facts.cuda and facts.cuda.searches:
        from gpuprobe.checks.containers.other_runtimes import judge_alternatives

        diagnostics = [each for each in told if isinstance(each, Diagnostic)]
        told += judge_alternatives(resolution, facts.cuda, diagnostics, hosts)
    return told
