"""The parts of `driver-missing` and `driver-unreachable` for AMD's GPUs.

All of ROCm but the kernel's amdgpu module comes with a build, so a host needs only device files.
"""

import errno
import os
from collections.abc import Iterator, Sequence

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Action, Manual, RunCommand
from gpuprobe.model.driver_stack import PciGpu
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.phrases import some
from gpuprobe.model.rocm import KFD, ClosedDevice

_PASS_IN = "pass the GPUs into a container with `--device /dev/kfd --device /dev/dri`"


def no_gpu(host: Host) -> Iterator[Diagnostic]:
    """Where one is required."""
    if host.amd_gpus is None:
        severity, message = Severity.WARNING, "it is not known whether the host has an AMD GPU"
        fix = "run `gpuprobe host` there and save its profile, or state the GPU with --gpu"
    elif not host.amd_gpus:
        severity, message = Severity.ERROR, "the host has no AMD GPU that ROCm can see"
        fix = f"run on a machine with one, and with the amdgpu module loaded; {_PASS_IN}"
    else:
        return
    message = f"a GPU is required, but {message}"
    yield Diagnostic(Rule.DRIVER_MISSING, severity, "", KFD, message, [Manual(fix)])


def no_module(accelerators: Sequence[PciGpu], require_gpu: bool) -> Diagnostic:
    """For GPUs that are on the PCI bus, and not in the kernel's topology."""
    holders = sorted({gpu.bound_to for gpu in accelerators if gpu.bound_to})
    severity = Severity.NOTE if holders == ["vfio-pci"] else Severity.WARNING
    fix: Action = RunCommand(("modprobe", "amdgpu"), before="run `", after="`, and see `dmesg`")
    cause = "the amdgpu module is not loaded"
    if holders == ["amdgpu"]:
        cause, fix = "amdgpu offers none for computing", Manual(f"see `dmesg`; {_PASS_IN}")
    elif holders:
        cause, fix = f"it is held by {', '.join(holders)}", Manual("bind it to amdgpu")
    message = f"this machine has an AMD GPU, but {cause}"
    severity = Severity.ERROR if require_gpu else severity
    return Diagnostic(Rule.DRIVER_MISSING, severity, "", KFD, message, [fix])


def closed(devices: Sequence[ClosedDevice], require_gpu: bool) -> Iterator[Diagnostic]:
    """One finding for each reason."""
    causes: dict[int, list[ClosedDevice]] = {}
    for device in devices:
        causes.setdefault(device.error, []).append(device)
    for error, alike in causes.items():
        paths = [each.path for each in alike]
        groups = {each.group_id: each.group for each in alike if each.group_id is not None}
        message = f"ROCm cannot open {some(paths)} for reading and writing: {os.strerror(error)}"
        if groups:
            named = (f"{name} ({at})" if name else str(at) for at, name in groups.items())
            message += f"; that takes the group {' and '.join(named)}"
        severity = Severity.ERROR if require_gpu else Severity.WARNING
        details = {"devices": paths, "groups": list(groups)}
        fixes = list(_fixes(error, groups))
        yield Diagnostic(Rule.DRIVER_UNREACHABLE, severity, "", paths[0], message, fixes, details)


def _fixes(error: int, groups: dict[int, str]) -> Iterator[Action]:
    if groups:
        # A group's number differs between hosts, so a container is given the number.
        names = ",".join(name or str(number) for number, name in groups.items())
        join = ("sudo", "usermod", "--append", "--groups", names)
        yield RunCommand(join, before="run `", after=' "$USER"` and log in again')
        yield Manual(f"start a container with `{' '.join(f'--group-add {at}' for at in groups)}`")
    elif error == errno.EACCES:
        yield Manual("give the files the group render and the mode 660, and join that group")
    elif error in (errno.ENOENT, errno.EPERM):
        yield Manual(f"{_PASS_IN}; ask a scheduler for a GPU")
    else:
        yield Manual("see `dmesg` for what amdgpu says")
