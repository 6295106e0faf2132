"""Runs the rules of the driver, GPU code and toolkits, each stage only where it has a subject."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.checks.registry import Stage, run
from gpuprobe.gpu.records import CudaFacts, Reached
from gpuprobe.model.cuda import CudaNeeds, Flavour
from gpuprobe.model.driver_stack import LIBCUDA, NVML
from gpuprobe.model.finding import Finding, NotChecked, Rule, Severity, Topic
from gpuprobe.model.host import Host, has_only_amd_gpus
from gpuprobe.model.options import Options


def judge_cuda(facts: CudaFacts, host: Host, options: Options) -> Iterator[Result]:
    yield from facts.not_checked
    yield from judge_searches(facts, host)
    if host.driver and host.driver.libraries is None and not host.live:
        assumed = {each.name for each in facts.searches if each.reached is Reached.DRIVER}
        for name in sorted(assumed - {LIBCUDA, NVML}):
            yield NotChecked(
                f"whether the driver has {name}", "the profile does not list its parts"
            )
    if host.driver and any(each.reached is Reached.COPY for each in facts.searches):
        from gpuprobe.checks.gpu.driver_mismatch import driver_in_use

        host = replace(host, driver=driver_in_use(facts.searches, host.driver))
    consumers = [each.file for search in facts.searches for each in search.consumers if each.file]
    yield from judge_needs(facts.needs, host, options, [*consumers, *facts.opened_from_python])
    yield from defects(facts)


def judge_searches(facts: CudaFacts, host: Host) -> Iterator[Result]:
    """Those that do not end at the host's driver."""
    yield from _searches(facts, host)
    copies = [search for search in facts.searches if search.reached is Reached.COPY]
    if copies and host.driver:
        yield from run(Stage.DRIVER_COPIES, copies, host.driver, host.gpus)


def judge_needs(
    needs: CudaNeeds, host: Host, options: Options, consumers: Sequence[str] = ()
) -> Iterator[Result]:
    """All that can be said without the build's files. `consumers` load the driver."""
    if options.expect is not None or options.expect_arch is not None or options.require_gpu:
        yield from run(Stage.EXPECTATION, needs, options)
    for file, reason in needs.unread:
        yield NotChecked(f"the GPU code of {file.rpartition('/')[2]}", reason)
    vendor = _sole_vendor(host)
    stray = vendor and needs.only_for(Flavour.ROCM if vendor is Flavour.CUDA else Flavour.CUDA)
    if vendor and stray:
        yield from _other_vendor(needs, host, vendor, options.require_gpu, consumers)
        if not needs.only_for(vendor):
            return
    if vendor is Flavour.ROCM or (needs.uses_rocm and vendor is None):
        yield from _on_amd(needs, host, options.require_gpu)
    if vendor is not Flavour.ROCM and (needs.uses_cuda or not needs.platform):
        yield from _on_nvidia(needs, host, options.require_gpu, consumers)


def _sole_vendor(host: Host) -> Flavour | None:
    """What all of a host's GPUs run, where it has some."""
    if host.gpus and not host.amd_gpus:
        return Flavour.CUDA
    return Flavour.ROCM if has_only_amd_gpus(host) else None


def _other_vendor(
    needs: CudaNeeds, host: Host, vendor: Flavour, require_gpu: bool, consumers: Sequence[str]
) -> Iterator[Result]:
    from gpuprobe.checks.gpu.other_vendor import other_vendor

    effects = run(Stage.DRIVER, needs, host, require_gpu, consumers) if needs.uses_cuda else ()
    lack = [r for r in effects if isinstance(r, Diagnostic) and r.rule is Rule.DRIVER_MISSING]
    yield other_vendor(needs, host, vendor, require_gpu, lack if vendor is Flavour.ROCM else ())
    if not needs.only_for(vendor):
        yield Topic.DRIVER_VERSION.not_checked("the host's GPUs are from another vendor")


def _on_amd(needs: CudaNeeds, host: Host, require_gpu: bool) -> Iterator[Result]:
    if needs.platform or require_gpu:
        yield from run(Stage.AMD_DEVICES, host, require_gpu)
    if needs.platform:
        yield from run(Stage.AMD_KERNELS, needs, host)


def _on_nvidia(
    needs: CudaNeeds, host: Host, require_gpu: bool, consumers: Sequence[str]
) -> Iterator[Result]:
    if needs.uses_cuda or needs.code or consumers or require_gpu:
        results = list(run(Stage.DRIVER, needs, host, require_gpu, consumers))
        yield from results
        # A driver that is too old is the cause of any PTX that it does not know, too.
        errors = (r for r in results if isinstance(r, Diagnostic) and r.severity is Severity.ERROR)
        if any(each.rule is Rule.DRIVER_TOO_OLD for each in errors):
            host = replace(host, driver=None)
        if needs.uses_cuda or needs.code:
            yield from run(Stage.KERNELS, needs, host)


def defects(facts: CudaFacts) -> Iterator[Result]:
    """What is wrong with the build's toolkits on any host."""
    if facts.mixes:
        yield from run(Stage.MIXES, facts.mixes)
    if facts.needs.components or facts.cudnn_parts:
        yield from run(Stage.COMPONENTS, facts)


def search_findings(facts: CudaFacts, host: Host) -> list[Finding]:
    """Where the searches for the driver end badly on this host."""
    return [each.finding() for each in _searches(facts, host)]


def _searches(facts: CudaFacts, host: Host) -> Iterator[Diagnostic]:
    harmless = (Reached.DRIVER, Reached.COPY, *(() if host.driver else (Reached.NOTHING,)))
    if facts.without_driver_path or any(each.reached not in harmless for each in facts.searches):
        yield from run(Stage.DRIVER_SEARCHES, facts, host.driver)
