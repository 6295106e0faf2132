"""`driver-mismatch`: a library of the driver does not fit the kernel module.

https://docs.nvidia.com/deploy/cuda-compatibility/forward-compatibility.html
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.checks.gpu.searches import with_runtime
from gpuprobe.fixes.actions import Action, EditLibraryPath, Manual
from gpuprobe.gpu.nvidia import drivers
from gpuprobe.gpu.records import DriverSearch, Reached
from gpuprobe.loader.records import Via
from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.driver_stack import LIBCUDA, NVML, SystemKind
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.host import Driver, Gpu, Host
from gpuprobe.model.version import Version

if TYPE_CHECKING:
    from gpuprobe.model.machine import Machine

_MISMATCH = "CUDA fails with error 803"
_WSL = "/usr/lib/wsl/"
_WSL_REASON = "and WSL reaches the GPU only through Windows' own"


def judge_driver(
    needs: CudaNeeds, host: Host, require_gpu: bool, consumers: Sequence[str]
) -> Iterator[Diagnostic]:
    if host.driver and (needs.uses_cuda or consumers or require_gpu):
        yield from _installed_driver(host.driver, host.gpus)


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Result]:
    stack = machine.stack
    if stack.driver is None:
        return
    yield from _installed_driver(stack.driver, stack.gpus)
    used = next((file for file in stack.cuda_files if file.real), None)
    if SystemKind.WSL in stack.platforms and used and used.named_by_version:
        message = f"programs get the libcuda of Linux driver {used.version}, {_WSL_REASON}"
        fix = Manual("uninstall the Linux driver; in WSL install only the toolkit")
        yield Diagnostic(Rule.DRIVER_MISMATCH, Severity.ERROR, used.path, LIBCUDA, message, [fix])
    if stack.nvml.problems and not stack.driver.nvml_mismatch:
        yield NotChecked("what NVML knows of the GPUs", "; ".join(stack.nvml.problems[:3]))


def judge_copies(
    copies: Sequence[DriverSearch], driver: Driver, gpus: Sequence[Gpu] | None
) -> Iterator[Result]:
    """Real libraries of a driver, which the build finds ahead of the host's own."""
    for copy in copies:
        paired = _with_hosts_kernel(copy, driver)
        if copy.version and (driver.folder or "").startswith(_WSL):
            yield _bad_copy(copy, Severity.ERROR, f"is a Linux driver's, {_WSL_REASON}")
        elif cuda := _level_alone(copy):
            yield from _against_level(copy, cuda, driver)
        elif not (paired.version and paired.kernel_version):
            why = "one of their versions is not known"
            yield NotChecked(f"{copy.path} against the kernel module", why)
        elif copy.name.startswith("libnvidia-ml") and paired.version != paired.kernel_version:
            yield _bad_copy(copy, Severity.ERROR, f"{_versions(paired)}: NVML will not start")
        elif problem := _incompatibility(paired, gpus):
            yield _bad_copy(copy, *problem)


def driver_in_use(searches: Sequence[DriverSearch], driver: Driver) -> Driver:
    """The driver as the build meets it: a forward-compatibility libcuda raises its CUDA level."""
    found = [each for each in searches if each.name.startswith("libcuda")]
    if not found or any(each.reached is not Reached.COPY for each in found):
        return driver
    if all(levels := [_level_alone(each) for each in found]):
        return replace(driver, cuda=min(filter(None, levels)))
    oldest = min(
        (_with_hosts_kernel(each, driver) for each in found), key=lambda each: each.version or ()
    )
    if not oldest.version or not oldest.kernel_version or _incompatibility(oldest, None):
        return driver
    # `judge_copies` speaks for this pair of versions.
    return replace(oldest, kernel_version=None, compat=False)


def _level_alone(search: DriverSearch) -> Version | None:
    """The CUDA of a compat library that names no kernel modules, as Jetson's. NVIDIA's container
    toolkit then compares CUDA levels: cmd/nvidia-cdi-hook/cudacompat/cuda-elf-header.go."""
    note = search.compatibility
    return note.cuda if note and not note.branches else None


def _against_level(copy: DriverSearch, cuda: Version, driver: Driver) -> Iterator[Result]:
    level = drivers.level(driver)
    if level and cuda < level:
        reason = f"is for CUDA {cuda}, but the driver is for {level}"
        yield _bad_copy(
            copy, Severity.WARNING, f"{reason}: a compat library should be newer than the driver"
        )
    else:
        why = "it does not say which ones it accepts"
        yield NotChecked(f"{copy.path} against the kernel module", why)


def _with_hosts_kernel(search: DriverSearch, driver: Driver) -> Driver:
    kernel = driver.kernel_version or driver.version
    # `--driver 580` stands for any release of that branch.
    if kernel and search.version and kernel.text == str(search.version.major):
        kernel = search.version
    cuda, branches = search.compatibility or (None, ())
    return Driver(search.version, kernel, cuda, compat=bool(branches), compat_branches=branches)


def _bad_copy(search: DriverSearch, severity: Severity, reason: str) -> Diagnostic:
    consumer, folder = search.consumers[0], os.path.dirname(search.path)
    after = ", so that the host's own library loads"
    fix: Action
    if search.via in (Via.CACHE, Via.DEFAULT):
        fix = Manual(f"take {folder} out of /etc/ld.so.conf.d, or move that copy; run ldconfig")
    elif search.via is Via.LIBRARY_PATH:
        fix = EditLibraryPath(folder, add=False, after=after)
    elif search.via is Via.PRELOAD:
        fix = Manual(f"take {folder} off {search.via}{after}")
    else:
        fix = Manual(f"never ship the driver: remove that copy, or {folder} from the {search.via}")
    details = {
        "files": sorted({each.file for each in search.consumers if each.file}),
        "chain": list(consumer.chain),
        "version": search.version and str(search.version),
        "via": str(search.via),
    }
    severity, path = Severity.NOTE if consumer.secondary else severity, search.path
    message = f"{search.via} leads to {path} ahead of the host's driver, and it {reason}"
    found = Diagnostic(Rule.DRIVER_MISMATCH, severity, path, search.name, message, [fix], details)
    return with_runtime(found, search)


def _installed_driver(driver: Driver, gpus: Sequence[Gpu] | None) -> Iterator[Diagnostic]:
    if problem := _incompatibility(driver, gpus):
        severity, message = problem[0], f"the host's {LIBCUDA} {problem[1]}"
    elif driver.nvml_mismatch:
        # Where libcuda is known to fit, only what asks NVML fails.
        fits = driver.version and driver.kernel_version
        severity = Severity.WARNING if fits else Severity.ERROR
        message = "NVML does not start, since its version is not the kernel module's"
    else:
        return
    if driver.compat and problem:
        fix = f"take {driver.folder or 'cuda-compat'} off the search path, or upgrade the driver"
    else:
        fix = "reboot, which loads the new kernel module; if it stays, reinstall the whole driver"
    path = f"{driver.folder}/{LIBCUDA}" if driver.folder and problem else ""
    name = LIBCUDA if problem else NVML
    library, kernel = driver.version, driver.kernel_version
    details = {"version": library and str(library), "kernel_version": kernel and str(kernel)}
    yield Diagnostic(Rule.DRIVER_MISMATCH, severity, path, name, message, [Manual(fix)], details)


def _incompatibility(driver: Driver, gpus: Sequence[Gpu] | None) -> tuple[Severity, str] | None:
    """Why a library does not work over the kernel module; the text completes "it ..."."""
    library, kernel = driver.version, driver.kernel_version
    if library is None or kernel is None or library == kernel:
        return None
    versions = _versions(driver)
    if not driver.compat:
        return Severity.ERROR, f"{versions}: {_MISMATCH}"
    branches = driver.compat_branches
    if library.major < kernel.major:
        return (
            Severity.ERROR,
            f"{versions}, and a compat library must be newer than the module: {_MISMATCH}",
        )
    if branches and kernel.major not in branches:
        accepted = ", ".join(map(str, branches[:20]))
        return Severity.ERROR, f"{versions}, and it accepts only {accepted}: {_MISMATCH}"
    from gpuprobe.gpu.nvidia.gpus import is_consumer_model

    if model := next((gpu.name for gpu in gpus or () if is_consumer_model(gpu.name)), None):
        return Severity.ERROR, (
            f"{versions}, and {model} has no forward compatibility: CUDA fails with error 804"
        )
    if library < kernel:
        return Severity.WARNING, f"{versions}: a compat library should be newer than the module"
    return None


def _versions(driver: Driver) -> str:
    return f"belongs to driver {driver.version}, but the kernel module is {driver.kernel_version}"
