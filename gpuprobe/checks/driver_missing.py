"""`driver-missing`: whether the host has a driver, and a GPU where one is required."""

from __future__ import annotations

from collections.abc import Iterator

from gpuprobe.checks.driver_mismatch import kernel_against_libraries
from gpuprobe.cuda import drivers
from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity, Topic
from gpuprobe.model.host import Host


def judge_presence(
    needs: CudaNeeds, host: Host, require_gpu: bool, seekers: list[str]
) -> Iterator[Outcome]:
    used = bool(needs.uses_cuda or seekers)
    if host.driver is None and host.driver_known:
        if used or require_gpu:
            yield _missing(needs, host, require_gpu, seekers)
    elif host.driver is None:
        if require_gpu:
            yield _unproved("a driver")
        elif used:
            yield NotChecked(Topic.DRIVER, "the host does not say which it has; try --driver")
    else:
        if used or require_gpu:
            yield from kernel_against_libraries(host.driver, host.gpus)
        if require_gpu and host.gpus is None:
            yield _unproved("a GPU")
        elif require_gpu and not host.gpus:
            yield Finding(
                Rule.DRIVER_MISSING,
                Severity.ERROR,
                "",
                "GPU",
                f"a GPU is required, and the host has {drivers.describe(host.driver)} but no GPU",
                "run on a machine with a GPU; pass one into a container with `--gpus all`",
            )


def _missing(needs: CudaNeeds, host: Host, require_gpu: bool, seekers: list[str]) -> Finding:
    files = sorted({*seekers, *(each.file for each in needs.drivers)})
    wanted = (
        f"NVIDIA's driver {needs.driver.minimum} or newer" if needs.driver else "NVIDIA's driver"
    )
    has = f"has {host.gpus[0].name} but no" if host.gpus else "has no"
    result = "and a GPU is required" if require_gpu else "so nothing can run on a GPU there"
    if require_gpu:
        fix = f"install {wanted}; pass it into a container with `--gpus all`"
    else:
        fix = f"none on a builder; to run it, install {wanted}; to check for a host, use --driver"
    return Finding(
        Rule.DRIVER_MISSING,
        Severity.ERROR if require_gpu else Severity.NOTE,
        "",
        LIBCUDA,
        f"the host {has} NVIDIA driver to supply {LIBCUDA}, {result}",
        fix,
        {"files": files},
    )


def _unproved(what: str) -> Finding:
    return Finding(
        Rule.DRIVER_MISSING,
        Severity.WARNING,
        "",
        LIBCUDA if what == "a driver" else "GPU",
        f"a GPU is required, but it is not known whether the host has {what}",
        "run `gpuprobe host` there to see why, or state it with --driver and --gpu",
    )
