"""The driver of this machine, held against itself."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpuprobe.checks.driver_mismatch import kernel_against_libraries
from gpuprobe.model.driver_stack import LIBCUDA, DriverFile, DriverStack, Platform, Reach
from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER
from gpuprobe.model.machine import Machine


def judge_driver(machine: Machine, *, require_gpu: bool) -> Iterator[Outcome]:
    stack = machine.stack
    yield from _stubs(machine)
    for files in (stack.cuda_files, stack.nvml_files):
        if files and files[0].defect:
            yield _unloadable(files[0])
    if stack.driver is None:
        yield from _no_driver(stack, require_gpu)
        return
    yield from kernel_against_libraries(stack.driver, stack.gpus)
    yield from _linux_driver_in_wsl(stack)
    yield from _reach(stack)
    if require_gpu and stack.gpus == ():
        message = "this machine has a driver, but the driver sees no GPU"
        fix = "check `nvidia-smi` and `dmesg`; give a container or a job its GPUs"
        yield Finding(Rule.DRIVER_MISSING, Severity.ERROR, "", "GPU", message, fix)
    if stack.nvml.problems and not stack.driver.nvml_mismatch:
        yield NotChecked("what NVML knows of the GPUs", "; ".join(stack.nvml.problems[:3]))


def _stubs(machine: Machine) -> Iterator[Finding]:
    """One for each folder, since a toolkit keeps its stubs together."""
    stack = machine.stack
    told = set()
    for files in (stack.cuda_files, stack.nvml_files, machine.link_names):
        if not (files and files[0].stub and files[0].reach is not Reach.NONE):
            continue
        stub = files[0]
        folder, name = os.path.split(stub.path)
        # Nothing that is linked against the driver asks for it by the linker's name.
        by_link_name = files is machine.link_names
        if folder in told or (by_link_name and stack.driver is None):
            continue
        told.add(folder)
        hidden = next((file.path for file in files if file.real), None)
        message = f"{stub.reach} gives programs a stub for {name}, which is only for linking"
        if stub.reach is Reach.LIBRARY_PATH:
            fix = f"take {folder} off LD_LIBRARY_PATH; give it to the linker alone (LIBRARY_PATH)"
        else:
            fix = f"remove the stub, or take {folder} out of /etc/ld.so.conf.d; then run ldconfig"
        yield Finding(
            Rule.STUB_DRIVER,
            Severity.WARNING if by_link_name else Severity.ERROR,
            stub.path,
            name,
            f"{message}, in place of {hidden}" if hidden else message,
            fix,
            {"found_by": str(stub.reach), "hides": hidden},
        )


def _unloadable(file: DriverFile) -> Finding:
    name = os.path.basename(file.path)
    return Finding(
        Rule.BAD_ELF,
        Severity.ERROR,
        file.path,
        name,
        f"the {name} that programs get {file.defect}",
        "reinstall the driver; in a container it is a placeholder, so use NVIDIA's runtime",
    )


def _no_driver(stack: DriverStack, require_gpu: bool) -> Iterator[Outcome]:
    if not (stack.gpus or stack.kernel_version or require_gpu):
        yield NotChecked("the driver", "this machine has no NVIDIA GPU or driver")
        return
    holders = sorted({gpu.bound_to for gpu in stack.pci if gpu.bound_to} - {"nvidia"})
    severity = Severity.WARNING
    if stack.kernel_version:
        cause = f"kernel module {stack.kernel_version} is loaded, but its libcuda.so.1 is not here"
        fix = f"install the libraries of driver {stack.kernel_version}"
        if Platform.CONTAINER in stack.platforms:
            fix = "start the container with its GPUs (docker run --gpus all, apptainer --nv)"
    elif holders:
        cause = f"the GPU is held by {', '.join(holders)}, not by NVIDIA's driver"
        fix = f"install NVIDIA's driver, keep {holders[0]} off the GPU, and reboot"
        if holders == ["vfio-pci"]:  # set aside for a virtual machine, on purpose
            severity = Severity.NOTE
    elif stack.gpus and any(file.real for file in stack.cuda_files):
        cause = "the driver's libraries are installed, but its kernel module is not loaded"
        fix = "run `modprobe nvidia`; if that fails, rebuild the module, or sign it for Secure Boot"
    elif stack.gpus:
        cause, fix = "this machine has an NVIDIA GPU, but no driver", "install NVIDIA's driver"
    else:
        cause, fix = "this machine has no NVIDIA GPU or driver", "use a machine that has a GPU"
    details = {"gpus": [gpu.name for gpu in stack.gpus or ()]}
    severity = Severity.ERROR if require_gpu else severity
    yield Finding(Rule.DRIVER_MISSING, severity, "", LIBCUDA, cause, fix, details)


def _linux_driver_in_wsl(stack: DriverStack) -> Iterator[Finding]:
    used = next((file for file in stack.cuda_files if file.real), None)
    if Platform.WSL in stack.platforms and used and used.named_by_version:
        yield Finding(
            Rule.DRIVER_MISMATCH,
            Severity.ERROR,
            used.path,
            LIBCUDA,
            f"programs get the libcuda of Linux driver {used.version}, and WSL reaches the GPU "
            "only through Windows' own",
            "uninstall the Linux driver; in WSL install only the toolkit",
        )


def _reach(stack: DriverStack) -> Iterator[Finding]:
    """A warning at most: a program may name the folder in its own RUNPATH."""
    files = [file for file in stack.cuda_files if file.real]
    if not files:
        message = "NVML works, but libcuda.so.1 is in none of the usual places"
        fix = "install the driver's CUDA library"
        if Platform.CONTAINER in stack.platforms:
            fix = "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility"
        yield Finding(Rule.DRIVER_UNREACHABLE, Severity.WARNING, "", LIBCUDA, message, fix)
    elif files[0].reach is Reach.NONE and NIXOS_DRIVER_FOLDER not in files[0].path:
        folder = os.path.dirname(files[0].path)
        yield Finding(
            Rule.DRIVER_UNREACHABLE,
            Severity.WARNING,
            files[0].path,
            LIBCUDA,
            f"the driver is in {folder}, where the loader does not look",
            "add that folder to /etc/ld.so.conf.d and run ldconfig, or to LD_LIBRARY_PATH",
        )
