"""`gpuprobe report`."""

from __future__ import annotations

import os
import sys
import sysconfig
from dataclasses import replace
from typing import Any

from gpuprobe.api.active import active_environment
from gpuprobe.api.check import Path, Progress, run_check
from gpuprobe.api.host import probe_host
from gpuprobe.api.requires import run_requires
from gpuprobe.fs.local import LOCAL
from gpuprobe.model.bug_report import BugReport
from gpuprobe.model.errors import GpuprobeError, InputError
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.options import Options
from gpuprobe.model.requirements import Requirements
from gpuprobe.policy.privacy import VARIABLES, anonymous


def bug_report(path: Path | None = None, **options: Any) -> BugReport:
    """The host, the requirements and the findings, fit to be shown to strangers.

    `path` defaults to the active environment. `options` are the fields of `Options`.
    """
    gathered = gather_bug_report(None if path is None else os.fspath(path), Options.of(**options))
    if problem := gathered.report.paths[0].error:
        raise InputError(problem)
    return gathered


def gather_bug_report(
    given: str | None, options: Options, progress: Progress | None = None
) -> BugReport:
    """A path that cannot be checked has its `error` set: the host may be just what is wrong."""
    path = _default_path() if given is None else given
    report, requirements = run_check([path], options, progress=progress), Requirements()
    (checked,) = report.paths
    if checked.error is None:
        try:
            requirements = run_requires([path], options, progress)
        except GpuprobeError as error:
            gap = NotChecked("the requirements", str(error))
            report = replace(report, not_checked=(*report.not_checked, gap))
    elif given is None:
        problem = f"{checked.error}; that is the active environment, so name another PATH"
        report = replace(report, paths=(replace(checked, error=problem),))
    variables = {name: os.environ[name] for name in VARIABLES if name in os.environ}
    return anonymous(BugReport(probe_host(builds=[path]), requirements, report, variables))


def _default_path() -> str:
    """The active environment, which need not hold gpuprobe; else gpuprobe's own."""
    if activated := active_environment():
        return activated
    is_environment = sys.prefix != sys.base_prefix or LOCAL.is_dir(f"{sys.prefix}/conda-meta")
    return sys.prefix if is_environment else sysconfig.get_path("platlib")
