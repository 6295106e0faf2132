"""Runs the rules of the CPU, which are imported only where a build may not fit."""

from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Result
from gpuprobe.checks.registry import Stage, run
from gpuprobe.cpu.x86_64.features import CORETYPE
from gpuprobe.model.cpu import CpuFacts
from gpuprobe.model.finding import NotChecked, Topic
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options


def judge_cpu(facts: CpuFacts, host: Host, options: Options) -> Iterator[Result]:
    yield from facts.not_checked
    if host.cpu and host.cpu.assumed and facts.native:
        features = ", ".join(sorted(host.cpu.assumed))
        yield NotChecked(f"whether the CPU has {features}", "the node's labels do not say")
    if host.cpu is None or host.cpu.machine != facts.machine:
        if facts.native or facts.needs:
            kind = "Arm" if facts.arm else "x86-64"
            yield Topic.CPU.not_checked(f"the host's {kind} features are not known; try --cpu")
    elif facts.needs or (facts.openblas and CORETYPE in host.environment):
        yield from run(Stage.CPU, facts, host.cpu, host.environment)
