"""`driver-too-old`: the driver's version against a build's needs, and against the GPUs."""

import os
from collections.abc import Iterator, Sequence

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Manual
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia import drivers, toolkits
from gpuprobe.gpu.nvidia.capabilities import Capability, capability
from gpuprobe.model.cuda import Cause, CudaNeeds, DriverNeed
from gpuprobe.model.finding import NotChecked, Rule, Severity, Topic
from gpuprobe.model.host import Driver, Host
from gpuprobe.model.importance import Importance


def judge_driver(
    needs: CudaNeeds, host: Host, require_gpu: bool, consumers: Sequence[str]
) -> Iterator[Result]:
    wanted, driver = _wanted(needs), host.driver
    if driver and any(each.cause is Cause.FUNCTION for each in needs.drivers):
        from gpuprobe.checks.gpu.driver_functions import judge_functions

        yield from judge_functions(needs, driver)
    if not needs.uses_cuda or (driver is None and not host.driver_known):
        return
    if driver is None:
        yield Topic.DRIVER_VERSION.not_checked("no NVIDIA driver on this host; try --driver")
        return
    if not wanted:
        yield Topic.DRIVER_VERSION.not_checked("the build does not show which CUDA it is for")
    if drivers.is_beyond_tables(driver):
        yield NotChecked(
            "which GPUs and PTX the driver supports",
            f"{drivers.describe(driver)} is newer than gpuprobe's tables",
        )
    verdicts = {need: drivers.satisfies(driver, need) for need in wanted}
    for why in sorted({_why_unknown(need) for need, fits in verdicts.items() if fits is None}):
        yield Topic.DRIVER_VERSION.not_checked(why)
    if failing := [need for need, fits in verdicts.items() if fits is False]:
        broken = {need.file for need in failing}
        used = (need for need in wanted if need.standing is not Importance.SECONDARY)
        yield _too_old(failing, [need for need in used if need.file not in broken], driver)
    else:
        yield from _minor_compatibility(wanted, driver)
        yield from _older_than_gpus(needs, host, driver)


def _wanted(needs: CudaNeeds) -> list[DriverNeed]:
    """PTX is left to `ptx-too-new`, since the GPU decides whether it is used."""
    return [each for each in needs.drivers if each.cause in (Cause.RUNTIME, Cause.ZSTD)]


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


def _too_old(failing: list[DriverNeed], working: list[DriverNeed], driver: Driver) -> Diagnostic:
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
    return Diagnostic(
        Rule.DRIVER_TOO_OLD,
        severity,
        need.file,
        f"CUDA {need.cuda}" if need.cause is Cause.RUNTIME else "zstd",
        f"{os.path.basename(need.file)} {reason}, which needs driver {need.minimum} or newer, "
        f"but the host has {has}",
        [Manual(f"upgrade the driver to {need.minimum} or newer"), Manual(rebuild)],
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


def _minor_compatibility(wanted: list[DriverNeed], driver: Driver) -> Iterator[Diagnostic]:
    level = drivers.level(driver)
    runtimes = [n for n in wanted if n.cause is Cause.RUNTIME and libraries.knows_minor(n.cuda)]
    need = max((n for n in runtimes if n.minimum), key=lambda each: each.cuda, default=None)
    if need is None or level is None or need.cuda <= level:
        return
    paired, cuda = toolkits.release(need.cuda), f"CUDA {need.cuda}"
    newer = f" to {paired.driver} or newer" if paired else ""
    message = (
        f"{cuda} runs on {drivers.describe(driver)} by minor-version compatibility, "
        "without the driver features and the PTX that came later"
    )
    fix = Manual(f"none, unless a call fails with error 36 or 222; then upgrade the driver{newer}")
    details = {"cuda": str(need.cuda), "driver_cuda": str(level)}
    yield Diagnostic(Rule.DRIVER_TOO_OLD, Severity.NOTE, need.file, cuda, message, [fix], details)


def _older_than_gpus(needs: CudaNeeds, host: Host, driver: Driver) -> Iterator[Diagnostic]:
    for gpu, row in stated_gpus(needs, host):
        first = None if row.tegra else toolkits.release(row.since)
        if first and first.version > (drivers.level(driver) or ()):
            arch, message = f"sm_{row.number}", f"driver {driver.version} is older than {gpu}"
            fix = Manual(f"use driver {first.driver.major} or newer with this GPU")
            yield Diagnostic(Rule.DRIVER_TOO_OLD, Severity.WARNING, "", arch, message, [fix])


def stated_gpus(needs: CudaNeeds, host: Host) -> Iterator[tuple[str, Capability]]:
    """The GPUs that were named together with a driver, and not seen to work with it. None for a
    driver that was probed, which runs the GPUs that it lists, or that is too old for the build."""
    driver = host.driver
    if not (needs.uses_cuda and driver and driver.version) or driver.kernel_version:
        return
    too_old = any(drivers.satisfies(driver, need) is False for need in _wanted(needs))
    if drivers.level(driver) is not None and not too_old:
        for number, name in {gpu.capability: gpu.name for gpu in host.gpus or ()}.items():
            if number and (row := capability(number)):
                yield name, row
