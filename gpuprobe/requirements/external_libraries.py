"""The libraries that a build takes from its host, and which file needs each most."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from gpuprobe.checks.loading.cases import Case, use_of
from gpuprobe.checks.loading.missing_library import MissingLibrary
from gpuprobe.checks.loading.suppliers import supplier_of
from gpuprobe.elf.errors import BadElfError
from gpuprobe.loader.assumed import is_c_runtime
from gpuprobe.loader.records import Loaded, Place, Via
from gpuprobe.loader.search import own_lists
from gpuprobe.loader.system import is_system_path
from gpuprobe.model.importance import Importance
from gpuprobe.model.requirements import LibraryNeed
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution

_Requester = tuple[EntryPoint, Loaded | None]
_SYSTEM_CACHE = Place("/etc/ld.so.cache", Via.CACHE)


def is_external(problem: MissingLibrary) -> bool:
    """True if some host could supply it. Nix's loader takes nothing from the system's folders."""
    return _SYSTEM_CACHE in problem.searched and not (problem.collected or problem.recorded_by)


def library_needs(
    resolution: Resolution, missing: Sequence[MissingLibrary]
) -> Iterator[LibraryNeed]:
    """`missing` are those that the build has a copy of, out of reach."""
    python = resolution.interpreter
    of_python = {each.elf for each in python.load.link_map if each.elf} if python else set()
    requesters: dict[tuple[str, str | None, bool], list[_Requester]] = {}
    for entry in (*filter(None, [python]), *resolution.entries):
        for name, node, loaded in _requests(entry):
            for_python = loaded is not None and loaded.elf in of_python
            requesters.setdefault((name, node, for_python), []).append((entry, loaded))
    nodes: dict[tuple[str, _Requester], list[str]] = {}
    for name, node, for_python in sorted(requesters, key=lambda e: (e[0], e[2], e[1] or "")):
        group = requesters[name, node, for_python]
        first = resolution.most_needed([entry for entry, _ in group])
        requester = next(each for each in group if each[0] is first)
        nodes.setdefault((name, requester), []).extend(filter(None, [node]))
    needs = []
    for (name, (entry, loaded)), wanted in nodes.items():
        if (need := resolution.importance(entry).level) is not Importance.UNUSED:
            use = use_of(resolution, [Case(entry, None, loaded, need)])
            for_gpu = not use.spare and supplier_of(name, ()) is not None
            use = use._replace(back_end=use.back_end or for_gpu)
            for_python = loaded is not None and loaded.elf in of_python
            folders = _hosts_folders(loaded)
            needs.append(LibraryNeed(name, tuple(wanted), use, folders, None, for_python))
    # The libraries of an optional part are one finding, named after the first to be loaded.
    asked = {name: at for at, (name, node, _) in enumerate(requesters, 1) if node is None}
    yield from sorted(
        needs, key=lambda n: 0 if n.use.required or is_c_runtime(n.name) else asked[n.name]
    )
    for problem in missing:
        for name in problem.names:
            copy = next((c.path for c in problem.copies if c.path.endswith(f"/{name}")), None)
            yield LibraryNeed(name, (), problem.use, copy=copy)


def _requests(entry: EntryPoint) -> Iterator[tuple[str, str | None, Loaded | None]]:
    """Each library of the host's that a file asks for, by itself and with each version node."""
    load = entry.load
    if load.root and _is_from_host(load.root):
        yield load.root.name, None, None
    program = load.root.elf if load.root and entry.before is None else None
    if program and program.interpreter and is_system_path(program.interpreter):
        yield program.interpreter, None, load.root
    for loaded in load.link_map:
        external = [
            name for name, each in load.edges.get(loaded, {}).items() if _is_from_host(each)
        ]
        yield from ((name, None, loaded) for name in external)
        try:
            needs = loaded.elf.symbols.needs.values() if loaded.elf and external else ()
        except BadElfError:
            continue  # It is `bad-elf` already.
        for library, node, weak in needs:
            if library in external and not weak:
                yield library, node, loaded


def _is_from_host(loaded: Loaded) -> bool:
    return loaded.stand_in is not None and not loaded.stand_in.driver


def _hosts_folders(loaded: Loaded | None) -> tuple[str, ...]:
    folders = (folder for text, _, _ in own_lists(loaded) for folder in text.split(":"))
    return tuple(dict.fromkeys(filter(is_system_path, folders)))
