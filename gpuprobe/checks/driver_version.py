"""`driver-too-old`: the driver's version against a build's needs, and against the GPUs."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpuprobe.cuda import drivers, libraries, toolkits
from gpuprobe.cuda.capabilities import capability
from gpuprobe.model.cuda import Cause, CudaNeeds, DriverNeed
from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity, Topic
from gpuprobe.model.host import Driver, Host
from gpuprobe.model.importance import Importance


def judge_version(needs: CudaNeeds, host: Host) -> Iterator[Outcome]:
    wanted = [each for each in needs.drivers if each.cause is not Cause.PTX]
    driver = host.driver
    if not needs.uses_cuda or (driver is None and not host.driver_known):
        return
    if driver is None:
        yield NotChecked(Topic.DRIVER_VERSION, "no NVIDIA driver on this host; try --driver")
        return
    if not wanted:
        yield NotChecked(Topic.DRIVER_VERSION, "the build does not show which CUDA it is for")
    if drivers.is_beyond_tables(driver):
        yield NotChecked(
            "which GPUs and PTX the driver supports",
            f"{drivers.describe(driver)} is newer than gpuprobe's tables",
        )
    verdicts = {need: drivers.satisfies(driver, need) for need in wanted}
    for why in sorted({_why_unknown(need) for need, fits in verdicts.items() if fits is None}):
        yield NotChecked(Topic.DRIVER_VERSION, why)
    failing = [need for need, fits in verdicts.items() if fits is False]
    if failing:
        broken = {need.file for need in failing}
        working = [
            n for n in wanted if n.file not in broken and n.standing is not Importance.SECONDARY
        ]
        yield _too_old(failing, working, driver)
    else:
        yield from _minor_compatibility(wanted, driver)
        yield from _driver_against_gpus(driver, host)


def _why_unknown(need: DriverNeed) -> str:
    if need.minimum is None:
        return f"CUDA {need.cuda} is not in gpuprobe's tables"
    return "the host does not say which version it has; try --driver"


def _severity(need: DriverNeed, working: list[DriverNeed]) -> Severity:
    if need.standing is Importance.SECONDARY:
        return Severity.NOTE
    if need.standing is Importance.REQUIRED or not working:
        return Severity.ERROR
    # A package with a file for each CUDA chooses one that works.
    variant = any(each.package == need.package for each in working)
    return Severity.NOTE if variant else Severity.WARNING


def _too_old(failing: list[DriverNeed], working: list[DriverNeed], driver: Driver) -> Finding:
    severity = min((_severity(need, working) for need in failing), key=lambda each: each.rank)
    gravest = [need for need in failing if _severity(need, working) is severity]
    need = CudaNeeds(drivers=tuple(gravest)).driver or gravest[0]
    level = drivers.level(driver)
    if need.cause is Cause.ZSTD:
        reason = "has GPU code that is compressed with zstd"
        rebuild = "rebuild without `--compress-mode=size`"
        symptom = "device kernel image is invalid"
    else:
        reason = f"is built for CUDA {need.cuda}"
        older = level and (level.major if toolkits.has_floor(level) else level)
        rebuild = f"use a build for CUDA {older}" if older else "use a build for an older CUDA"
        symptom = "CUDA driver version is insufficient for CUDA runtime version"
    has = drivers.describe(driver)
    return Finding(
        Rule.DRIVER_TOO_OLD,
        severity,
        need.file,
        f"CUDA {need.cuda}" if need.cause is Cause.RUNTIME else "zstd",
        f"{os.path.basename(need.file)} {reason}, which needs driver {need.minimum} or newer, "
        f"but the host has {has}",
        f"upgrade the driver to {need.minimum} or newer, or {rebuild}",
        {
            "files": sorted({each.file for each in failing}),
            "cuda": str(need.cuda),
            "minimum_driver": str(need.minimum),
            "driver": driver.version and str(driver.version),
            "driver_cuda": level and str(level),
        },
        (
            ("needs", f"driver {need.minimum} or newer, since it {reason}"),
            ("but", f"the host has {has}"),
            ("says", f'"{symptom}", at the first use of a GPU'),
        ),
    )


def _minor_compatibility(wanted: list[DriverNeed], driver: Driver) -> Iterator[Finding]:
    level = drivers.level(driver)
    runtimes = [n for n in wanted if n.cause is Cause.RUNTIME and libraries.knows_minor(n.cuda)]
    need = max((n for n in runtimes if n.minimum), key=lambda each: each.cuda, default=None)
    if need is None or level is None or need.cuda <= level:
        return
    paired = toolkits.release(need.cuda)
    yield Finding(
        Rule.DRIVER_TOO_OLD,
        Severity.NOTE,
        need.file,
        f"CUDA {need.cuda}",
        f"CUDA {need.cuda} runs on {drivers.describe(driver)} by minor-version compatibility, "
        "without the driver features and the PTX that came later",
        "none, unless a call fails with error 36 or 222; then upgrade the driver"
        + (f" to {paired.driver} or newer" if paired else ""),
        {"cuda": str(need.cuda), "driver_cuda": str(level)},
    )


def _driver_against_gpus(driver: Driver, host: Host) -> Iterator[Finding]:
    """Pairs that no working machine has. A driver that was probed, and lists the GPU, runs it."""
    version, level = driver.version, drivers.level(driver)
    if version is None or level is None or driver.kernel_version:
        return
    for number, name in {gpu.capability: gpu.name for gpu in host.gpus or ()}.items():
        row = capability(number) if number else None
        first = toolkits.release(row.since) if row and not row.tegra else None
        if first and first.version > level:
            rule, message = Rule.DRIVER_TOO_OLD, f"driver {version} is older than {name}"
            fix = f"use driver {first.driver.major} or newer with this GPU"
        elif row and row.last_driver and version.major > row.last_driver:
            rule, message = Rule.GPU_UNSUPPORTED, f"driver {version} no longer supports {name}"
            fix = f"use a driver of branch {row.last_driver} or older with this GPU"
        else:
            continue
        yield Finding(rule, Severity.WARNING, "", f"sm_{number}", message, fix)
