"""Gathers what the rules of the driver, GPU code and the toolkit judge."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuprobe.model.options import Options
from gpuprobe.resolve.gpu.relevance import driver_entries, has_gpu_files

if TYPE_CHECKING:
    from gpuprobe.cuda.records import CudaFacts
    from gpuprobe.resolve.resolution import Resolution


def validate_options(options: Options) -> None:
    """Raises `InputError` for a bad `--expect` or `--expect-arch`."""
    if options.expect is not None or options.expect_arch is not None:
        from gpuprobe.cuda.expectation import parse_expectation

        parse_expectation(options)


def concerns_gpus(resolution: Resolution) -> bool:
    """Where it does not, there is nothing to gather or judge, and none of that need be imported."""
    options = resolution.options
    stated = options.expect is not None or options.expect_arch is not None
    return stated or options.require_gpu or has_gpu_files(resolution)


def gather_cuda(resolution: Resolution, *, complete: bool = False) -> CudaFacts:
    """Only with `complete` do the needs hold for any host: without it, what cannot change the
    verdict on this one is left out, and a file that works here counts as required."""
    from gpuprobe.cuda.records import CudaFacts
    from gpuprobe.model.cuda import CudaNeeds

    if resolution.options.expect is None and not has_gpu_files(resolution):
        return CudaFacts(CudaNeeds())
    from gpuprobe.resolve.gpu import components, cudnn, driver_searches, mixes
    from gpuprobe.resolve.gpu.needs import gather_needs
    from gpuprobe.resolve.gpu.users import GpuFiles

    files = GpuFiles(resolution)
    needs = gather_needs(files, complete=complete)
    searches, without_driver_path = driver_searches.gather_searches(files)
    return CudaFacts(
        needs,
        searches,
        without_driver_path,
        mixes.gather_mixes(files),
        cudnn.split_cudnn(files),
        components.nccl_headers(files, needs.components),
        components.lacking_nccl(files, needs.components),
        tuple(
            (c.file, resolution.origin(c.file)) for c in needs.components if c.file and c.outdated
        ),
        driver_entries(resolution),
    )
