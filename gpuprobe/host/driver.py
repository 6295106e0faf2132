"""Adds up the kernel's account, the libraries and NVML's answers to a driver and its GPUs."""

import os
from dataclasses import replace

from gpuprobe.host import kernel
from gpuprobe.host.driver_files import DriverFiles
from gpuprobe.host.off_limits import OffLimits
from gpuprobe.host.system import LocalSystem, platforms
from gpuprobe.model.driver_stack import (
    LIBCUDA,
    NVML,
    DriverFile,
    DriverStack,
    NvmlAnswer,
    Reach,
    SystemKind,
)
from gpuprobe.model.host import Driver, Gpu

_NVML_VERSION_MISMATCH = 18


def probe_driver(
    system: LocalSystem, off_limits: OffLimits, *, ask_nvml: bool = True
) -> DriverStack:
    files = DriverFiles(system, off_limits)
    stack = DriverStack(
        kernel_version=kernel.module_version(system),
        cuda_files=files.copies(LIBCUDA),
        nvml_files=files.copies(NVML),
        platforms=platforms(system),
        library_path=tuple(files.library_path),
    )
    if ask_nvml and (library := first_real(stack.nvml_files)):
        from gpuprobe.host.nvml import ask

        stack = stack._replace(nvml=ask(library.path, stack.library_path, off_limits))
    if stack.nvml.gpus is None:
        stack = stack._replace(pci=kernel.pci_gpus(system))
    if _has_driver(system, stack):
        stack = stack._replace(driver=_driver(system, stack))
    return stack._replace(gpus=_gpus(system, stack))


def first_real(files: tuple[DriverFile, ...]) -> DriverFile | None:
    return next((file for file in files if file.real), None)


def _has_driver(system: LocalSystem, stack: DriverStack) -> bool:
    """Either half is common alone. A build sandbox on a GPU machine sees the kernel's half in
    /proc, and an image or a login node has libraries with nothing beneath them."""
    if stack.nvml.started or stack.nvml.error == _NVML_VERSION_MISMATCH:
        return True
    libraries = [file for file in stack.cuda_files if file.real]
    if not libraries:
        return False
    if kernel.has_gpu_device(system) or SystemKind.JETSON in stack.platforms:
        return True
    # The device files are made at first use, by the driver's own libraries but not by compat ones.
    return stack.kernel_version is not None and not all(file.compat for file in libraries)


def _driver(system: LocalSystem, stack: DriverStack) -> Driver:
    nvml = stack.nvml
    library, nvml_library = first_real(stack.cuda_files), first_real(stack.nvml_files)
    driver = Driver(
        version=nvml.driver or (nvml_library.version if nvml_library else None),
        kernel_version=stack.kernel_version or nvml.driver,
        cuda=nvml.cuda,
        nvml_mismatch=nvml.error == _NVML_VERSION_MISMATCH,
    )
    if library:
        real = os.path.realpath(library.path)
        driver = replace(
            driver,
            version=library.version or (None if library.compat else driver.version),
            cuda=library.cuda or driver.cuda,
            folder=os.path.dirname(library.path).removeprefix(system.root),
            cached=any(
                file.reach is Reach.SYSTEM and os.path.realpath(file.path) == real
                for file in stack.cuda_files
            ),
        )
        if _is_compat(library, driver, nvml):
            driver = replace(driver, compat=True, compat_branches=library.branches)
    if SystemKind.WSL in stack.platforms or SystemKind.JETSON in stack.platforms:
        return replace(driver, version=None, kernel_version=None)
    return driver


def _is_compat(library: DriverFile, driver: Driver, nvml: NvmlAnswer) -> bool:
    """The note alone is no proof: a compat libcuda may be the very file that a full driver has.
    But a compat package brings no NVML, so there the older NVML still starts."""
    return library.compat or bool(
        library.branches and nvml.started and library.version != driver.kernel_version
    )


def _gpus(system: LocalSystem, stack: DriverStack) -> tuple[Gpu, ...] | None:
    contained = stack.driver is not None and SystemKind.CONTAINER in stack.platforms
    gpus = stack.nvml.gpus
    if gpus is not None and all(gpu.name and gpu.capability for gpu in gpus):
        return gpus
    listed = kernel.module_gpus(system, need_device=contained)
    if SystemKind.JETSON in stack.platforms and len(gpus or listed) <= 1:
        board = kernel.jetson_gpu(system)
        listed = (board if stack.driver else Gpu(board.name),)
    if gpus is None:
        gpus = listed or _on_the_bus(stack)
    elif len(listed) == len(gpus):  # both are in the order of the bus
        gpus = tuple(
            Gpu(gpu.name or other.name, gpu.capability or other.capability, gpu.memory)
            for gpu, other in zip(gpus, listed, strict=True)
        )
    if gpus is None:
        return None
    return tuple(replace(gpu, name=gpu.name or "NVIDIA GPU") for gpu in gpus)


def _on_the_bus(stack: DriverStack) -> tuple[Gpu, ...] | None:
    """With a driver, seeing none is no proof that there is none: WSL hides them."""
    held = (each for each in stack.pci if stack.driver is None or each.bound_to == "nvidia")
    gpus = tuple(Gpu(f"NVIDIA GPU 10de:{each.device}") for each in held)
    return gpus if gpus or stack.driver is None else None
