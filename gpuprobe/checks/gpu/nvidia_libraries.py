"""The part of `gpu-unsupported` that judges NVIDIA's own libraries."""

from collections.abc import Iterator, Sequence

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import ANOTHER_BUILD, Manual
from gpuprobe.gpu.nvidia import architectures
from gpuprobe.gpu.nvidia.capabilities import cover
from gpuprobe.model.cuda import GpuCode, NvidiaLibrary
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.importance import Importance


def judge_libraries(libraries: Sequence[NvidiaLibrary], gpu: int, label: str) -> Iterator[Result]:
    """One result for each release of a product, however many files it has."""
    releases: dict[object, list[NvidiaLibrary]] = {}
    for each in sorted(libraries, key=lambda each: each.standing.rank):
        releases.setdefault((each.name, each.version, each.code), []).append(each)
    for group in releases.values():
        library = group[0]
        if library.code and not cover(library.code, gpu, None).running:
            yield _without_code(library, library.code, gpu, label)
        elif limit := architectures.limit(library.name, gpu):
            excluded = limit.excludes(library.version)
            if excluded is None:
                why = f"that changes at {limit.release}, and its release is not known"
                yield NotChecked(f"whether {library.name} runs on {label}", why)
            elif excluded:
                yield _unsupported(group, limit, gpu, label)


def _unsupported(
    group: list[NvidiaLibrary], limit: architectures.Limit, gpu: int, label: str
) -> Diagnostic:
    library, name = group[0], group[0].name
    if limit.dropped:
        state, wanted = f"{name} dropped it in {limit.release}", f"older than {limit.release}"
    else:
        state, wanted = f"{name} added it in {limit.release}", f"of {limit.release} or newer"
    required = library.standing is Importance.REQUIRED
    user = f", which {library.package} uses," if library.package else ""
    has = f"{library.package or 'the build'} uses {_release(library)}"
    return Diagnostic(
        Rule.GPU_UNSUPPORTED,
        Severity.ERROR if required else Severity.WARNING,
        library.file,
        f"sm_{gpu}",
        f"{_release(library)}{user} does not run on {label}: {state}",
        [Manual(f"install a {name} {wanted}, and a build that is made for it")],
        _details(group, gpu),
        (("needs", f"a {name} that runs on {label}"), ("but", f"{has}, and {state}")),
    )


def _without_code(library: NvidiaLibrary, code: GpuCode, gpu: int, label: str) -> Diagnostic:
    """A warning at most, since NVIDIA's libraries also keep kernels outside their fat binary."""
    has = code.architectures()
    rebuild = (
        f"rebuild {library.name} for sm_{gpu} (add {gpu // 10}.{gpu % 10} to cudaCapabilities, or "
        f"-gencode=arch=compute_{gpu},code=sm_{gpu} to NVCC_GENCODE)"
    )
    return Diagnostic(
        Rule.GPU_UNSUPPORTED,
        Severity.WARNING,
        library.file,
        f"sm_{gpu}",
        f"{_release(library)} shows no code for {label}: it is built for {' '.join(has)}, "
        "so expect its calls to fail there",
        [Manual(rebuild), ANOTHER_BUILD],
        {**_details([library], gpu), "architectures": has},
    )


def _release(library: NvidiaLibrary) -> str:
    return f"{library.name} {library.version}" if library.version else library.name


def _details(group: list[NvidiaLibrary], gpu: int) -> dict[str, object]:
    return {
        "files": sorted({each.file for each in group}),
        "gpu": f"sm_{gpu}",
        "component": group[0].name,
        "version": group[0].version and str(group[0].version),
    }
