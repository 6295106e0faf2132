"""`driver-mismatch` for a real driver library that the build finds ahead of the host's own."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuprobe.checks.driver_mismatch import incompatibility
from gpuprobe.cuda.records import DriverSearch, Reached
from gpuprobe.loader.records import Via
from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity
from gpuprobe.model.host import Driver, Host
from gpuprobe.model.importance import Importance

_WSL = "/usr/lib/wsl/"


def judge_copies(searches: Sequence[DriverSearch], host: Host) -> Iterator[Outcome]:
    for search in searches:
        if search.reached is not Reached.COPY or host.driver is None:
            continue
        as_found = _over(search, host.driver)
        if search.version and (host.driver.folder or "").startswith(_WSL):
            reason = "is a Linux driver's, and WSL reaches the GPU only through Windows' own"
            yield _finding(search, Severity.ERROR, reason)
        elif not (as_found.version and as_found.kernel_version):
            yield NotChecked(
                f"{search.path} against the kernel module", "one of their versions is not known"
            )
        elif search.name.startswith("libnvidia-ml") and as_found.version != as_found.kernel_version:
            told = (
                f"is of driver {search.version}, but the kernel module is {as_found.kernel_version}"
            )
            yield _finding(search, Severity.ERROR, f"{told}: NVML will not start")
        elif problem := incompatibility(as_found, host.gpus):
            yield _finding(search, *problem)


def driver_in_use(searches: Sequence[DriverSearch], driver: Driver | None) -> Driver | None:
    """The driver as the build meets it: a forward-compatibility libcuda raises its CUDA level."""
    found = [each for each in searches if each.name.startswith("libcuda")]
    if driver is None or not found or any(each.reached is not Reached.COPY for each in found):
        return driver
    oldest = min((_over(each, driver) for each in found), key=lambda each: each.version or ())
    if not oldest.version or not oldest.kernel_version or incompatibility(oldest, None):
        return driver
    # `judge_copies` speaks for this pair of versions.
    return replace(oldest, kernel_version=None, compat=False)


def _over(search: DriverSearch, driver: Driver) -> Driver:
    """The copy, over the host's kernel module."""
    kernel = driver.kernel_version or driver.version
    # `--driver 580` stands for any release of that branch.
    if kernel and search.version and kernel.text == str(search.version.major):
        kernel = search.version
    cuda, branches = search.compatibility or (None, ())
    return Driver(search.version, kernel, cuda, compat=bool(branches), compat_branches=branches)


def _finding(search: DriverSearch, severity: Severity, reason: str) -> Finding:
    seeker, folder = search.seekers[0], os.path.dirname(search.path)
    if search.via in (Via.CACHE, Via.DEFAULT):
        fix = f"remove that copy, or take {folder} out of /etc/ld.so.conf.d; run ldconfig"
    elif search.via in (Via.LIBRARY_PATH, Via.PRELOAD):
        fix = f"take {folder} off {search.via}, so that the host's own library loads"
    else:
        fix = f"never ship the driver: remove that copy, or {folder} from the {search.via}"
    return Finding(
        Rule.DRIVER_MISMATCH,
        Severity.NOTE if seeker.standing is Importance.SECONDARY else severity,
        search.path,
        search.name,
        f"{search.via} leads to {search.path} ahead of the host's driver, and it {reason}",
        fix,
        {
            "files": sorted({each.file for each in search.seekers}),
            "chain": list(seeker.chain),
            "version": search.version and str(search.version),
            "via": str(search.via),
        },
    )
