"""`nvcc-broken`: the toolkit that a build would use has no nvcc that works."""

from __future__ import annotations

from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Manual
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.machine import Machine
from gpuprobe.model.machine import Run as VersionRun
from gpuprobe.model.options import Options


def judge_machine(machine: Machine, options: Options) -> Iterator[Result]:
    toolkit = machine.toolkit
    if toolkit is None:
        hint = f"; try --toolkit {machine.toolkits[0].folder}" if machine.toolkits else ""
        yield NotChecked("nvcc and the host compiler", f"no CUDA_HOME, and no nvcc on PATH{hint}")
        return
    if toolkit.empty:
        message = f"{toolkit.chosen_by} names {toolkit.folder}, which holds no CUDA toolkit"
        fix = "set it to the folder that holds bin/nvcc, or unset it"
        yield Diagnostic(
            Rule.NVCC_BROKEN, Severity.WARNING, "", toolkit.chosen_by, message, [Manual(fix)]
        )
        return
    if toolkit.lacks:
        yield NotChecked(
            f"the parts that the toolkit lacks: {', '.join(toolkit.lacks)}",
            f"not in {toolkit.folder}; a split toolkit has each in a package of its own",
        )
    if toolkit.nvcc and toolkit.nvcc_run:
        yield from _nvcc(toolkit.nvcc, toolkit.nvcc_run)


def _nvcc(nvcc: str, run: VersionRun) -> Iterator[Diagnostic]:
    if not (run.failure or run.errors):
        return
    what = run.failure or "writes to standard error, which build systems take for a failure"
    said = run.errors.partition("\n")[0][:300]
    message = f"`nvcc --version` {what}" + (f": {said}" if said else "")
    fix = "reinstall the toolkit, or mend the wrapper that stands for nvcc"
    if run.errors:
        fix = f"remove the cause of that message (see LD_PRELOAD and LD_LIBRARY_PATH), or {fix}"
    details = {"failure": run.failure, "stderr": run.errors[:4000]}
    yield Diagnostic(
        Rule.NVCC_BROKEN, Severity.ERROR, nvcc, "nvcc", message, [Manual(fix)], details
    )
