"""Gathers what a build needs of the CPU, as far as the host lacks it."""

import os
from collections.abc import Iterator

from gpuprobe.cpu import levels
from gpuprobe.cpu.features import FEATURES, in_order
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import EM_X86_64
from gpuprobe.elf.notes import declared_level
from gpuprobe.model.cpu import Basis, CpuFacts, CpuNeed
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked, Topic
from gpuprobe.model.host import Cpu, Host
from gpuprobe.model.options import Options
from gpuprobe.model.phrases import some
from gpuprobe.resolve.entry import EntryKind
from gpuprobe.resolve.resolution import Resolution

FLOOR_FILE = "nix-support/gpuprobe-min-cpu"
_WALK = "the instructions that loading runs"


def gather_cpu(resolution: Resolution, cpu: Cpu | None = None) -> CpuFacts:
    owned = [elf for elf in resolution.files if resolution.owns(resolution.path_of(elf))]
    files = [elf for elf in owned if elf.architecture == (EM_X86_64, 64, True)]
    outcomes = list(_floors(resolution))
    if others := sorted({str(elf.architecture) for elf in set(owned).difference(files)}):
        why = f"only x86-64 is checked, and it has {' and '.join(others)} code"
        outcomes.append(Topic.CPU.not_checked(why))
    cpu = cpu or resolution.host.cpu
    if files and cpu and cpu.level < max(levels.NAMES):
        outcomes += _needs(resolution, files, cpu, _is_quick(cpu, resolution.options))
    openblas = (elf for elf in resolution.files if "openblas" in (elf.soname or ""))
    return CpuFacts(
        tuple(each for each in outcomes if isinstance(each, CpuNeed)),
        tuple(each for each in outcomes if isinstance(each, NotChecked)),
        next(map(resolution.path_of, openblas), None),
        native=bool(files),
    )


def cpu_summary(facts: CpuFacts, host: Host, options: Options) -> str:
    """What a whole walk that found nothing may claim: it can prove a crash, never its absence."""
    cpu = host.cpu
    if not (facts.native and cpu) or cpu.level == max(levels.NAMES) or _is_quick(cpu, options):
        return ""
    clean = all(need.basis is Basis.FLOOR for need in facts.needs) and _has_decoder()
    return f"illegal instructions on {cpu.name}: none found" if clean else ""


def _is_quick(cpu: Cpu, options: Options) -> bool:
    """Nobody asked about this CPU in particular, and of all the levels it lacks only AVX-512."""
    return cpu.level >= 3 and options.cpu is None


def floor_level(options: Options) -> int | None:
    """The level of `--min-cpu`. Raises `InputError` for a bad one."""
    if options.min_cpu is None:
        return None
    if level := levels.parse_level(options.min_cpu):
        return level
    names = ", ".join(levels.NAMES.values())
    raise InputError(f"--min-cpu: unknown level {options.min_cpu[:80]!r}; give one of {names}")


def _floors(resolution: Resolution) -> Iterator[CpuNeed | NotChecked]:
    def floor(level: int, path: str, remark: str) -> CpuNeed:
        origin = resolution.origin(path)
        features = tuple(in_order(levels.features_of(level)))
        need = CpuNeed(Basis.FLOOR, features, path, remark=remark)
        return need._replace(package=str(origin), installer=origin.installer)

    build = resolution.build
    if level := floor_level(resolution.options):
        yield floor(level, build.root, "--min-cpu")
    for folder in dict.fromkeys((*build.outputs, *build.inputs)):
        path = f"{folder}/{FLOOR_FILE}"
        if not resolution.fs.lexists(path):
            continue
        if level := levels.parse_level(resolution.fs.read_text(path) or ""):
            yield floor(level, path, FLOOR_FILE)
        else:
            yield NotChecked(f"the CPU floor in {path}", "the file names no known level")


def _needs(
    resolution: Resolution, files: list[ElfFile], cpu: Cpu, quick: bool
) -> Iterator[CpuNeed | NotChecked]:
    from gpuprobe.cpu.records import Evidence

    lacking, scopes = frozenset(FEATURES) - cpu.features, _scopes(resolution, files)
    found: dict[ElfFile, list[Evidence]] = {elf: [] for elf in files}
    for elf in files:
        if (declared := _declared(elf)) & lacking:
            found[elf].append(Evidence(Basis.DECLARED, tuple(in_order(declared))))
    wanted = [elf for elf in files if _is_walked(resolution, elf, quick)]
    if wanted and not _has_decoder():
        wanted = []
        yield NotChecked(_WALK, "iced-x86 is not installed")
    results = {}
    for elf, walked in resolution.caches.walker.walk(wanted, scopes, lacking, quick=quick):
        results[elf] = walked
        if walked.evidence:
            found[elf] += walked.evidence
            # Sources are traced now, while the other core walks.
            resolution.importance(resolution.files[elf][0][0])
    for elf in wanted:
        if reason := results[elf].unread:
            file = resolution.short(resolution.path_of(elf))
            yield NotChecked(f"{_WALK} in {file}", f"the file {reason}")
    if partial := [elf for elf in wanted if results[elf].partial]:
        largest_first = sorted(partial, key=lambda elf: -elf.source.size)
        yield _not_walked(
            [os.path.basename(resolution.path_of(elf)) for elf in largest_first], quick
        )
    if found := {elf: evidence for elf, evidence in found.items() if evidence}:
        from gpuprobe.resolve.cpu_needs import describe

        yield from describe(resolution, found, scopes)


def _declared(elf: ElfFile) -> frozenset[str]:
    try:
        return levels.features_of(declared_level(elf.notes) or 1)
    except BadElfError:
        return frozenset()  # The walk reads the file too, and says what is wrong with it.


def _is_walked(resolution: Resolution, elf: ElfFile, quick: bool) -> bool:
    """Test programs never are, and plugins not in a quick walk: at most they would get a note."""
    entries = (entry for entry, _ in resolution.files[elf])
    return not all(each.unused and (quick or each.kind is EntryKind.PROGRAM) for each in entries)


def _has_decoder() -> bool:
    """Found without importing it, which most quick walks never need."""
    from importlib.util import find_spec

    return find_spec("iced_x86") is not None


def _scopes(resolution: Resolution, files: list[ElfFile]) -> dict[ElfFile, tuple[ElfFile, ...]]:
    """A file is bound once, in the scope of the first entry point to load it. A package that the
    build depends on is imported first, so that builds which share it share its walk."""
    walked, scopes = set(files), {}
    own = resolution.build.inside
    by_entry: dict[object, tuple[ElfFile, ...]] = {}
    for elf in files:
        entry = min((e for e, _ in resolution.files[elf]), key=lambda e: e.path.startswith(own))
        if entry not in by_entry:
            scope = dict.fromkeys(each.elf for each in entry.load.scope)
            by_entry[entry] = tuple(each for each in scope if each and each in walked)
        scopes[elf] = by_entry[entry]
    return scopes


def _not_walked(names: list[str], quick: bool) -> NotChecked:
    files = some(names, 2)
    if quick:
        why = "on this CPU only the first calls are searched; --cpu x86-64-v3 follows the rest"
        return NotChecked(f"AVX-512 deep in the start-up code of {files}", why)
    return NotChecked(f"the deepest calls that loading makes in {files}", "the walk hit its cap")
