"""What a build needs of any host: it is loaded on hosts that are made up for the purpose."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

from gpuprobe.checks import gpu
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.facts import by_cause, count_files, drop_uninstalled
from gpuprobe.checks.loading import diagnose
from gpuprobe.checks.loading.cases import Case, Problem, use_of
from gpuprobe.checks.loading.copies import Copies
from gpuprobe.checks.loading.exec_stack import ExecutableStack
from gpuprobe.checks.loading.missing_library import MissingLibrary
from gpuprobe.checks.loading.page_size import SmallPages
from gpuprobe.checks.loading.unused import UnusedFailures
from gpuprobe.checks.loading.wheel_tag import UnfitTag
from gpuprobe.checks.packages import with_packages
from gpuprobe.cpu.x86_64 import levels
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import architecture_named
from gpuprobe.formats import findings_v1
from gpuprobe.gpu.records import CudaFacts, Reached
from gpuprobe.loader.pages import misfit
from gpuprobe.loader.runtime import usual_loader
from gpuprobe.model.build import Layout
from gpuprobe.model.container import Runtime
from gpuprobe.model.cpu import Basis, CpuFacts, CpuNeed
from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.host import AARCH64, PAGE_SIZES, X86_64, Cpu, Driver, Host
from gpuprobe.model.importance import Importance
from gpuprobe.model.options import Options
from gpuprobe.model.problems import Use
from gpuprobe.model.requirements import BuildNeeds, GlibcAge, Known, LibraryNeed, When
from gpuprobe.requirements.external_libraries import is_external, library_needs
from gpuprobe.requirements.python_tags import tagged_modules, tagged_wheel
from gpuprobe.resolve.builds import Opened
from gpuprobe.resolve.cpu import gather_cpu
from gpuprobe.resolve.gaps import loading_gaps
from gpuprobe.resolve.gpu.facts import gather_cuda
from gpuprobe.resolve.resolution import Resolution, resolve

NO_MACHINE = Host("any", driver=Driver(), driver_known=True)
# Nearly every build needs these, so that starting with them saves a round.
_USUAL_LIBRARIES = (
    "c.so.6",
    "dl.so.2",
    "gcc_s.so.1",
    "m.so.6",
    "pthread.so.0",
    "rt.so.1",
    "stdc++.so.6",
    "util.so.1",
)


def build_needs(opened: Opened, options: Options) -> BuildNeeds:
    resolution, found, proved = _resolve_on_minimal_host(opened, options)
    rest = cache(lambda: _needs_but_cpu(opened, resolution, found, proved))
    cpu = _cpu_needs(resolution, rest)
    return rest()._replace(cpu=cpu)


def _needs_but_cpu(
    opened: Opened, resolution: Resolution, found: list[Problem], proved: dict[str, Use]
) -> BuildNeeds:
    found, gaps = _less_uninstalled(resolution, found)
    gaps += loading_gaps(resolution, of_host=False)
    missing = [p for p in found if isinstance(p, MissingLibrary) and is_external(p)]
    libraries = library_needs(resolution, missing)
    if resolution.target.image:  # No host lends an image a library, or its loader.
        missing, libraries = [], iter(())
    cuda = gather_cuda(resolution, complete=True)
    gaps += cuda.not_checked
    first = _main_entry_point(resolution)
    own = [p for p in found if p not in missing and not _depends_on_host(p)]
    own, unread = with_packages(resolution, by_cause(resolution, own))
    return BuildNeeds(
        resolution.host.machine if first else None,
        first,
        count_files(resolution),
        CpuFacts(),
        tuple(_with_proved_use(need, proved) for need in libraries),
        cuda.needs._replace(components=()),
        tuple(sorted({each.file for search in cuda.searches for each in search.consumers})),
        any(search.reached is Reached.COPY for search in cuda.searches),
        (*_defects(opened, resolution.options, own), *_stored_findings(resolution, own, cuda)),
        (*gaps, *unread),
        tuple(tagged_modules(resolution)),
        tagged_wheel(resolution),
    )


def _depends_on_host(problem: Problem) -> bool:
    """Whether a stray file would load, pip would take the platform, or the pages would fit."""
    if isinstance(problem, UnfitTag):
        return problem.of_host
    return isinstance(problem, UnusedFailures | SmallPages)


def _defects(opened: Opened, options: Options, problems: list[Problem]) -> Iterator[Known]:
    """What fails on any host. In an image it is as grave as `check` finds it there."""
    for problem in problems:
        found = problem.diagnostic(options.require_gpu)
        if opened.contents:
            from gpuprobe.checks.images import doubted, in_background

            found = doubted(found, opened.contents.start, options)
            found = in_background(found) if opened.background else found
        yield Known(When.ALWAYS, found.finding())


def with_start(needs: BuildNeeds, opened: Opened, options: Options) -> BuildNeeds:
    """With what holds for the whole of an image, and for none of its builds."""
    from gpuprobe.checks.images import judge_start
    from gpuprobe.resolve.images import variables_of
    from gpuprobe.runtimes.variables import requirements

    image = opened.caches.image
    assert opened.contents and image
    results = [*judge_start(opened.contents, options), *image.gaps]
    asked = requirements(variables_of(image, options), Runtime.LEGACY)
    why = "saved requirements hold nothing of a runtime; check the image"
    results += (NotChecked(f"the image's {name}", why) for name in asked)
    known = (Known(When.ALWAYS, e.finding()) for e in results if isinstance(e, Diagnostic))
    gaps = (each for each in results if isinstance(each, NotChecked))
    return needs._replace(known=(*needs.known, *known), not_checked=(*needs.not_checked, *gaps))


def _stored_findings(
    resolution: Resolution, problems: list[Problem], cuda: CudaFacts
) -> Iterator[Known]:
    """What format 1 has no other place for: stacks, pages, GPU code and the ways to the driver."""
    host, require_gpu = resolution.host, resolution.options.require_gpu
    own_system = resolution.target.image is not None
    if not own_system and any(elf.executable_stack is not False for elf in resolution.files):
        for each in diagnose(_on(resolution, replace(host, libc=findings_v1.NEWEST_GLIBC))):
            if isinstance(each, ExecutableStack) and each not in problems:
                yield Known(When.NO_EXECUTABLE_STACK, each.diagnostic(require_gpu).finding())
    yield from _page_findings(resolution)
    defects = (each for each in gpu.defects(cuda) if isinstance(each, Diagnostic))
    yield from (Known(When.ALWAYS, each.finding()) for each in defects)
    yield from (Known(When.DRIVER_ON_PATH, each) for each in gpu.search_findings(cuda, host))
    for when, driver in findings_v1.DRIVERS.items() if cuda.searches and not own_system else ():
        other = replace(host, driver=driver)
        findings = gpu.search_findings(gather_cuda(_on(resolution, other)), other)
        yield from (Known(when, each) for each in findings)
    if any(search.name != LIBCUDA for search in cuda.searches):
        bare = replace(host, driver=findings_v1.BARE_DRIVER)
        facts = gather_cuda(_on(resolution, bare))
        lacked = (
            each for each in facts.searches if each.reached is Reached.NOTHING and each.reason
        )
        findings = gpu.search_findings(CudaFacts(facts.needs, tuple(lacked)), bare)
        yield from (Known(When.DRIVER_LACKS_LIBRARY, each) for each in findings)


def _page_findings(resolution: Resolution) -> Iterator[Known]:
    """For each size of page, and for each age of glibc where they do not all agree."""
    if not any(misfit(elf, PAGE_SIZES[-1], None) for elf in resolution.files):
        return
    require_gpu = resolution.options.require_gpu
    for when, size in findings_v1.PAGES.items():
        found = {}
        for age, libc in findings_v1.GLIBCS.items():
            problems = diagnose(
                _on(resolution, replace(resolution.host, page_size=size, libc=libc))
            )
            small = (each for each in problems if isinstance(each, SmallPages))
            found[age] = [each.diagnostic(require_gpu).finding() for each in small]
        common = [f for f in found[GlibcAge.UNKNOWN] if all(f in each for each in found.values())]
        yield from (Known(when, each) for each in common)
        yield from (Known(when, f, age) for age in found for f in found[age] if f not in common)


def _less_uninstalled(
    resolution: Resolution, found: list[Problem]
) -> tuple[list[Problem], list[NotChecked]]:
    build = resolution.build
    return drop_uninstalled(
        resolution, found, build.layout is Layout.WHEEL or not build.interpreter
    )


def _on(resolution: Resolution, host: Host) -> Resolution:
    return resolve(resolution.build, resolution.target.with_host(host))


def _resolve_on_minimal_host(
    opened: Opened, options: Options
) -> tuple[Resolution, list[Problem], dict[str, Use]]:
    """On a host that has just the libraries that the build misses. One that had every library
    would also supply those that a package loads for itself beforehand.

    Also returns the uses of libraries whose absence was seen to be fatal, or harmless.
    """
    machine = _architecture(opened)
    cpu = next(iter(_ladder(machine or X86_64)), None)
    names = {f"lib{name}" for name in _USUAL_LIBRARIES}
    if architecture := architecture_named(machine or X86_64):
        names.add(usual_loader(architecture).rpartition("/")[2])
    proved: dict[str, Use] = {}
    while True:
        libraries = dict.fromkeys(sorted(names), ())
        host = replace(NO_MACHINE, machine=machine, cpu=cpu, libraries=libraries)
        resolution = resolve(opened.build, opened.target(host, options, any_runtime=True))
        found, copies = diagnose(resolution), Copies(resolution)
        kept, _ = _less_uninstalled(resolution, found)
        lost = [p for p in kept if isinstance(p, MissingLibrary) and is_external(p)]
        proved = {name: p.use for p in lost if p.use.spare for name in p.names} | proved
        proved |= {name: p.use for p in lost if p.use.required for name in p.names}
        missed = {name for each in lost for name in each.names if not copies.named(name, None)}
        if missed <= names:
            return resolution, found, proved
        names |= missed


def _with_proved_use(need: LibraryNeed, proved: dict[str, Use]) -> LibraryNeed:
    """How much a file matters shows only as it fails: an import may have no other way left, or
    a variant of the file may load in its place."""
    use = proved.get(need.name, need.use)
    if need.use.required or (use.spare and need.use.file not in (use.file, *use.files)):
        return need
    return need._replace(use=use)


def _architecture(opened: Opened) -> str | None:
    """That of its interpreter, else of most of its files."""
    build, store = opened.build, opened.caches.store
    python = build.interpreter
    own = [python.path] if python and not python.assumed else []
    for paths in (own, [file.path for file in opened.caches.files(build)]):
        files = (each for each in map(store.open, paths) if isinstance(each, ElfFile))
        if counts := Counter(str(each.architecture) for each in files):
            return max(sorted(counts), key=counts.__getitem__)
    return None


def _main_entry_point(resolution: Resolution) -> Use | None:
    cases = []
    for entry in (*resolution.entries, *filter(None, [resolution.interpreter])):
        cases.append(Case(entry, None, entry.load.root, resolution.importance(entry).level))
        if cases[-1].level is Importance.REQUIRED:
            break
    best = max(cases, key=lambda case: case.level, default=None)
    return use_of(resolution, [best]) if best else None


def _cpu_needs(resolution: Resolution, meanwhile: Callable[[], object]) -> CpuFacts:
    """A walk ends at the first instruction that the CPU lacks. So it is made again with what it
    met, and for each level, until a better CPU would learn nothing new."""
    facts = gather_cpu(resolution, meanwhile=meanwhile)
    if resolution.host.cpu is None:
        return facts
    needs: dict[tuple[Basis, tuple[str, ...], str], CpuNeed] = {}
    for cpu in _ladder(facts.machine):
        features = cpu.features
        while True:
            trial = gather_cpu(resolution, replace(cpu, features=features))
            found = [need for need in trial.needs if facts.arm or _holds_beyond(need, cpu.level)]
            needs.update(((need.basis, need.features, need.file), need) for need in found)
            met = {each for need in found if need.basis is Basis.MUST for each in need.features}
            if met <= features:
                break
            features |= met
    return facts._replace(needs=tuple(needs.values()))


def _ladder(machine: str) -> list[Cpu]:
    """The CPUs from which walks start, the barest first."""
    if machine == AARCH64:
        from gpuprobe.cpu.aarch64.cores import listed

        return [listed()[name] for name in ("armv8-a", "neoverse-n1")]
    lower = sorted(levels.NAMES)[:-1] if machine == X86_64 else []
    return [Cpu("any", levels.features_of(level), level) for level in lower]


def _holds_beyond(need: CpuNeed, level: int) -> bool:
    """A mere suspicion of AVX-512 counts only where a CPU that lacks nothing else is given it."""
    return need.basis is not Basis.MAY or level == 3 or (levels.level_with(need.features) or 4) < 4
