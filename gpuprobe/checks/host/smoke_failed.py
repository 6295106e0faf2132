"""`smoke-failed`: CUDA does not start, or a trivial kernel fails on a GPU."""

from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Manual
from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.machine import Launch, Machine, SmokeTest

_GENERAL_FIX = (
    "look for NVRM and Xid lines in `dmesg`; reboot, and reinstall the driver if it stays"
)


def judge_smoke(test: SmokeTest, machine: Machine) -> Iterator[Result]:
    if machine.host.amd_gpus:
        yield NotChecked(
            "the smoke test on AMD's GPUs", "it runs only on NVIDIA GPUs; try rocminfo"
        )
        if machine.host.gpus == ():
            return
    if test.library is None:
        message = "CUDA cannot start, since this machine has no libcuda.so.1"
        fix = "install NVIDIA's driver; give a container its GPUs (docker run --gpus all)"
        yield Diagnostic(Rule.SMOKE_FAILED, Severity.ERROR, "", LIBCUDA, message, [Manual(fix)])
        return
    causes: dict[str, list[Launch]] = {}
    for launch in test.launches:
        if launch.failure:
            causes.setdefault(launch.failure, []).append(launch)
    for launches in causes.values():
        yield _failed(launches, test.library)
    tried = sum(launch.gpu is not None for launch in test.launches)
    known = len(machine.host.gpus or ())
    if 0 < tried < known:
        yield NotChecked(
            f"the smoke test on {known - tried} of {known} GPUs",
            "CUDA does not show them; see CUDA_VISIBLE_DEVICES, and MIG mode",
        )


def passed(test: SmokeTest) -> tuple[str, ...]:
    return tuple(
        f"the smoke kernel on {_label(launch)}" for launch in test.launches if not launch.failure
    )


def _failed(launches: list[Launch], library: str) -> Diagnostic:
    """GPUs that fail in the same way are one finding."""
    first = launches[0]
    gpus = [launch.gpu for launch in launches if launch.gpu is not None]
    where = ", ".join(_label(launch) for launch in launches if launch.gpu is not None)
    outcome = f"the smoke kernel fails on {where}" if gpus else "CUDA does not start"
    evidence = [("cause", f"{outcome}: {first.failure}")]
    if first.meaning:
        evidence.append(("means", first.meaning))
    error = first.error_name or (first.error and f"error {first.error}")
    return Diagnostic(
        Rule.SMOKE_FAILED,
        Severity.ERROR,
        library,
        error or (f"GPU {first.gpu}" if gpus else "cuInit"),
        "; ".join(text for _, text in evidence),
        [Manual(first.fix or _GENERAL_FIX)],
        {"gpus": gpus, "error": first.error, "error_name": first.error_name},
        evidence,
    )


def _label(launch: Launch) -> str:
    return f"GPU {launch.gpu} ({launch.name})" if launch.name else f"GPU {launch.gpu}"
