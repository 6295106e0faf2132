"""Gathers what the rules of the driver, GPU code and the toolkit judge."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuprobe.analysis.cuda.relevance import driver_entries, has_gpu_files
from gpuprobe.model.options import Options

if TYPE_CHECKING:
    from gpuprobe.analysis.loading import Loading
    from gpuprobe.cuda.records import CudaFacts


def validate_options(options: Options) -> None:
    """Raises `InputError` for a bad `--expect` or `--expect-arch`."""
    if options.expect is not None or options.expect_arch is not None:
        from gpuprobe.cuda.expectation import parse_expectation

        parse_expectation(options)


def concerns_gpus(loading: Loading) -> bool:
    """Where it does not, there is nothing to gather or judge, and none of that need be imported."""
    options = loading.options
    stated = options.expect is not None or options.expect_arch is not None
    return stated or options.require_gpu or has_gpu_files(loading)


def gather_cuda(loading: Loading, *, complete: bool = False) -> CudaFacts:
    """Only with `complete` do the needs hold for any host: without it, what cannot change the
    verdict on this one is left out, and a file that works here counts as required."""
    from gpuprobe.cuda.records import CudaFacts
    from gpuprobe.model.cuda import CudaNeeds

    if loading.options.expect is None and not has_gpu_files(loading):
        return CudaFacts(CudaNeeds())
    from gpuprobe.analysis.cuda import components, cudnn, driver, mixes
    from gpuprobe.analysis.cuda.needs import gather_needs
    from gpuprobe.analysis.cuda.users import GpuFiles

    files = GpuFiles(loading)
    needs = gather_needs(files, complete=complete)
    searches, without_driver_path = driver.gather_searches(files)
    return CudaFacts(
        needs,
        searches,
        without_driver_path,
        mixes.gather_mixes(files),
        cudnn.split_cudnn(files),
        components.nccl_headers(needs.components),
        components.lacking_nccl(files, needs.components),
        tuple((c.file, loading.origin(c.file)) for c in needs.components if c.file and c.outdated),
        driver_entries(loading),
    )
