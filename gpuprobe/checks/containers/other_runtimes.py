"""What would fail if the image were started in another way than the one that is judged."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator

from gpuprobe.checks.containers.host_libraries import judge_unread
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.gpu import judge_searches
from gpuprobe.fixes.actions import Manual
from gpuprobe.gpu.records import CudaFacts
from gpuprobe.loader.records import Missing
from gpuprobe.model.container import Container, Runtime
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.phrases import some
from gpuprobe.resolve.containers import alternatives, runtime_of
from gpuprobe.resolve.gpu.other_runtimes import OtherRuntime
from gpuprobe.resolve.gpu.users import GpuFiles
from gpuprobe.resolve.resolution import Resolution


def judge_alternatives(
    resolution: Resolution, facts: CudaFacts, told: Iterable[Diagnostic], hosts: Iterable[Host]
) -> Iterator[Diagnostic]:
    """A warning for its own runtime on a host that has a driver, and a note for each other one.

    A fault is told once: not where it is among those `told`, or has come up under another runtime,
    and not for a runtime that one of the run's `hosts` is judged under.
    """
    target, files = resolution.target, GpuFiles(resolution)
    seen = {_key(each) for each in told if each.severity is not Severity.NOTE}
    for each in alternatives(target, {host.runtime for host in hosts}):
        other = OtherRuntime(files, each)
        runtime = other.container.runtime
        own = runtime is runtime_of(target)
        searches = tuple(other.driver_searches(weighed=own))
        there = facts._replace(searches=searches, without_driver_path=())
        results = (*judge_searches(there, other.host), *judge_unread(resolution, other.container))
        found = [e for e in results if isinstance(e, Diagnostic)]
        found += _lost(list(other.lost()), other.container)
        found.sort(key=lambda each: each.severity.rank)
        fresh = [each for each in found if _key(each) not in seen]
        seen.update(map(_key, found))
        firsts: dict[Rule, Diagnostic] = {}
        for fault in fresh:
            firsts.setdefault(fault.rule, fault)
        yield from (_elsewhere(each, runtime, own) for each in firsts.values())


def _key(diagnostic: Diagnostic) -> tuple[str, ...]:
    return diagnostic.rule, diagnostic.file, diagnostic.subject


def _elsewhere(diagnostic: Diagnostic, runtime: Runtime, own: bool) -> Diagnostic:
    grave = own and diagnostic.severity is not Severity.NOTE
    where = f"on a GPU host, under {runtime}" if own else f"under {runtime}"
    flag = f"--runtime {runtime}" if not own else "--driver VERSION"
    evidence = [each for each in diagnostic.evidence if each[1]] or [("cause", diagnostic.message)]
    return diagnostic._replace(
        severity=Severity.WARNING if grave else Severity.NOTE,
        message=f"{where}: {diagnostic.message}",
        evidence=[("only", f"{where}; give `{flag}` to judge that"), *evidence],
    )


def _lost(lost: list[Missing], container: Container) -> list[Diagnostic]:
    if not lost or not (requester := lost[0].requester):
        return []
    names, runtime = list(dict.fromkeys(each.name for each in lost)), container.runtime
    if container.cache_folders is None:
        but = f"the image's ld.so.cache does not list it, and {runtime} does not rebuild that"
        fix = Manual("run ldconfig in the image, after its libraries are installed")
    else:
        but = f"only the image's ld.so.cache leads to it, and {runtime} rebuilds that"
        fix = Manual("list its folder in a file of the image's /etc/ld.so.conf.d")
    file, rule = requester.path, Rule.MISSING_LIBRARY
    message = f"{os.path.basename(file)} needs {names[0]}, but {but}"
    details, evidence = {"runtime": runtime.value}, [("needs", some(names)), ("but", but)]
    return [Diagnostic(rule, Severity.WARNING, file, names[0], message, [fix], details, evidence)]
