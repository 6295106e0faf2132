"""`gpuprobe host`: this machine, its profile, and the checks of it against itself."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpuprobe.checks.diagnostic import Result, outcomes
from gpuprobe.checks.host.smoke_failed import passed
from gpuprobe.checks.registry import Stage, run
from gpuprobe.host.describe import describe
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.host.profile.writer import profile_of
from gpuprobe.host.smoke import smoke_test
from gpuprobe.host.system import LocalSystem
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Finding, NotChecked
from gpuprobe.model.machine import Machine
from gpuprobe.model.options import Options
from gpuprobe.model.report import Report, in_order
from gpuprobe.policy.apply import Policy

SMOKE_SECONDS = 60.0

_Path = str | os.PathLike[str]


def probe_host(toolkit: _Path | None = None, *, builds: Iterable[_Path] = ()) -> Machine:
    """This machine. It runs NVML, `nvcc --version` and the host compiler, each with a time limit.

    `toolkit` is the folder of the CUDA toolkit, in place of CUDA_HOME or the nvcc on PATH.
    `builds` are paths under check: nothing in them is loaded or run.
    """
    folder = None if toolkit is None else os.fspath(toolkit)
    off_limits = OffLimits(os.fspath(path) for path in builds)
    return describe(LocalSystem(dict(os.environ)), folder, off_limits)


def host_profile(machine: Machine | None = None) -> dict[str, Any]:
    """The profile of a machine, or of this one. Saved as JSON, it is what `hosts=` takes."""
    return profile_of(machine or probe_host())


def check_host(
    *,
    toolkit: _Path | None = None,
    static: bool = True,
    smoke: bool = False,
    timeout: float = SMOKE_SECONDS,
    **options: Any,
) -> Report:
    """Holds this machine against itself (`static`), and runs a kernel on each GPU (`smoke`).

    `timeout` is in seconds, for each GPU. `options` are the fields of `Options` that say what
    fails a check: `require_gpu`, `strict`, `ignore`, `baseline` and `write_baseline`.
    """
    return run_host_check(Options.of(**options), toolkit, static, smoke, timeout)


def run_host_check(
    options: Options, toolkit: _Path | None, static: bool, smoke: bool, timeout: float
) -> Report:
    start = time.perf_counter()
    if not (static or smoke):
        raise InputError("nothing to check: neither the static checks nor the smoke test")
    stated = options.hosts, options.gpus, options.cpu, options.driver, options.page_size
    if any(stated) or options.sysroot:
        raise InputError("the host check is of this machine as it is, with nothing in its place")
    if not (math.isfinite(timeout) and 0 < timeout <= 86400):
        raise InputError(f"--timeout {timeout:g}: must be above 0 seconds, and at most a day")
    policy = Policy(options)
    machine = probe_host(toolkit)
    results: list[Result] = [*run(Stage.MACHINE, machine, options.require_gpu)] if static else []
    report = Report()
    if smoke:
        test = smoke_test(machine.stack, timeout)
        results += run(Stage.SMOKE, test, machine)
        report = Report(passed=passed(test))
    judged = outcomes(results)
    report = replace(
        report,
        findings=in_order(each for each in judged if isinstance(each, Finding)),
        not_checked=tuple(each for each in judged if isinstance(each, NotChecked)),
        seconds=time.perf_counter() - start,
    )
    return policy.apply(report)
