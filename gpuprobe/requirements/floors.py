"""Floors: the highest of each kind of need among some builds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from gpuprobe.cpu.x86_64 import levels
from gpuprobe.model.cpu import Basis, CpuNeed
from gpuprobe.model.cuda import Flavour
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Severity
from gpuprobe.model.host import PAGE_SIZES
from gpuprobe.model.importance import Importance
from gpuprobe.model.requirements import (
    BuildNeeds,
    Floor,
    GpuArchitectures,
    LibraryNeed,
    OutsideLibrary,
    Requirements,
    When,
)
from gpuprobe.model.rocm import Store
from gpuprobe.model.version import RELR_NODE, RELR_SINCE, Version, split_node

_NAMED_NODES = {RELR_NODE: f"GLIBC_{RELR_SINCE}"}


def glibc_of_packages(builds: Sequence[BuildNeeds]) -> Floor | None:
    needs = (need for build in builds for need in build.libraries)
    return _glibc(need for need in needs if not need.use.spare and not need.for_python)


def requirements_of(builds: Sequence[BuildNeeds], require_gpu: bool = False) -> Requirements:
    libraries = [need for build in builds for need in build.libraries if not need.use.spare]
    glibc = _glibc(libraries)
    of_packages = glibc_of_packages(builds)
    architecture = _architecture(builds)
    cpu, features, advised = _cpu([need for build in builds for need in build.cpu.needs])
    if cpu is None and architecture and architecture.value == "x86_64":
        cpu = Floor(levels.level_name(1), "")
    drivers = filter(None, (build.cuda.driver for build in builds))
    return Requirements(
        architecture,
        cpu,
        features,
        advised,
        glibc,
        of_packages if glibc and of_packages and of_packages.value != glibc.value else None,
        _newest_node(libraries, "GLIBCXX"),
        _newest_node(libraries, "CXXABI"),
        _toolkit(builds, Flavour.CUDA),
        _toolkit(builds, Flavour.ROCM),
        _highest(Floor(str(need.minimum), need.file) for need in drivers),
        tuple(dict.fromkeys(each for build in builds for each in _gpu_architectures(build))),
        tuple(_external_libraries(libraries)),
        require_gpu,
        tuple(builds),
        _largest_page(builds),
    )


def number_of(floor: Floor) -> tuple[int, ...]:
    """Orders the floors of one kind: levels, versions or version nodes."""
    if level := levels.parse_level(floor.value):
        return (level,)
    return Version.parse(floor.value) or split_node(floor.value)[1] or ()


def _highest(floors: Iterable[Floor]) -> Floor | None:
    return max(floors, key=number_of, default=None)


def _architecture(builds: Sequence[BuildNeeds]) -> Floor | None:
    files = {b.architecture: b.first.file for b in reversed(builds) if b.architecture and b.first}
    if len(files) > 1:
        named = " and ".join(f"{name} ({files[name]})" for name in sorted(files))
        raise InputError(f"no one host runs both {named}; ask for each by itself")
    return next((Floor(*each) for each in files.items()), None)


def _cpu(needs: Sequence[CpuNeed]) -> tuple[Floor | None, tuple[Floor, ...], Floor | None]:
    fatal: list[Floor] = []
    advisable: list[Floor] = []
    levelless: dict[str, Floor] = {}
    for need in needs:
        if need.use in (Importance.VARIANT, Importance.UNUSED) or need.basis is Basis.MAY:
            continue
        found = [level for each in need.features if (level := levels.level_with([each]))]
        # Under MUST each feature opens another path, so that the commonest will do.
        any_one = need.basis is Basis.MUST
        if found:
            name = levels.level_name(min(found) if any_one else max(found))
            (fatal if need.fatal else advisable).append(Floor(name, need.file))
        if need.fatal and not (any_one and found):
            for feature in need.features[: 1 if any_one else None]:
                if levels.level_with([feature]) is None:
                    levelless.setdefault(feature, Floor(feature, need.file))
    floor, advised = _highest(fatal), _highest([*fatal, *advisable])
    return floor, tuple(sorted(levelless.values())), None if advised == floor else advised


def _largest_page(builds: Sequence[BuildNeeds]) -> Floor | None:
    """Of the failures that no glibc is spared."""
    known = [each for build in builds for each in build.known if each.glibc is None]
    for when, below in zip((When.PAGES_16K, When.PAGES_64K), PAGE_SIZES, strict=False):
        for each in known:
            if each.when is when and each.finding.severity is Severity.ERROR:
                return Floor(str(below), each.finding.file)
    return None


def _glibc(needs: Iterable[LibraryNeed]) -> Floor | None:
    floor = _newest_node(needs, "GLIBC")
    return floor._replace(value=floor.value.removeprefix("GLIBC_")) if floor else None


def _newest_node(needs: Iterable[LibraryNeed], family: str) -> Floor | None:
    nodes = (Floor(_NAMED_NODES.get(node, node), n.use.file) for n in needs for node in n.nodes)
    return _highest(each for each in nodes if split_node(each.value)[0] == family)


def _toolkit(builds: Sequence[BuildNeeds], flavour: Flavour) -> Floor | None:
    firsts = (next((p for p in b.cuda.platforms if p.flavour is flavour), None) for b in builds)
    return _highest(Floor(str(p.version or "unknown"), p.file) for p in firsts if p)


def _gpu_architectures(build: BuildNeeds) -> Iterator[GpuArchitectures]:
    """A package runs where all of its required files do, so that each list counts."""
    listed: set[tuple[str, tuple[str, ...]]] = set()
    for code in build.cuda.main_code:
        names = tuple(code.architectures())
        if (code.package, names) not in listed and (
            code.standing is Importance.REQUIRED or all(p != code.package for p, _ in listed)
        ):
            listed.add((code.package, names))
            yield GpuArchitectures(code.package, names, code.file)
    for platform in build.cuda.platforms:
        if platform.amd_targets:
            yield GpuArchitectures(platform.package, platform.amd_targets, platform.file)
    for amd in build.cuda.main_amd_code:
        if amd.store is Store.TENSILE:
            yield GpuArchitectures(amd.library, tuple(amd.architectures()), amd.file)


def _external_libraries(needs: Sequence[LibraryNeed]) -> Iterator[OutsideLibrary]:
    by_name: dict[str, list[LibraryNeed]] = {}
    for need in sorted(needs, key=lambda each: (each.name, not each.use.required)):
        by_name.setdefault(need.name, []).append(need)
    for name, group in by_name.items():
        nodes = [(*split_node(node), node) for need in group for node in need.nodes]
        newest = {family: node for family, _, node in sorted(nodes, key=lambda n: n[1] or ())}
        use = group[0].use
        yield OutsideLibrary(name, use.required, use.file, tuple(sorted(newest.values())))
