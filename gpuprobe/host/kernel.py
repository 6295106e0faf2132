"""What the kernel says of NVIDIA's module and of the GPUs, through procfs and sysfs."""

import os
import re

from gpuprobe.host.system import LocalSystem, chips
from gpuprobe.model.driver_stack import PciGpu
from gpuprobe.model.host import Gpu
from gpuprobe.model.version import Version
from gpuprobe.tables import table

_PCI = "/sys/bus/pci/devices"
_GPUS = "/proc/driver/nvidia/gpus"
_NVIDIA, _AMD = "0x10de", "0x1002"
_OTHER_DISPLAY_OR_ACCELERATOR = ("0x0380", "0x1200")
_VGA_OR_3D = ("0x0300", "0x0302")


def module_version(system: LocalSystem) -> Version | None:
    first_line = system.text("/proc/driver/nvidia/version").partition("\n")[0]
    match = first_line and re.search(r"Kernel Module(?: for \S+)?\s+(\d+(?:\.\d+)+)", first_line)
    return Version.parse(match[1] if match else system.text("/sys/module/nvidia/version").strip())


def has_gpu_device(system: LocalSystem) -> bool:
    """/dev/nvidiactl is no sign: run as root, libcuda makes it even where there is no module."""
    return any(re.fullmatch(r"nvidia[0-9]+|dxg", name) for name in system.names("/dev"))


def pci_gpus(system: LocalSystem) -> tuple[PciGpu, ...]:
    """NVIDIA's display and compute devices, without their audio functions or NVSwitches."""
    return _on_bus(system, _NVIDIA, _VGA_OR_3D)


def amd_accelerators(system: LocalSystem) -> tuple[PciGpu, ...]:
    """Without its VGA devices, many of which are a server's console or too old for ROCm."""
    return _on_bus(system, _AMD, _OTHER_DISPLAY_OR_ACCELERATOR)


def _on_bus(system: LocalSystem, vendor: str, classes: tuple[str, ...]) -> tuple[PciGpu, ...]:
    return tuple(
        PciGpu(
            address,
            system.text(f"{_PCI}/{address}/device").strip().removeprefix("0x"),
            _bound_to(system, address),
        )
        for address in system.names(_PCI)
        if system.text(f"{_PCI}/{address}/vendor").strip() == vendor
        and system.text(f"{_PCI}/{address}/class").startswith(classes)
    )


def _bound_to(system: LocalSystem, address: str) -> str | None:
    try:
        return os.path.basename(os.readlink(f"{system.root}{_PCI}/{address}/driver"))
    except OSError:
        return None


def module_gpus(system: LocalSystem, *, need_device: bool) -> tuple[Gpu, ...]:
    """The GPUs that the module lists. It gives names, and no capability.

    A container sees all of the machine's here, but has device files only for its own.
    """
    gpus = []
    for address in system.names(_GPUS):
        lines = system.text(f"{_GPUS}/{address}/information").splitlines()
        facts = {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}
        minor = facts.get("Device Minor")
        if need_device and minor and not system.has(f"/dev/nvidia{minor}"):
            continue
        if facts.get("GPU Excluded") != "Yes":
            gpus.append(Gpu(facts.get("Model", "")))
    return tuple(gpus)


def jetson_gpu(system: LocalSystem) -> Gpu:
    """It is on no PCI bus, and NVML is partial or absent there."""
    known = table("host/jetson.json")["rows"]
    capability = next((known[chip] for chip in chips(system) if chip in known), None)
    return Gpu(system.text("/proc/device-tree/model").strip("\0\n "), capability)
