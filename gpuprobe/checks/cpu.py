"""`cpu-level`: one finding for each package that needs more than the CPU has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpuprobe.model.cpu import Basis, CpuFacts, CpuNeed
from gpuprobe.model.finding import NotChecked, Outcome, Severity, Topic
from gpuprobe.model.host import Host
from gpuprobe.model.importance import Importance
from gpuprobe.model.options import Options


def judge_cpu(facts: CpuFacts, host: Host, options: Options) -> Iterator[Outcome]:
    yield from facts.not_checked
    if host.cpu is None:
        if facts.native or facts.needs:
            yield NotChecked(Topic.CPU, "the host's x86-64 features are not known; try --cpu")
        return
    yield from judge_needs(facts.needs, host)
    if facts.openblas and (forced := host.environment.get("OPENBLAS_CORETYPE")):
        from gpuprobe.checks.cpu_findings import forced_kernels

        yield from forced_kernels(facts.openblas, forced, host.cpu)


def judge_needs(needs: Iterable[CpuNeed], host: Host) -> Iterator[Outcome]:
    """All that can be said without the build's files."""
    cpu = host.cpu
    packages: dict[str, list[CpuNeed]] = {}
    for need in needs:
        if cpu and need.unmet(cpu.features):
            packages.setdefault(need.package or need.file, []).append(need)
    for unmet in packages.values():
        from gpuprobe.checks.cpu_findings import lacking_features

        assert cpu
        unmet.sort(key=_gravity)
        worst = severity_of(unmet[0])
        yield lacking_features(worst, unmet, [n for n in unmet if severity_of(n) is worst], cpu)


def severity_of(need: CpuNeed) -> Severity:
    if need.use in (Importance.VARIANT, Importance.UNUSED):
        return Severity.NOTE
    # No `try` catches a signal, but the loader's refusal of a declared level is an exception.
    signals = need.basis is Basis.MUST and not need.raises
    fatal = need.use is Importance.REQUIRED or (need.use is Importance.ATTEMPTED and signals)
    return Severity.ERROR if need.basis.certain and fatal else Severity.WARNING


def _gravity(need: CpuNeed) -> tuple[int, int, int, int]:
    basis, use = list(Basis).index(need.basis), list(Importance).index(need.use)
    return severity_of(need).rank, basis, use, len(need.chain)
