"""The parts of NVIDIA's driver, as a probe of this machine finds them."""

from enum import StrEnum
from typing import NamedTuple

from gpuprobe.model.host import Driver, Gpu
from gpuprobe.model.version import Version

LIBCUDA, NVML = "libcuda.so.1", "libnvidia-ml.so.1"


class SystemKind(StrEnum):
    """A kind of system that keeps the driver in a way of its own."""

    NIXOS = "NixOS"
    WSL = "WSL"
    JETSON = "Jetson"
    CONTAINER = "container"


class Reach(StrEnum):
    """How a program that names no folder comes to find a library."""

    LIBRARY_PATH = "LD_LIBRARY_PATH"
    SYSTEM = "the system's loader"
    NONE = "no search"


class DriverFile(NamedTuple):
    """A copy of libcuda.so.1 or libnvidia-ml.so.1."""

    path: str
    reach: Reach
    version: Version | None = None
    stub: bool = False
    compat: bool = False
    cuda: Version | None = None
    """The CUDA level that a compat library declares."""
    branches: tuple[int, ...] = ()
    """The kernel modules that a compat library accepts."""
    defect: str | None = None
    """Why the loader refuses it. Completes "the file ..."."""
    named_by_version: bool = False
    """As a Linux driver names it. WSL's and Jetson's are libcuda.so.1.1."""

    @property
    def real(self) -> bool:
        return not self.stub and self.defect is None


class PciGpu(NamedTuple):
    """A GPU on the PCI bus."""

    address: str
    device: str
    """The PCI device number, in hexadecimal."""
    bound_to: str | None
    """The kernel driver that holds it: nvidia, nouveau, vfio-pci."""


class NvmlAnswer(NamedTuple):
    """What NVML reported of the driver and the GPUs."""

    started: bool = False
    error: int | None = None
    """What nvmlInit returned, where it failed."""
    driver: Version | None = None
    cuda: Version | None = None
    gpus: tuple[Gpu, ...] | None = None
    """A GPU whose name NVML did not give has the name ""."""
    problems: tuple[str, ...] = ()


class DriverStack(NamedTuple):
    """The parts of NVIDIA's driver that were found, and what they add up to."""

    driver: Driver | None = None
    """None unless both the kernel's half and the libraries are there."""
    gpus: tuple[Gpu, ...] | None = None
    kernel_version: Version | None = None
    cuda_files: tuple[DriverFile, ...] = ()
    """In the order of the loader's search."""
    nvml_files: tuple[DriverFile, ...] = ()
    nvml: NvmlAnswer = NvmlAnswer()
    pci: tuple[PciGpu, ...] = ()
    platforms: tuple[SystemKind, ...] = ()
    library_path: tuple[str, ...] = ()
    """The folders of LD_LIBRARY_PATH that were searched."""
