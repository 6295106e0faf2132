"""Two builds' requirements, side by side."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from gpuprobe.model.difference import ArchitectureChange, Moved
from gpuprobe.model.finding import Finding
from gpuprobe.model.host import PAGE_SIZES
from gpuprobe.model.requirements import Floor, OutsideLibrary, Requirements
from gpuprobe.model.version import split_node
from gpuprobe.requirements.floors import glibc_of_packages, number_of
from gpuprobe.requirements.pairs import pair_up, without_hashes

_FLOORS = ("cpu", "cpu_advised", "glibc", "glibc_without_python", "libstdcxx", "cxxabi")
_GPU_FLOORS = ("cuda", "rocm", "driver")
_TOLD_AS_FLOORS = ("GLIBC", "GLIBCXX", "CXXABI")
_BASELINE = "x86-64"


def moved_floors(old: Requirements, new: Requirements) -> Iterator[Moved]:
    if _value(old.architecture) != _value(new.architecture):
        yield _moved("architecture", old.architecture, new.architecture, bool(new.architecture))
    for name in (*_FLOORS, *_GPU_FLOORS):
        before, after = getattr(old, name), getattr(new, name)
        # These two are stated only where they differ from another floor.
        if name == "cpu_advised" and (before or after):
            before, after = before or old.cpu, after or new.cpu
        elif name == "glibc_without_python" and (before or after):
            before, after = glibc_of_packages(old.builds), glibc_of_packages(new.builds)
        if _rank(before) != _rank(after):
            yield _moved(name, before, after, _is_worse(name, before, after))
    had, has = ({each.value: each for each in side.cpu_features} for side in (old, new))
    for name in sorted(had.keys() ^ has.keys()):
        yield _moved("cpu_features", had.get(name), has.get(name), name in has)
    if (page := _largest_page(new)) != _largest_page(old):
        yield _moved("page_size", old.page_size, new.page_size, page < _largest_page(old))
    yield from _moved_nodes(old, new)


def _largest_page(needs: Requirements) -> int:
    return int(needs.page_size.value) if needs.page_size else PAGE_SIZES[-1]


def _is_worse(name: str, before: Floor | None, after: Floor | None) -> bool:
    """A newer CUDA asks nothing of a host by itself: the driver's floor tells what it does."""
    if name in ("cuda", "rocm") and before:
        return after is None or (name == "rocm" and _rank(after) > _rank(before))
    return _rank(after) > _rank(before) and _value(after) != _BASELINE


def _moved_nodes(old: Requirements, new: Requirements) -> Iterator[Moved]:
    """Of the outside libraries that both need."""
    earlier = {each.name: each for each in old.libraries}
    for library in new.libraries:
        if library.name not in earlier:
            continue
        had = {split_node(n)[0]: Floor(n, "") for n in earlier[library.name].versions}
        for node in library.versions:
            family = split_node(node)[0]
            before, after = had.get(family), Floor(node, library.file)
            if not family.startswith(_TOLD_AS_FLOORS) and _rank(before) != _rank(after):
                yield _moved(library.name, before, after, _rank(after) > _rank(before))


def _value(floor: Floor | None) -> str | None:
    return floor.value if floor else None


def _rank(floor: Floor | None) -> tuple[bool, tuple[int, ...]]:
    return floor is not None, tuple(number_of(floor)) if floor else ()


def _moved(what: str, before: Floor | None, after: Floor | None, worse: bool) -> Moved:
    file = (after.file if after else "") or (before.file if before else "")
    return Moved(what, _value(before), _value(after), file, worse)


def changed_architectures(old: Requirements, new: Requirements) -> Iterator[ArchitectureChange]:
    """File by file. One that has no counterpart is held against all of the other side."""
    before, after = _architectures(old), _architectures(new)
    pairs = pair_up(before, after)
    every_old, every_new = (set().union(*side.values()) for side in (before, after))
    changes = [(name, before[earlier], after[name]) for earlier, name in pairs.items()]
    changes += [(name, before[name], every_new & before[name]) for name in before.keys() - pairs]
    changes += [(n, every_old & after[n], after[n]) for n in after.keys() - set(pairs.values())]
    for file, had, has in sorted(changes, key=lambda each: each[0]):
        if had != has:
            lost = (name for name in had - has if not _is_still_served(name, has))
            yield ArchitectureChange(file, _in_order(has - had), _in_order(lost))


def _is_still_served(name: str, names: set[str]) -> bool:
    """gfx11-generic serves the GPUs of gfx1100, and gfx90a those of gfx90a:xnack-."""
    if not name.startswith("gfx"):
        return False
    from gpuprobe.gpu.amd.targets import is_covered

    return is_covered(name, names)


def _architectures(needs: Requirements) -> dict[str, set[str]]:
    found = {each.file: set(each.names) for each in needs.gpu_architectures}
    codes = (code for build in needs.builds for code in build.cuda.main_code)
    found |= {code.file: set(code.architectures()) for code in codes}
    for code in (code for build in needs.builds for code in build.cuda.main_amd_code):
        found[code.file] = set(code.architectures())  # Of rocBLAS, its folder comes last.
    return found


def _in_order(names: Iterable[str]) -> tuple[str, ...]:
    def age(name: str) -> tuple[bool, int, str]:
        return name.startswith("compute"), len(name.rstrip("af")), name

    return tuple(sorted(names, key=age))


def libraries_beyond(needs: Requirements, other: Requirements) -> Iterator[OutsideLibrary]:
    """Those that `other` needs less, or not at all. glibc's many names are one library."""
    known = {each.name: each.required for each in other.libraries}
    has_glibc = any(map(_is_glibc, known))
    for library in needs.libraries:
        newly = library.name not in known or library.required > known[library.name]
        if newly and not (has_glibc and _is_glibc(library.name)):
            yield library


def _is_glibc(name: str) -> bool:
    stem = name.rpartition("/")[2].partition(".so")[0]
    parts = ("libc", "libdl", "libm", "libpthread", "libresolv", "librt", "libutil", "ld64")
    return stem in parts or stem.startswith("ld-linux")


def new_defects(old: Requirements, new: Requirements) -> Iterator[Finding]:
    known = {(each.rule, without_hashes(each.subject)) for each in old.defects}
    return (each for each in new.defects if (each.rule, without_hashes(each.subject)) not in known)
