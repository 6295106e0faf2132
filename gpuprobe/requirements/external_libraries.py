"""The libraries that a build takes from its host, and which file needs each most."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuprobe.checks.loading.cases import Case, use_of
from gpuprobe.checks.loading.missing_library import MissingLibrary
from gpuprobe.checks.loading.suppliers import supplier_of
from gpuprobe.elf.errors import BadElfError
from gpuprobe.loader.records import Loaded, Place, Via
from gpuprobe.loader.system import is_system_path
from gpuprobe.model.importance import Importance
from gpuprobe.model.requirements import LibraryNeed
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution

_Asker = tuple[EntryPoint, Loaded | None]
_SYSTEM_CACHE = Place("/etc/ld.so.cache", Via.CACHE)


def is_outside(problem: MissingLibrary) -> bool:
    """Whether some host could supply it. Nix's loader takes nothing from the system's folders."""
    return _SYSTEM_CACHE in problem.searched and not (problem.collected or problem.recorded_by)


def library_needs(
    resolution: Resolution, missing: Sequence[MissingLibrary]
) -> Iterator[LibraryNeed]:
    """`missing` are those that the build has a copy of, out of reach."""
    python = resolution.interpreter
    of_python = {each.elf for each in python.load.link_map if each.elf} if python else set()
    askers: dict[tuple[str, str | None, bool], list[_Asker]] = {}
    for entry in (*filter(None, [python]), *resolution.entries):
        for name, node, loaded in _asked(entry):
            for_python = loaded is not None and loaded.elf in of_python
            askers.setdefault((name, node, for_python), []).append((entry, loaded))
    nodes: dict[tuple[str, _Asker], list[str]] = {}
    for name, node, for_python in sorted(askers, key=lambda e: (e[0], e[2], e[1] or "")):
        group = askers[name, node, for_python]
        first = resolution.most_needed([entry for entry, _ in group])
        asker = next(each for each in group if each[0] is first)
        nodes.setdefault((name, asker), []).extend(filter(None, [node]))
    for (name, (entry, loaded)), wanted in nodes.items():
        if (need := resolution.importance(entry).level) is not Importance.UNUSED:
            use = use_of(resolution, [Case(entry, None, loaded, need)])
            for_gpu = not use.spare and supplier_of(name, ()) is not None
            use = use._replace(back_end=use.back_end or for_gpu)
            for_python = loaded is not None and loaded.elf in of_python
            yield LibraryNeed(name, tuple(wanted), use, _hosts_folders(loaded), None, for_python)
    for problem in missing:
        for name in problem.names:
            copy = next((c.path for c in problem.copies if c.path.endswith(f"/{name}")), None)
            yield LibraryNeed(name, (), problem.use, copy=copy)


def _asked(entry: EntryPoint) -> Iterator[tuple[str, str | None, Loaded | None]]:
    """Each library of the host's that a file asks for, by itself and with each version node."""
    load = entry.load
    if load.root and _is_hosts(load.root):
        yield load.root.name, None, None
    program = load.root.elf if load.root and entry.before is None else None
    if program and program.interpreter and is_system_path(program.interpreter):
        yield program.interpreter, None, load.root
    for loaded in load.link_map:
        outside = {name for name, each in load.edges.get(loaded, {}).items() if _is_hosts(each)}
        yield from ((name, None, loaded) for name in sorted(outside))
        try:
            needs = loaded.elf.symbols.needs.values() if loaded.elf and outside else ()
        except BadElfError:
            continue  # It is `bad-elf` already.
        for library, node, weak in needs:
            if library in outside and not weak:
                yield library, node, loaded


def _is_hosts(loaded: Loaded) -> bool:
    return loaded.stand_in is not None and not loaded.stand_in.driver


def _hosts_folders(loaded: Loaded | None) -> tuple[str, ...]:
    if loaded is None or loaded.elf is None:
        return ()
    inherited = (each.elf.rpath for each in loaded.lineage() if each.elf and not each.elf.runpath)
    paths = [loaded.elf.runpath] if loaded.elf.runpath else filter(None, inherited)
    return tuple(dict.fromkeys(f for path in paths for f in path.split(":") if is_system_path(f)))
