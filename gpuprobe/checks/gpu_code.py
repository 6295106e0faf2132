"""`gpu-unsupported` and `ptx-too-new`: a build's kernels against each GPU."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from gpuprobe.cuda import drivers, toolkits
from gpuprobe.cuda.capabilities import capability, runs_on
from gpuprobe.cuda.cover import Cover, cover
from gpuprobe.model.cuda import CudaNeeds, GpuCode, arch_names
from gpuprobe.model.finding import Finding, NotChecked, Outcome, Rule, Severity, Topic
from gpuprobe.model.host import Driver, Host
from gpuprobe.model.importance import Importance


class _Device(NamedTuple):
    number: int
    label: str
    """With the architecture: "H100 (sm_90)"."""

    @property
    def arch(self) -> str:
        return f"sm_{self.number}"


_Covered = list[tuple[GpuCode, Cover]]


def judge_gpus(needs: CudaNeeds, host: Host, *, driver_too_old: bool = False) -> Iterator[Outcome]:
    """With `driver_too_old`, that finding stands for PTX that the driver does not know."""
    if not needs.uses_cuda and not needs.code:
        return
    driver = None if driver_too_old else host.driver
    if not host.gpus:
        why = (
            "the host does not say which GPUs it has"
            if host.gpus is None
            else "no GPU on this host"
        )
        yield NotChecked(Topic.GPUS, f"{why}; try --gpu")
        yield from _on_any_gpu(needs.code, driver)
    elif not needs.code and not needs.unread:
        yield NotChecked(
            Topic.GPUS, "the build has no precompiled kernels outside NVIDIA's libraries"
        )
    devices: dict[int, _Device] = {}
    for gpu in (host.gpus or ()) if needs.code else ():
        if gpu.capability is None:
            yield NotChecked(
                Topic.GPUS, f"the compute capability of {gpu.name} is not known; try --gpu"
            )
        else:
            arch = f"sm_{gpu.capability}"
            label = arch if gpu.name in (arch, "") else f"{gpu.name} ({arch})"
            devices.setdefault(gpu.capability, _Device(gpu.capability, label))
    for device in devices.values():
        yield from _on_gpu(needs.code, device, driver)


def _on_any_gpu(codes: tuple[GpuCode, ...], driver: Driver | None) -> Iterator[Finding]:
    """A file with nothing but PTX depends on the driver's compiler whatever the GPU."""
    newest = drivers.newest_ptx(driver) if driver else None
    covered = [(code, cover(code, max(code.counts()).number, newest)) for code in codes]
    failing = [
        (code, fit)
        for code, fit in covered
        if fit.too_new and not fit.running and all(arch.ptx for arch in code.counts())
    ]
    if failing and driver:
        yield _ptx_too_new(failing, covered, None, driver)


def _on_gpu(
    codes: tuple[GpuCode, ...], device: _Device, driver: Driver | None
) -> Iterator[Outcome]:
    newest = drivers.newest_ptx(driver) if driver else None
    covered = [(code, cover(code, device.number, newest)) for code in codes]
    if capability(device.number) is None:
        if any(device.number not in {arch.number for arch in code.common()} for code in codes):
            yield NotChecked(Topic.GPUS, f"{device.label} is not in gpuprobe's tables")
        return
    absent: _Covered = []
    for code, fit in covered:
        if fit.running or fit.too_new:
            continue
        if any(runs_on(arch, device.number) for arch in code.unlinked):
            yield NotChecked(
                f"{_name(code)} on {device.label}",
                "only its relocatable code fits, which would have to be linked at run time",
            )
        else:
            absent.append((code, fit))
    for package in dict.fromkeys(code.package for code, _ in absent):
        yield _no_code([each for each in absent if each[0].package == package], covered, device)
    too_new = [(code, fit) for code, fit in covered if fit.too_new and not fit.running]
    if too_new and driver:
        yield _ptx_too_new(too_new, covered, device, driver)
    if partial := [(c, fit) for c, fit in covered if fit.running and (fit.absent or fit.too_new)]:
        yield _partial(partial, device)
    if compiled := [
        (c, fit) for c, fit in covered if fit.compiled and not (fit.absent or fit.too_new)
    ]:
        yield _compiled(compiled, device)


def _severity(code: GpuCode, covered: _Covered) -> Severity:
    if code.standing is Importance.SECONDARY:
        return Severity.NOTE
    running = [
        other
        for other, fit in covered
        if fit.running
        and other.package == code.package
        and other.standing is not Importance.SECONDARY
    ]
    if code.standing is Importance.REQUIRED or not running:
        return Severity.ERROR
    # Packages keep kernels for single generations in modules that they can do without, and
    # some choose among builds of one library: libk_cuda126.so, libk_cuda130.so.
    variant = any(
        re.sub(r"\d", "", other.file) == re.sub(r"\d", "", code.file) for other in running
    )
    return Severity.NOTE if variant else Severity.WARNING


def _gravest(failing: _Covered, covered: _Covered) -> tuple[Severity, GpuCode, Cover]:
    ranked = ((_severity(code, covered), code, fit) for code, fit in failing)
    return min(ranked, key=lambda each: each[0].rank)


def _no_code(failing: _Covered, covered: _Covered, device: _Device) -> Finding:
    severity, code, _ = _gravest(failing, covered)
    has = " ".join(code.architectures())
    lacks = "" if any(arch.ptx for arch in code.counts()) else ", and no PTX"
    symptom = '"no kernel image is available for execution on the device"'
    when = "at the first launch" if severity is Severity.ERROR else "if its kernels are used"
    return Finding(
        Rule.GPU_UNSUPPORTED,
        severity,
        code.file,
        device.arch,
        f"{_name(code)} has no code for {device.label}: it is built for {has}{lacks}",
        f"rebuild {_how(code, device)}, or install such a build",
        _details(failing, code, device),
        (
            ("needs", f"code for {device.label}"),
            ("but", f"it has {has}{lacks}"),
            ("says", f"{symptom}, {when}"),
        ),
    )


def _ptx_too_new(
    failing: _Covered, covered: _Covered, device: _Device | None, driver: Driver
) -> Finding:
    severity, code, fit = _gravest(failing, covered)
    isa = fit.ptx.isa if fit.ptx else None
    release = toolkits.release_for_ptx(isa) if isa else None
    upgrade = (
        f"upgrade the driver to {release.driver} or newer" if release else "upgrade the driver"
    )
    label = device.label if device else "any GPU"
    limit = f"{drivers.describe(driver)} compiles PTX up to {drivers.newest_ptx(driver)}"
    return Finding(
        Rule.PTX_TOO_NEW,
        severity,
        code.file,
        device.arch if device else f"PTX {isa}",
        f"{_name(code)} has only PTX {isa} for {label}, and {limit}",
        f"{upgrade}, or rebuild with machine code for {device.arch if device else 'the GPU'}",
        {
            **_details(failing, code, device),
            "ptx": str(isa),
            "minimum_driver": release and str(release.driver),
        },
        (
            ("needs", f"a driver that compiles PTX {isa}: it has no machine code for {label}"),
            ("but", limit),
            ("says", '"the provided PTX was compiled with an unsupported toolchain"'),
        ),
    )


def _partial(partial: _Covered, device: _Device) -> Finding:
    code, fit = partial[0]
    lacking = fit.absent + fit.too_new
    what = "no code" if fit.absent else "only PTX that is too new for the driver"
    return Finding(
        Rule.GPU_UNSUPPORTED if fit.absent else Rule.PTX_TOO_NEW,
        Severity.NOTE,
        code.file,
        device.arch,
        f"{lacking} of the {code.total} source files in {_name(code)} "
        f"{'has' if lacking == 1 else 'have'} {what} for {device.label}",
        f"none if those kernels are for other GPUs; else rebuild {_how(code, device)}",
        _details(partial, code, device),
    )


def _compiled(compiled: _Covered, device: _Device) -> Finding:
    code, fit = compiled[0]
    isa = fit.ptx.isa if fit.ptx else None
    release = toolkits.release_for_ptx(isa) if isa else None
    share = "runs" if not fit.native else "runs in part"
    return Finding(
        Rule.GPU_UNSUPPORTED,
        Severity.NOTE,
        code.file,
        device.arch,
        f"{_name(code)} {share} on {device.label} by JIT: at the first launch the driver compiles "
        f"its PTX {isa}" + (f", which takes driver {release.driver} or newer" if release else ""),
        f"to avoid the delay, rebuild {_how(code, device)}",
        {**_details(compiled, code, device), "ptx": str(isa)},
    )


def _how(code: GpuCode, device: _Device) -> str:
    row = capability(device.number)
    toolkit = ""
    if row and row.until and code.toolkit and code.toolkit > row.until:
        toolkit = f" with CUDA {row.until} or older"
    elif row and code.toolkit and code.toolkit < row.since:
        toolkit = f" with CUDA {row.since} or newer"
    listed = f"{device.number // 10}.{device.number % 10}"
    return (
        f"for {device.arch}{toolkit} (add {listed} to TORCH_CUDA_ARCH_LIST or "
        f"cudaCapabilities, or {device.number} to CMAKE_CUDA_ARCHITECTURES)"
    )


def _details(affected: _Covered, code: GpuCode, device: _Device | None) -> dict[str, Any]:
    return {
        "files": sorted(each.file for each, _ in affected),
        "gpu": device and device.arch,
        "architectures": code.architectures(),
        "all_architectures": arch_names(code.counts()),
    }


def _name(code: GpuCode) -> str:
    return os.path.basename(code.file)
