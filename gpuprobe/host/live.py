"""This machine, as far as a check needs it. It costs a few milliseconds, and NVML's time."""

import os
import sys
from typing import Any

from gpuprobe.host.driver import probe_driver
from gpuprobe.host.libraries import SystemLibraries
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.host.system import KFD_NODES, LocalSystem
from gpuprobe.model.driver_stack import DriverStack
from gpuprobe.model.host import PAGE_SIZES, Cpu, Host, Libc, has_one_page_size
from gpuprobe.model.version import Version


def probe_live_host(checked_paths: list[str], overrides: dict[str, Any]) -> Host:
    """What `overrides` gives is not asked of the machine."""
    system = LocalSystem(dict(os.environ))
    answered = "driver" in overrides and ("gpus" in overrides or overrides["driver"] is None)
    stack = probe_driver(system, OffLimits(checked_paths), ask_nvml=not answered)
    return live_host(system, stack, overrides.get("cpu"))


def live_host(system: LocalSystem, stack: DriverStack, cpu: Cpu | None = None) -> Host:
    """With `cpu` in place of its own, that is not probed."""
    if cpu is None:
        from gpuprobe.host.cpu import probe_cpu

        cpu = probe_cpu()
    return Host(
        live=True,
        machine=os.uname().machine,
        cpu=cpu,
        libc=_own_glibc() or SystemLibraries(system).libc(),
        driver=stack.driver,
        driver_known=True,
        gpus=stack.gpus,
        environment=system.environment,
        page_size=_page_size(),
        **_amd_fields(system),
    )


def _amd_fields(system: LocalSystem) -> dict[str, Any]:
    if not system.has(KFD_NODES):  # Under WSL, ROCm does without.
        return {"amd_gpus": None if system.has("/dev/dxg") else ()}
    from gpuprobe.host.kfd import read_topology

    gpus, closed = read_topology(system)
    return {"amd_gpus": gpus, "closed_devices": closed}


def _page_size() -> int | None:
    size = os.sysconf("SC_PAGE_SIZE")
    return size if size in PAGE_SIZES and not has_one_page_size(os.uname().machine) else None


def _own_glibc() -> Libc | None:
    """The glibc that gpuprobe runs on, where that is the system's."""
    if os.path.realpath(sys.executable).startswith(("/nix/store/", "/gnu/store/")):
        return None
    try:
        name, _, version = (os.confstr("CS_GNU_LIBC_VERSION") or "").partition(" ")
    except (ValueError, OSError):
        return None
    return Libc(name, Version.parse(version)) if name else None
