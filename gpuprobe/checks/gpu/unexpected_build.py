"""`unexpected-build`: a build that silently lost CUDA passes every other check."""

import os
from collections.abc import Iterator
from typing import Any

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.checks.gpu.cpu_builds import cpu_builds, is_auxiliary
from gpuprobe.fixes.actions import Manual
from gpuprobe.gpu.expectation import Expectation, parse_expectation
from gpuprobe.gpu.libraries import knows_minor
from gpuprobe.model.cuda import Arch, CudaNeeds, Flavour, GpuCode, Platform, arch_names
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.options import Options

_SWITCHES = {
    Flavour.CUDA: "cudaSupport, USE_CUDA",
    Flavour.ROCM: "rocmSupport, USE_ROCM",
    Flavour.CPU: "cudaSupport, rocmSupport, USE_CUDA",
}


def judge_expectation(needs: CudaNeeds, options: Options) -> Iterator[Result]:
    expected = parse_expectation(options)
    results = list(_against(expected, needs)) if expected else []
    yield from results
    if options.require_gpu and not (expected and expected.flavour is Flavour.CPU):
        told = [each for each in results if isinstance(each, Diagnostic)]
        for found in cpu_builds(needs, options):
            if not any(
                t.file == found.file and t.severity.rank <= found.severity.rank for t in told
            ):
                yield found


def _against(expected: Expectation, needs: CudaNeeds) -> Iterator[Result]:
    if expected.flavour is Flavour.CPU:
        if needs.platform:
            yield _other_flavour(expected, needs.platform, Severity.ERROR)
        return
    fitting = [each for each in needs.platforms if each.flavour is expected.flavour]
    others = [each for each in needs.platforms if each.package not in {f.package for f in fitting}]
    if not fitting:
        yield _other_flavour(expected, needs.platform or next(iter(others), None), Severity.ERROR)
        return
    lead = fitting[0]
    for other in others:
        if other.flavour is Flavour.CPU and is_auxiliary(other.package):
            yield _other_flavour(expected, other, Severity.NOTE)
            continue
        # What the build itself is counts for more than what it depends on.
        wrong = lead.inherited and not other.inherited
        yield _other_flavour(expected, other, Severity.ERROR if wrong else Severity.WARNING)
        if wrong:
            return
    yield from _version(expected, lead)
    if expected.archs:
        yield from _architectures(expected.archs, needs, lead)
    elif expected.amd_targets:
        yield from _amd_targets(expected.amd_targets, lead)


def _other_flavour(expected: Expectation, found: Platform | None, severity: Severity) -> Diagnostic:
    if found and found.flavour is not Flavour.CPU:
        message = f"{_name(found)} is built for {found}"
    else:
        message = f"{_name(found) if found else 'it'} has no GPU code and links no GPU library"
    return _unexpected(
        found.file if found else "",
        str(expected.flavour),
        f"a {expected.flavour.label} build was expected, but {message}",
        f"install the {expected.flavour.label} build, or check what the build log says it detected "
        f"({_SWITCHES[expected.flavour]})",
        {"expected": str(expected), "found": str(found or Flavour.CPU.label)},
        severity,
    )


def _version(expected: Expectation, found: Platform) -> Iterator[Result]:
    wanted, version = expected.version, found.version
    if wanted is None:
        return
    exact = version and knows_minor(wanted) and knows_minor(version)
    if version and (wanted.major != version.major or (exact and wanted.minor != version.minor)):
        message = f"a build for {expected} was expected, but {_name(found)} is built for {found}"
        fix = f"build with {expected}, or install the build for it"
        details = {"expected": str(expected), "found": str(found)}
        yield _unexpected(found.file, f"{expected.flavour}={wanted}", message, fix, details)
    elif version is None or (knows_minor(wanted) and not exact):
        yield NotChecked(f"--expect {expected.flavour}={wanted}", f"the files show only {found}")


def _architectures(wanted: frozenset[Arch], needs: CudaNeeds, lead: Platform) -> Iterator[Result]:
    codes = [each for each in needs.code if each.inherited == lead.inherited]
    # Of each package, what it cannot do without, or else the file with the most code.
    first = {each.package: each for each in sorted(codes, key=lambda c: c.standing.rank)[::-1]}
    judged = [c for c in codes if c.standing is Importance.REQUIRED or c is first[c.package]]
    judged = [c for c in judged if c.standing is not Importance.SECONDARY] or judged[:1]
    if not judged and not needs.unread:
        names = " ".join(arch_names(wanted))
        message = f"code for {names} was expected, but {_name(lead)} has no kernels at all"
        fix = "check the build log for why nvcc compiled nothing"
        details = {"expected": arch_names(wanted), "missing": arch_names(wanted), "found": []}
        yield _unexpected(lead.file, names, message, fix, details)
    for code in judged:
        yield from _of_file(wanted, code)


def _of_file(wanted: frozenset[Arch], code: GpuCode) -> Iterator[Diagnostic]:
    counts, common = code.counts(), code.common()
    # A few tuned kernels bring their own architectures, whatever list the build was given.
    rare = {a for a in wanted if common and not a.suffix and 0 < 2 * counts[a] < code.total}
    missing = arch_names({arch for arch in wanted if not counts[arch]} | rare)
    name, has = os.path.basename(code.file), " ".join(code.architectures())
    details = {"expected": arch_names(wanted), "missing": missing, "found": code.architectures()}
    if missing:
        few = "".join(
            f"; {a} is in {counts[a]} of its {code.total} source files" for a in sorted(rare)
        )
        yield _unexpected(
            code.file,
            " ".join(missing),
            f"{name} lacks the expected code for {' '.join(missing)}: it has {has}{few}",
            "rebuild with that list in TORCH_CUDA_ARCH_LIST, CMAKE_CUDA_ARCHITECTURES or "
            "cudaCapabilities, and check in the build log that nvcc received it",
            details,
        )
    elif extra := " ".join(arch_names(common - wanted)):
        message = f"{name} has all the expected code, and {extra} besides"
        fix = "none; leaving those out makes it smaller"
        yield _unexpected(code.file, extra, message, fix, details, Severity.NOTE)


def _amd_targets(wanted: frozenset[str], found: Platform) -> Iterator[Result]:
    has = {*found.amd_targets, *(each.partition(":")[0] for each in found.amd_targets)}
    if not has:
        yield NotChecked("--expect-arch", f"{_name(found)} does not list its AMD architectures")
    elif missing := sorted(wanted - has):
        names, built = " ".join(missing), " ".join(found.amd_targets)
        message = f"{_name(found)} lacks the expected code for {names}: it has {built}"
        fix = "rebuild with that list in PYTORCH_ROCM_ARCH or GPU_TARGETS"
        details = {"expected": sorted(wanted), "missing": missing, "found": list(found.amd_targets)}
        yield _unexpected(found.file, names, message, fix, details)


def _name(platform: Platform) -> str:
    return platform.package or os.path.basename(platform.file)


def _unexpected(
    file: str,
    subject: str,
    message: str,
    fix: str,
    details: dict[str, Any],
    severity: Severity = Severity.ERROR,
) -> Diagnostic:
    return Diagnostic(
        Rule.UNEXPECTED_BUILD, severity, file, subject, message, [Manual(fix)], details
    )
