"""All that is known of one build on one host."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.loading import diagnose
from gpuprobe.checks.loading.cases import is_of_unused_files
from gpuprobe.checks.packages import with_packages
from gpuprobe.checks.registry import Stage, run
from gpuprobe.model.build import Inventory, Layout
from gpuprobe.model.cpu import CpuFacts
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.host import Host
from gpuprobe.resolve.cpu import gather_cpu
from gpuprobe.resolve.gaps import loading_gaps
from gpuprobe.resolve.gpu.facts import SharedCuda, concerns_gpus
from gpuprobe.resolve.processes import Processes
from gpuprobe.resolve.resolution import Resolution, resolve
from gpuprobe.resolve.target import Target, as_loader_sees, without_driver_version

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


class Gatherer:
    """Resolves and examines builds on any number of hosts, under one set of options.

    Each step is shown no more of a host than it needs, and is made once for those that look alike.
    """

    def __init__(self) -> None:
        self._resolved: dict[Hashable, Resolution] = {}
        self._diagnosed: dict[Processes, tuple[list[Problem], list[NotChecked]]] = {}
        self._facts: dict[Hashable, tuple[Facts, SharedCuda | None]] = {}

    def resolve(self, build: Inventory, target: Target) -> Resolution:
        seen = as_loader_sees(target.host)
        key = (id(build), target.caches, seen)  # The resolution keeps its build alive.
        if key not in self._resolved:
            self._resolved[key] = resolve(build, target.with_host(seen))
        return _on(self._resolved[key], target.host, target)

    def gather(self, resolution: Resolution) -> Facts:
        host = without_driver_version(resolution.host)
        if (key := (resolution.processes, host, resolution.target.outside)) not in self._facts:
            facts = self._without_gpus(_on(resolution, host))
            self._facts[key] = facts, SharedCuda() if concerns_gpus(resolution) else None
        facts, cuda = self._facts[key]
        return facts._replace(cuda=cuda.gather(resolution)) if cuda else facts

    def _without_gpus(self, resolution: Resolution) -> Facts:
        if resolution.processes not in self._diagnosed:
            loaded = _on(resolution, as_loader_sees(resolution.host))
            wheel = resolution.build.layout is Layout.WHEEL
            self._diagnosed[loaded.processes] = drop_uninstalled(loaded, diagnose(loaded), wheel)
        loading, skipped = self._diagnosed[resolution.processes]
        problems, gaps = list(loading), list(skipped)
        for each in run(Stage.TOOLCHAIN, resolution) if resolution.host.gpus else ():
            (gaps if isinstance(each, NotChecked) else problems).append(each)
        problems, unread = with_packages(resolution, by_cause(resolution, problems))
        gaps += (*unread, *loading_gaps(resolution))
        return Facts(count_files(resolution), problems, gaps, gather_cpu(resolution), None)


def _on(resolution: Resolution, host: Host, target: Target | None = None) -> Resolution:
    """For a host that the loader cannot tell from the resolution's own."""
    moved = replace(resolution, host=host, target=target or resolution.target.with_host(host))
    vars(moved)["files"] = resolution.files
    return moved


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
    if all(map(is_of_unused_files, problems)):
        return problems
    from gpuprobe.checks.loading.causes import one_for_each_cause

    return one_for_each_cause(resolution, problems)


def count_files(resolution: Resolution) -> int:
    """The build's own native files that were judged."""
    judged = {elf for elf, users in resolution.files.items() if resolution.owns(users[0][1].path)}
    python = resolution.processes.interpreter if resolution.build.interpreter else None
    judged -= {each.elf for each in python.link_map} if python else set()
    return len(judged | {resolution.system.open(e.path) or e.path for e in resolution.entries})
