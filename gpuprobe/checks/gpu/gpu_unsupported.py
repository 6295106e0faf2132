"""`gpu-unsupported`: a build has no kernels for a GPU, or the driver has dropped that GPU."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.checks.gpu.driver_too_old import stated_gpus
from gpuprobe.checks.gpu.nvidia_libraries import judge_libraries
from gpuprobe.checks.gpu.standing import severity_of
from gpuprobe.fixes.actions import ANOTHER_BUILD, Manual
from gpuprobe.gpu.nvidia import drivers, toolkits
from gpuprobe.gpu.nvidia.capabilities import Cover, capability, cover, runs_on
from gpuprobe.model.cuda import CudaNeeds, GpuCode, arch_names
from gpuprobe.model.finding import NotChecked, Rule, Severity, Topic
from gpuprobe.model.host import Host

if TYPE_CHECKING:
    from gpuprobe.model.machine import Machine


class Device(NamedTuple):
    """One of the host's GPUs, for all that have its compute capability."""

    number: int
    label: str
    """With the architecture: "H100 (sm_90)"."""

    @property
    def arch(self) -> str:
        return f"sm_{self.number}"


Covered = list[tuple[GpuCode, Cover]]


def judge_kernels(needs: CudaNeeds, host: Host) -> Iterator[Result]:
    version = host.driver.version if host.driver else None
    for gpu, row in stated_gpus(needs, host):
        if version and row.last_driver and version.major > row.last_driver:
            arch, message = f"sm_{row.number}", f"driver {version} no longer supports {gpu}"
            fix = Manual(f"use a driver of branch {row.last_driver} or older with this GPU")
            yield Diagnostic(Rule.GPU_UNSUPPORTED, Severity.WARNING, "", arch, message, [fix])
    yield from map(Topic.GPUS.not_checked, _unknowns(needs, host))
    for device, covered in coverage(needs, host):
        yield from _on_gpu(covered, device)
        # A package with no code of its own for the GPU is replaced together with its libraries.
        absent = (code for code, fit in covered if not (fit.running or fit.too_new))
        failed = {code.package for code in absent if _severity(code, covered) is Severity.ERROR}
        if libraries := [each for each in needs.libraries if each.package not in failed]:
            yield from judge_libraries(libraries, device.number, device.label)


def judge_amd_kernels(needs: CudaNeeds, host: Host) -> Iterator[Result]:
    from gpuprobe.checks.gpu.amd_kernels import judge

    return judge(needs, host)


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Result]:
    if machine.host.amd_gpus:
        from gpuprobe.checks.gpu.amd_override import judge_overrides

        yield from judge_overrides(machine.host)


def _unknowns(needs: CudaNeeds, host: Host) -> Iterator[str]:
    if host.gpus is None:
        yield "the host does not say which GPUs it has; try --gpu"
    elif not host.gpus:
        yield "no GPU on this host; try --gpu"
    elif needs.code:
        for name in (gpu.name for gpu in host.gpus if gpu.capability is None):
            yield f"the compute capability of {name} is not known; try --gpu"
    elif not needs.unread:
        yield "the build has no precompiled kernels outside NVIDIA's libraries"


def coverage(needs: CudaNeeds, host: Host) -> Iterator[tuple[Device, Covered]]:
    """Each kind of GPU, with how much of each file it can run."""
    newest = drivers.newest_ptx(host.driver) if host.driver else None
    seen = set()
    for gpu in host.gpus or ():
        if (number := gpu.capability) is not None and number not in seen:
            seen.add(number)
            arch = f"sm_{number}"
            device = Device(number, arch if gpu.name in (arch, "") else f"{gpu.name} ({arch})")
            yield device, [(code, cover(code, number, newest)) for code in needs.code]


def _on_gpu(covered: Covered, device: Device) -> Iterator[Result]:
    if capability(device.number) is None:
        if any(device.number not in {a.number for a in code.common()} for code, _ in covered):
            yield Topic.GPUS.not_checked(f"{device.label} is not in gpuprobe's tables")
        return
    absent: Covered = []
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
    if (partial := partly_covered(covered)) and partial[0][1].absent:
        yield describe_partial(Rule.GPU_UNSUPPORTED, "no code", partial, device)
    if compiled := [(c, f) for c, f in covered if f.compiled and not (f.absent or f.too_new)]:
        yield _compiled(compiled, device)


def partly_covered(covered: Covered) -> Covered:
    """The first of these files decides which rule reports them all."""
    return [(code, fit) for code, fit in covered if fit.running and (fit.absent or fit.too_new)]


def _severity(code: GpuCode, covered: Covered) -> Severity:
    return severity_of(code, (other for other, fit in covered if fit.running))


def gravest_file(failing: Covered, covered: Covered) -> tuple[Severity, GpuCode, Cover]:
    ranked = ((_severity(code, covered), code, fit) for code, fit in failing)
    return min(ranked, key=lambda each: each[0].rank)


def _no_code(failing: Covered, covered: Covered, device: Device) -> Diagnostic:
    severity, code, _ = gravest_file(failing, covered)
    has = " ".join(code.architectures())
    lacks = "" if any(arch.ptx for arch in code.counts()) else ", and no PTX"
    symptom = '"no kernel image is available for execution on the device"'
    when = "at the first launch" if severity is Severity.ERROR else "if its kernels are used"
    message = f"{_name(code)} has no code for {device.label}: it is built for {has}{lacks}"
    if code.feature:
        message += f"; {code.feature} will fail"
    fixes = [Manual(f"rebuild {_how(code, device)}"), ANOTHER_BUILD]
    details = code_details(failing, code, device)
    evidence = (
        ("needs", f"code for {device.label}"),
        ("but", f"it has {has}{lacks}"),
        *([("fails", code.feature)] if code.feature else []),
        ("says", f"{symptom}, {when}"),
    )
    return Diagnostic(
        Rule.GPU_UNSUPPORTED, severity, code.file, device.arch, message, fixes, details, evidence
    )


def describe_partial(rule: Rule, what: str, partial: Covered, device: Device) -> Diagnostic:
    code, fit = partial[0]
    lacking = fit.absent + fit.too_new
    share = f"{lacking} of the {code.total} source files in {_name(code)}"
    message = f"{share} {'has' if lacking == 1 else 'have'} {what} for {device.label}"
    fix = Manual(f"none if those kernels are for other GPUs; else rebuild {_how(code, device)}")
    details = code_details(partial, code, device)
    return Diagnostic(rule, Severity.NOTE, code.file, device.arch, message, [fix], details)


def _compiled(compiled: Covered, device: Device) -> Diagnostic:
    code, fit = compiled[0]
    release = toolkits.release_for_ptx(fit.isa) if fit.isa else None
    takes = f", which takes driver {release.driver} or newer" if release else ""
    return Diagnostic(
        Rule.GPU_UNSUPPORTED,
        Severity.NOTE,
        code.file,
        device.arch,
        f"{_name(code)} {'runs in part' if fit.native else 'runs'} on {device.label} by JIT: "
        f"at the first launch the driver compiles its PTX {fit.isa}{takes}",
        [Manual(f"to avoid the delay, rebuild {_how(code, device)}")],
        {**code_details(compiled, code, device), "ptx": str(fit.isa)},
    )


def _name(code: GpuCode) -> str:
    return os.path.basename(code.file)


def _how(code: GpuCode, device: Device) -> str:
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


def code_details(affected: Covered, code: GpuCode, device: Device | None) -> dict[str, Any]:
    return {
        "files": sorted(each.file for each, _ in affected),
        "gpu": device and device.arch,
        "architectures": code.architectures(),
        "all_architectures": arch_names(code.counts()),
    }
