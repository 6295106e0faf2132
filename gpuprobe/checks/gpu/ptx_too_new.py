"""`ptx-too-new`: only PTX fits a GPU, and the driver cannot compile that version of it."""

import os
from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.gpu import gpu_unsupported as kernels
from gpuprobe.checks.gpu.gpu_unsupported import Covered, Device
from gpuprobe.fixes.actions import Manual
from gpuprobe.gpu.nvidia import drivers, toolkits
from gpuprobe.gpu.nvidia.capabilities import capability, cover
from gpuprobe.model.cuda import CudaNeeds, GpuCode
from gpuprobe.model.finding import Rule
from gpuprobe.model.host import Driver, Host


def judge_kernels(needs: CudaNeeds, host: Host) -> Iterator[Diagnostic]:
    if (driver := host.driver) is None:
        return
    if not host.gpus:
        yield from _on_any_gpu(needs.code, driver)
    for device, covered in kernels.coverage(needs, host):
        if capability(device.number) is None:
            continue
        if failing := [(code, fit) for code, fit in covered if fit.too_new and not fit.running]:
            yield _ptx_too_new(failing, covered, device, driver)
        if (partial := kernels.partly_covered(covered)) and not partial[0][1].absent:
            what = "only PTX that is too new for the driver"
            yield kernels.describe_partial(Rule.PTX_TOO_NEW, what, partial, device)


def _on_any_gpu(codes: tuple[GpuCode, ...], driver: Driver) -> Iterator[Diagnostic]:
    """A file with nothing but PTX depends on the driver's compiler whatever the GPU."""
    newest = drivers.newest_ptx(driver)
    covered = [(code, cover(code, max(code.counts()).number, newest)) for code in codes]
    failing = [
        (code, fit)
        for code, fit in covered
        if fit.too_new and not fit.running and all(arch.ptx for arch in code.counts())
    ]
    if failing:
        yield _ptx_too_new(failing, covered, None, driver)


def _ptx_too_new(
    failing: Covered, covered: Covered, device: Device | None, driver: Driver
) -> Diagnostic:
    severity, code, fit = kernels.gravest_file(failing, covered)
    isa = fit.isa
    release = toolkits.release_for_ptx(isa) if isa else None
    newer = f" to {release.driver} or newer" if release else ""
    rebuild = f"rebuild with machine code for {device.arch if device else 'the GPU'}"
    label = device.label if device else "any GPU"
    limit = f"{drivers.describe(driver)} compiles PTX up to {drivers.newest_ptx(driver)}"
    return Diagnostic(
        Rule.PTX_TOO_NEW,
        severity,
        code.file,
        device.arch if device else f"PTX {isa}",
        f"{os.path.basename(code.file)} has only PTX {isa} for {label}, and {limit}",
        [Manual(f"upgrade the driver{newer}"), Manual(rebuild)],
        {
            **kernels.code_details(failing, code, device),
            "ptx": str(isa),
            "minimum_driver": release and str(release.driver),
        },
        (
            ("needs", f"a driver that compiles PTX {isa}: it has no machine code for {label}"),
            ("but", limit),
            ("says", '"the provided PTX was compiled with an unsupported toolchain"'),
        ),
    )
