"""`driver-mismatch`: the driver's libraries against its kernel module.

https://docs.nvidia.com/deploy/cuda-compatibility/forward-compatibility.html
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuprobe.model.driver_stack import LIBCUDA, NVML
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.host import Driver, Gpu

_MISMATCH = "CUDA fails with error 803"


def kernel_against_libraries(driver: Driver, gpus: Sequence[Gpu] | None) -> Iterator[Finding]:
    """The host against itself."""
    if problem := incompatibility(driver, gpus):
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
    yield Finding(
        Rule.DRIVER_MISMATCH,
        severity,
        f"{driver.folder}/{LIBCUDA}" if driver.folder and problem else "",
        LIBCUDA if problem else NVML,
        message,
        fix,
        {
            "version": driver.version and str(driver.version),
            "kernel_version": driver.kernel_version and str(driver.kernel_version),
        },
    )


def incompatibility(driver: Driver, gpus: Sequence[Gpu] | None) -> tuple[Severity, str] | None:
    """Why a library does not work over the kernel module; the text completes "it ..."."""
    library, kernel = driver.version, driver.kernel_version
    if library is None or kernel is None or library == kernel:
        return None
    told = f"is of driver {library}, but the kernel module is {kernel}"
    if not driver.compat:
        return Severity.ERROR, f"{told}: {_MISMATCH}"
    branches = driver.compat_branches
    if library.major < kernel.major:
        return Severity.ERROR, f"{told}, and a compat library must be the newer: {_MISMATCH}"
    if branches and kernel.major not in branches:
        accepted = ", ".join(map(str, branches[:20]))
        return Severity.ERROR, f"{told}, and it accepts only {accepted}: {_MISMATCH}"
    from gpuprobe.cuda.gpus import is_consumer_model

    if consumer := next((gpu.name for gpu in gpus or () if is_consumer_model(gpu.name)), None):
        return Severity.ERROR, (
            f"{told}, and {consumer} has no forward compatibility: CUDA fails with error 804"
        )
    if library < kernel:
        return Severity.WARNING, f"{told}: a compat library is meant to be the newer"
    return None
