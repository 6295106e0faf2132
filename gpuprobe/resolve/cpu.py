"""Gathers what a build needs of the CPU, as far as the host lacks it."""

import os
from collections.abc import Callable, Collection, Iterator

from gpuprobe.cpu.architecture import MACHINES, features_for
from gpuprobe.cpu.x86_64 import levels
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.notes import declared_level
from gpuprobe.model.cpu import Basis, CpuFacts, CpuNeed
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked, Topic
from gpuprobe.model.host import AARCH64, X86_64, Cpu, Host
from gpuprobe.model.options import Options
from gpuprobe.model.phrases import some
from gpuprobe.resolve.entry import EntryKind
from gpuprobe.resolve.resolution import Resolution

FLOOR_FILE = "nix-support/gpuprobe-min-cpu"
_WALK = "illegal instructions at load time"
_COMMON_ON_ARM = frozenset({"atomics", "lrcpc"})


def gather_cpu(
    resolution: Resolution, cpu: Cpu | None = None, meanwhile: Callable[[], object] | None = None
) -> CpuFacts:
    """`meanwhile` is called if other processes walk, so that this one need not wait for them."""
    cpu = cpu or resolution.host.cpu
    by_machine: dict[str, list[ElfFile]] = {}
    for elf in resolution.files:
        if resolution.owns(resolution.path_of(elf)):
            by_machine.setdefault(str(elf.architecture), []).append(elf)
    floors = list(_floors(resolution))
    machine = _machine(by_machine, resolution.host, cpu)
    files = by_machine.pop(machine, [])
    outcomes = [each for its, each in floors if its in (machine, None)]
    if others := sorted(by_machine):
        only = "x86-64 and aarch64 are" if not files else f"its {machine} code is"
        outcomes.append(
            Topic.CPU.not_checked(f"only {only} checked, and it has {' and '.join(others)} code")
        )
    if files and cpu and cpu.machine == machine and _may_lack(cpu):
        outcomes += _needs(resolution, files, cpu, _is_quick(cpu, resolution.options), meanwhile)
    openblas = (elf for elf in resolution.files if "openblas" in (elf.soname or ""))
    return CpuFacts(
        tuple(each for each in outcomes if isinstance(each, CpuNeed)),
        tuple(each for each in outcomes if isinstance(each, NotChecked)),
        next(map(resolution.path_of, openblas), None),
        native=bool(files),
        arm=machine == AARCH64,
    )


def _machine(present: Collection[str], host: Host, cpu: Cpu | None) -> str:
    """The architecture that is judged: the host's, unless the build has only another."""
    ranked = [each for each in (cpu and cpu.machine, host.machine, *MACHINES) if each in MACHINES]
    return str(next((each for each in ranked if each in present), ranked[0]))


def _lacking(cpu: Cpu) -> frozenset[str]:
    return frozenset(features_for(cpu.machine).FEATURES) - cpu.features


def _may_lack(cpu: Cpu) -> bool:
    """Features beyond x86-64-v4 are not looked for."""
    return cpu.level < max(levels.NAMES) and bool(_lacking(cpu))


def cpu_summary(facts: CpuFacts, host: Host, options: Options) -> str:
    """What a whole walk that found nothing may claim: it can prove a crash, never its absence."""
    cpu = host.cpu
    if not (facts.native and cpu and cpu.machine == facts.machine):
        return ""
    if not _may_lack(cpu) or _is_quick(cpu, options):
        return ""
    clean = all(need.basis is Basis.FLOOR for need in facts.needs) and _has_decoder(cpu)
    return f"no illegal instruction found for {cpu.name}" if clean else ""


def _is_quick(cpu: Cpu, options: Options) -> bool:
    """Nobody asked about this CPU in particular, and it has what ordinary wheels are built for:
    all the levels but AVX-512's, or LSE and RCPC."""
    return options.cpu is None and (cpu.level >= 3 or cpu.features >= _COMMON_ON_ARM)


def stated_floor(options: Options) -> Cpu | None:
    """What `--min-cpu` names. Raises `InputError` for a bad one."""
    if options.min_cpu is None:
        return None
    if floor := _parse_floor(options.min_cpu):
        return floor
    raise InputError(
        f"--min-cpu: unknown level {options.min_cpu[:80]!r}; give one of "
        f"{', '.join(levels.NAMES.values())}, or for Arm a version or a core, such as armv8.2-a"
    )


def _parse_floor(text: str) -> Cpu | None:
    from gpuprobe.cpu.names import find_cpu

    cpu = find_cpu(text)
    return cpu if cpu and (cpu.machine == AARCH64 or levels.parse_level(text)) else None


def floor_need(floor: Cpu, path: str, remark: str) -> CpuNeed:
    """A core that is named stands for what compilers use of it, and not for its cryptography."""
    table = features_for(floor.machine)
    features = tuple(table.in_order(floor.features & table.ORDINARY))
    return CpuNeed(Basis.FLOOR, features, path, remark=remark)


def _floors(resolution: Resolution) -> Iterator[tuple[str | None, CpuNeed | NotChecked]]:
    """Each with the architecture that it is for."""

    def need(floor: Cpu, path: str, remark: str) -> tuple[str, CpuNeed]:
        origin, found = resolution.origin(path), floor_need(floor, path, remark)
        return floor.machine, found._replace(package=str(origin), installer=origin.installer)

    build = resolution.build
    if floor := stated_floor(resolution.options):
        yield need(floor, build.root, "--min-cpu")
    for folder in dict.fromkeys((*build.outputs, *build.inputs)):
        path = f"{folder}/{FLOOR_FILE}"
        if not resolution.fs.lexists(path):
            continue
        if floor := _parse_floor(resolution.fs.read_text(path) or ""):
            yield need(floor, path, FLOOR_FILE)
        else:
            yield None, NotChecked(f"the CPU floor in {path}", "the file names no known level")


def _needs(
    resolution: Resolution,
    files: list[ElfFile],
    cpu: Cpu,
    quick: bool,
    meanwhile: Callable[[], object] | None,
) -> Iterator[CpuNeed | NotChecked]:
    from gpuprobe.cpu.records import Evidence

    lacking, scopes = _lacking(cpu), _scopes(resolution, files)
    found: dict[ElfFile, list[Evidence]] = {elf: [] for elf in files}
    for elf in files if cpu.machine == X86_64 else ():
        if (declared := _declared(elf)) & lacking:
            features = tuple(features_for(X86_64).in_order(declared))
            found[elf].append(Evidence(Basis.DECLARED, features))
    wanted = [elf for elf in files if _is_walked(resolution, elf, quick)]
    if wanted and not _has_decoder(cpu):
        wanted = []
        yield NotChecked(_WALK, "iced-x86 is not installed")
    results = {}
    walker = resolution.caches.walker
    for elf, walked in walker.walk(wanted, scopes, lacking, quick=quick, meanwhile=meanwhile):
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
            [os.path.basename(resolution.path_of(elf)) for elf in largest_first], quick, cpu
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


def _has_decoder(cpu: Cpu) -> bool:
    """Found without importing it, which most quick walks never need."""
    from importlib.util import find_spec

    return cpu.machine != X86_64 or find_spec("iced_x86") is not None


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


def _not_walked(names: list[str], quick: bool, cpu: Cpu) -> NotChecked:
    files = some(names, 2)
    if quick and cpu.machine == AARCH64:
        why = "on this CPU only the first calls are searched; --cpu with its core follows the rest"
        return NotChecked(f"newer instructions deep in the start-up code of {files}", why)
    if quick:
        why = "on this CPU only the first calls are searched; --cpu x86-64-v3 follows the rest"
        return NotChecked(f"AVX-512 deep in the start-up code of {files}", why)
    return NotChecked(
        f"the rest of the start-up code of {files}",
        "there is more start-up code than gpuprobe analyses",
    )
