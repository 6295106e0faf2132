"""Gathers what the rules of the driver, GPU code and the toolkit judge.

Every check asks whether its build concerns GPUs, so the rest is imported only if it does.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING

from gpuprobe.gpu.nvidia.driver_names import is_driver_library
from gpuprobe.gpu.traits import Traits
from gpuprobe.model.options import Options
from gpuprobe.resolve.gaps import further_gaps
from gpuprobe.resolve.gpu.frameworks import cpu_frameworks, with_cpu_frameworks
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.gpu.records import CudaFacts
    from gpuprobe.model.cuda import DriverNeed


def validate_options(options: Options) -> None:
    """Raises `InputError` for a bad `--expect` or `--expect-arch`."""
    if options.expect is not None or options.expect_arch is not None:
        from gpuprobe.gpu.expectation import parse_expectation

        parse_expectation(options)


def concerns_gpus(resolution: Resolution) -> bool:
    options = resolution.options
    stated = options.expect is not None or options.expect_arch is not None
    return (
        stated
        or options.require_gpu
        or bool(cpu_frameworks(resolution))
        or _has_gpu_files(resolution)
    )


def gather_cuda(resolution: Resolution, *, complete: bool = False) -> CudaFacts:
    """Only with `complete` do the needs hold for any host: without it, what cannot change the
    verdict on this one is left out, and a file that works here counts as required."""
    from gpuprobe.gpu.records import CudaFacts
    from gpuprobe.model.cuda import CudaNeeds

    if resolution.options.expect is None and not _has_gpu_files(resolution):
        return CudaFacts(with_cpu_frameworks(CudaNeeds(), resolution))
    from gpuprobe.resolve.gpu import components, cudnn, driver_searches, mixes
    from gpuprobe.resolve.gpu.needs import gather_needs
    from gpuprobe.resolve.gpu.users import GpuFiles

    files = GpuFiles(resolution)
    needs = with_cpu_frameworks(gather_needs(files, complete=complete), resolution)
    searches, without_driver_path = driver_searches.DriverSearches(files).gather()
    outdated = (each.file for each in needs.components if each.file and each.outdated)
    return CudaFacts(
        needs,
        searches,
        without_driver_path,
        mixes.gather_mixes(files),
        tuple(cudnn.split_cudnn(files)),
        tuple(components.nccl_headers(files, needs.components)),
        components.lacking_nccl(files, needs.components),
        tuple((file, resolution.origin(file)) for file in outdated),
        _driver_entries(resolution),
        tuple(further_gaps(resolution, files.caveats)),
        files.weighed,
    )


class SharedCuda:
    """`gather_cuda` for hosts that differ only in their driver's version."""

    def __init__(self) -> None:
        self._weighed: tuple[DriverNeed, ...] | None = None
        self._facts: dict[Hashable, CudaFacts] = {}

    def gather(self, resolution: Resolution) -> CudaFacts:
        if not self._facts:
            first = gather_cuda(resolution)
            self._weighed = first.weighed
            self._facts[self._key(resolution)] = first
        if (key := self._key(resolution)) not in self._facts:
            self._facts[key] = gather_cuda(resolution)
        return self._facts[key]

    def _key(self, resolution: Resolution) -> Hashable:
        if self._weighed is None:
            return None
        from gpuprobe.resolve.gpu.needs import driver_limits

        return driver_limits(self._weighed, resolution.host.driver)


def _has_gpu_files(resolution: Resolution) -> bool:
    traits = resolution.caches.traits
    return bool(_driver_entries(resolution)) or any(
        traits[elf].is_vendor_library
        or any(map(is_driver_library, elf.needed))
        or uses_gpu(resolution, traits[elf], resolution.path_of(elf))
        for elf in resolution.files
    )


def _driver_entries(resolution: Resolution) -> tuple[str, ...]:
    """The driver's libraries that Python code opens itself."""
    opened = (entry for entry in resolution.entries if entry.answer and entry.answer.chain)
    return tuple(e.path for e in opened if is_driver_library(e.path.rpartition("/")[2]))


def uses_gpu(resolution: Resolution, traits: Traits, path: str) -> bool:
    """A library of the system counts only for kernels of its own."""
    return (traits.uses_cuda or traits.uses_rocm) and bool(
        traits.code_size or resolution.owns(path)
    )
