"""Whether a row of the table suits a host. Its GPU code meets the rules that real files do."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator

from packaging.requirements import Requirement

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.gpu import judge_needs
from gpuprobe.fitting.table import Build
from gpuprobe.gpu.nvidia import architectures, toolkits
from gpuprobe.gpu.nvidia.capabilities import capability, cover
from gpuprobe.model import cuda, rocm
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.importance import Importance
from gpuprobe.model.options import Options
from gpuprobe.model.version import Version

GPU_RULES = (Rule.DRIVER_TOO_OLD, Rule.GPU_UNSUPPORTED, Rule.PTX_TOO_NEW)


def suits(build: Build, host: Host) -> bool:
    glibc = host.libc and host.libc.version
    if (host.machine or os.uname().machine) != build.machine:
        return False
    if (host.libc and host.libc.name != "glibc") or (glibc and glibc < Version(build.glibc)):
        return False
    if host.cpu and any(host.cpu.features.isdisjoint(each.split("|")) for each in build.cpu or ()):
        return False
    return _VENDORS[build.vendor](build, host)


def cudnn_bounds(build: Build, hosts: Iterable[Host]) -> Iterator[str]:
    """What keeps an installer from a cuDNN that the build takes and that has dropped a GPU."""
    gpus = {gpu.capability for host in hosts for gpu in host.gpus or () if gpu.capability}
    limits = filter(None, (architectures.limit(cuda.CUDNN, each) for each in gpus))
    dropped = min((each.release for each in limits if each.dropped), default=None)
    if dropped and build.cudnn and "==" not in build.cudnn:
        wanted = Requirement(build.cudnn)
        if wanted.specifier.contains(str(dropped)):
            yield f"{wanted.name}<{dropped}"


def _has_faults(needs: cuda.CudaNeeds, host: Host) -> bool:
    results = judge_needs(needs, host, Options())
    # What names no file is between the host's own driver and GPU.
    faults = (each for each in results if isinstance(each, Diagnostic) and each.file)
    return any(each.rule in GPU_RULES and each.severity is not Severity.NOTE for each in faults)


def _suits_amd(build: Build, host: Host) -> bool:
    if host.driver and not host.amd_gpus:
        return False
    place = build.pin, build.family
    bundles = (rocm.Bundles(tuple(build.code.split()), 1),)
    needs = cuda.CudaNeeds(
        (cuda.Platform(cuda.Flavour.ROCM, Version(build.toolkit), *place),),
        amd_code=(rocm.AmdCode(*place, Importance.REQUIRED, bundles),),
    )
    return not _has_faults(needs, host)


def _suits_nvidia(build: Build, host: Host) -> bool:
    needs = _needs(build)
    if _has_faults(needs, host):
        return False
    numbers = (gpu.capability for gpu in host.gpus or () if gpu.capability)
    return all(cover(needs.code[0], n, None).native or _toolkit_knows(build, n) for n in numbers)


def _toolkit_knows(build: Build, gpu: int) -> bool:
    """PTX reaches any later GPU, but the libraries of its toolkit may not."""
    row, isa = capability(gpu), Version.parse(build.ptx)
    release = isa and toolkits.release_for_ptx(isa)
    return bool(row and (release.version if release else Version(build.toolkit)) >= row.since)


def _needs(build: Build) -> cuda.CudaNeeds:
    toolkit, place = Version(build.toolkit), (build.pin, build.family, Importance.REQUIRED)
    drivers = [
        cuda.DriverNeed(*place, cuda.Cause.RUNTIME, toolkit, toolkits.minimum_driver(toolkit))
    ]
    if build.zstd:
        first = toolkits.release_for_zstd()
        drivers.append(cuda.DriverNeed(*place, cuda.Cause.ZSTD, first.version, first.driver))
    targets = tuple(
        cuda.Target(
            cuda.Arch(int(number), suffix, kind == "compute"),
            Version.parse(build.ptx) if kind == "compute" else None,
        )
        for kind, number, suffix in re.findall(r"(sm|compute)_(\d+)(\w?)", build.code)
    )
    oldest = [Version(each) for each in re.findall(r"[=>~]=([\d.]*\d)", build.cudnn)]
    return cuda.CudaNeeds(
        (cuda.Platform(cuda.Flavour.CUDA, toolkit, *place[:2]),),
        tuple(drivers),
        (cuda.GpuCode(*place, (cuda.Containers(targets, 1),), toolkit),),
        libraries=tuple(cuda.NvidiaLibrary(cuda.CUDNN, each, *place) for each in oldest),
    )


_VENDORS: dict[str, Callable[[Build, Host], bool]] = {
    "amd": _suits_amd,
    "nvidia": _suits_nvidia,
    "none": lambda build, host: True,
}
