"""`nvcc-broken`: the toolkit that a build would use has no nvcc that works."""

from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Manual, RunCommand
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.machine import Machine, Toolkit


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Result]:
    toolkit = machine.toolkit
    if toolkit is None:
        other = next((each.folder for each in machine.toolkits), None)
        hint = RunCommand(("--toolkit", other), before="; try ") if other else ""
        yield NotChecked("nvcc and the host compiler", f"no CUDA_HOME, and no nvcc on PATH{hint}")
    elif toolkit.empty:
        message = f"{toolkit.chosen_by} names {toolkit.folder}, which holds no CUDA toolkit"
        fixes = [Manual("set it to the folder that holds bin/nvcc"), Manual("unset it")]
        yield Diagnostic(Rule.NVCC_BROKEN, Severity.WARNING, "", toolkit.chosen_by, message, fixes)
    else:
        yield from _chosen_toolkit(toolkit)


def _chosen_toolkit(toolkit: Toolkit) -> Iterator[Result]:
    if toolkit.lacks:
        yield NotChecked(
            f"the parts that the toolkit lacks: {', '.join(toolkit.lacks)}",
            f"not in {toolkit.folder}; a split toolkit has each in a package of its own",
        )
    nvcc, run = toolkit.nvcc, toolkit.nvcc_run
    if not (nvcc and run and (run.failure or run.errors)):
        return
    what = run.failure or "writes to standard error, which build systems take for a failure"
    said = run.errors.partition("\n")[0][:300]
    message = f"`nvcc --version` {what}" + (f": {said}" if said else "")
    fixes = [
        Manual("reinstall the toolkit"),
        Manual("fix the wrapper script that is installed as nvcc"),
    ]
    if run.errors:
        fixes.insert(
            0, Manual("remove the cause of that message (see LD_PRELOAD and LD_LIBRARY_PATH)")
        )
    details = {"failure": run.failure, "stderr": run.errors[:4000]}
    yield Diagnostic(Rule.NVCC_BROKEN, Severity.ERROR, nvcc, "nvcc", message, fixes, details)
