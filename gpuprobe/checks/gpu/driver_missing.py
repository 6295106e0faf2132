"""`driver-missing`: the host has no driver, or no GPU where one is required."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gpuprobe.checks.diagnostic import Diagnostic, Result, Symptoms
from gpuprobe.fixes.actions import Action, Manual, RunCommand
from gpuprobe.gpu.nvidia import drivers
from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.driver_stack import LIBCUDA, DriverStack, SystemKind
from gpuprobe.model.finding import NotChecked, Rule, Severity, Topic
from gpuprobe.model.host import Host

if TYPE_CHECKING:
    from gpuprobe.model.machine import Machine


def judge_driver(
    needs: CudaNeeds, host: Host, require_gpu: bool, consumers: Sequence[str]
) -> Iterator[Result]:
    used = needs.uses_cuda or consumers
    if host.driver is None and host.driver_known:
        if used or require_gpu:
            yield _missing(needs, host, require_gpu, consumers)
    elif host.driver is None:
        if require_gpu:
            yield _unproved("a driver", LIBCUDA)
        elif used:
            yield Topic.DRIVER.not_checked("the host does not say which it has; try --driver")
    elif require_gpu and host.gpus is None:
        yield _unproved("a GPU", "GPU")
    elif require_gpu and not host.gpus:
        yield _no_gpu(
            f"a GPU is required, and the host has {drivers.describe(host.driver)} but no GPU",
            "run on a machine with a GPU; pass one into a container with `--gpus all`",
        )


def judge_amd_devices(host: Host, require_gpu: bool) -> Iterator[Result]:
    if require_gpu:
        from gpuprobe.checks.gpu.amd_devices import no_gpu

        yield from no_gpu(host)


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Result]:
    stack, amd = machine.stack, machine.host.amd_gpus
    if machine.idle_amd_gpus:
        from gpuprobe.checks.gpu.amd_devices import no_module

        yield no_module(machine.idle_amd_gpus, require_gpu and not stack.gpus)
    if (amd or machine.idle_amd_gpus) and stack.gpus == () and not stack.kernel_version:
        return
    if stack.driver is None:
        yield from _no_driver(stack, require_gpu)
    elif require_gpu and stack.gpus == ():
        yield _no_gpu(
            "this machine has a driver, but the driver sees no GPU",
            "check `nvidia-smi` and `dmesg`; give a container or a job its GPUs",
        )


def _no_gpu(message: str, fix: str) -> Diagnostic:
    return Diagnostic(Rule.DRIVER_MISSING, Severity.ERROR, "", "GPU", message, [Manual(fix)])


def _unproved(what: str, subject: str) -> Diagnostic:
    message = f"a GPU is required, but it is not known whether the host has {what}"
    after = "` there to see why, or state it with --driver and --gpu"
    fix = RunCommand(("gpuprobe", "host"), before="run `", after=after)
    return Diagnostic(Rule.DRIVER_MISSING, Severity.WARNING, "", subject, message, [fix])


def _missing(
    needs: CudaNeeds, host: Host, require_gpu: bool, consumers: Sequence[str]
) -> Diagnostic:
    files = sorted({*consumers, *(each.file for each in needs.drivers)})
    wanted = (
        f"NVIDIA's driver {needs.driver.minimum} or newer" if needs.driver else "NVIDIA's driver"
    )
    has = f"has {host.gpus[0].name} but no" if host.gpus else "has no"
    result = "and a GPU is required" if require_gpu else "so nothing can run on a GPU there"
    if require_gpu:
        fix = f"install {wanted}; pass it into a container with `--gpus all`"
    else:
        fix = f"to use a GPU, install {wanted}; to check for another machine, give --driver"
    severity = Severity.ERROR if require_gpu else Severity.NOTE
    message = f"the host {has} NVIDIA driver to supply {LIBCUDA}, {result}"
    found = Diagnostic(Rule.DRIVER_MISSING, severity, "", LIBCUDA, message, [Manual(fix)])
    return found._replace(details={"files": files}, symptoms=Symptoms(not_found=(LIBCUDA,)))


def _no_driver(stack: DriverStack, require_gpu: bool) -> Iterator[Result]:
    if not (stack.gpus or stack.kernel_version or require_gpu):
        yield NotChecked("the driver", "this machine has no NVIDIA GPU or driver")
        return
    holders = sorted({gpu.bound_to for gpu in stack.pci if gpu.bound_to} - {"nvidia"})
    severity = Severity.WARNING
    if stack.kernel_version:
        cause = f"kernel module {stack.kernel_version} is loaded, but its libcuda.so.1 is not here"
        fix: Action = Manual(f"install the libraries of driver {stack.kernel_version}")
        if SystemKind.CONTAINER in stack.platforms:
            fix = Manual(
                "start the container with its GPUs (docker run --gpus all, apptainer --nv)"
            )
    elif holders:
        cause = f"the GPU is held by {', '.join(holders)}, not by NVIDIA's driver"
        fix = Manual(f"install NVIDIA's driver, keep {holders[0]} off the GPU, and reboot")
        if holders == ["vfio-pci"]:  # set aside for a virtual machine, on purpose
            severity = Severity.NOTE
    elif stack.gpus and any(file.real for file in stack.cuda_files):
        cause = "the driver's libraries are installed, but its kernel module is not loaded"
        after = "`; if that fails, rebuild the module, or sign it for Secure Boot"
        fix = RunCommand(("modprobe", "nvidia"), before="run `", after=after)
    elif stack.gpus:
        cause = "this machine has an NVIDIA GPU, but no driver"
        fix = Manual("install NVIDIA's driver")
    else:
        cause = "this machine has no NVIDIA GPU or driver"
        fix = Manual("use a machine that has a GPU")
    details = {"gpus": [gpu.name for gpu in stack.gpus or ()]}
    severity = Severity.ERROR if require_gpu else severity
    yield Diagnostic(Rule.DRIVER_MISSING, severity, "", LIBCUDA, cause, [fix], details)
