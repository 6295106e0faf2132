"""An entry point's link map as a tree."""

from __future__ import annotations

import os

from gpuprobe.gpu.nvidia.driver_names import is_driver_library
from gpuprobe.loader.records import (
    Failure,
    Loaded,
    Missing,
    MissingVersion,
    OtherPython,
    Refused,
    Via,
    WrongArchitecture,
)
from gpuprobe.model import limits
from gpuprobe.model.errors import LimitError
from gpuprobe.model.inquiry import TreeNode
from gpuprobe.resolve.entry import EntryPoint


def tree_of(entry: EntryPoint) -> TreeNode:
    load = entry.load
    if load.root is None:
        unloaded = TreeNode(entry.path, entry.path, None)
        return _failed(entry.path, load.failures[0]) if load.failures else unloaded
    parents: dict[Loaded, tuple[Loaded | None, str]] = {load.root: (None, load.root.name)}
    for loaded in load.link_map:
        for name, needed in load.edges.get(loaded, {}).items():
            parents.setdefault(needed, (loaded, name))
    failures = {(f.requester, f.name): f for f in load.failures if isinstance(f, Missing | Refused)}
    lacking = {f.library: f.nodes for f in load.failures if isinstance(f, MissingVersion)}

    def node(name: str, loaded: Loaded, parent: Loaded | None, depth: int) -> TreeNode:
        searched_for = loaded.parent is parent or loaded.via in (Via.PRELOAD, Via.INTERPRETER)
        first = parents.get(loaded, (parent, name)) == (parent, name) or parent is None
        via = (loaded.via if searched_for else Via.LOADED).value
        if depth > limits.TREE_DEPTH:
            raise LimitError(
                f"{entry.path}: its libraries nest deeper than the limit, {limits.TREE_DEPTH}"
            )
        if not first:
            return TreeNode(name, loaded.path, Via.LOADED.value, repeated=True)
        edges = load.edges.get(loaded, {})
        needed = loaded.elf.needed if loaded.elf else ()
        names = [*needed, *(each for requester, each in failures if requester is loaded)]
        needs = [
            node(each, edges[each], loaded, depth + 1)
            if each in edges
            else _failed(each, failures.get((loaded, each)))
            for each in dict.fromkeys(names)
            if each in edges or (loaded, each) in failures or edges
        ]
        if parent is None:
            preloads = (each for each in load.link_map if each not in parents)
            needs[:0] = [node(each.name, each, loaded, 1) for each in preloads]
        problem = f"lacks {', '.join(lacking[loaded])}" if loaded in lacking else None
        return TreeNode(name, loaded.path, via, tuple(needs), problem=problem)

    return node(os.path.basename(entry.path), load.root, None, 0)


def _failed(name: str, failure: Failure | None) -> TreeNode:
    match failure:
        case Refused():
            return TreeNode(name, failure.path, failure.via.value, problem=failure.reason)
        case WrongArchitecture():
            return TreeNode(name, failure.path, None, problem=f"is for {failure.found}")
        case OtherPython():
            return TreeNode(name, failure.path, None, problem="is for another Python")
    places = failure.searched if isinstance(failure, Missing) else ()
    problem = "not found" + ("; it comes with NVIDIA's driver" if is_driver_library(name) else "")
    searched = tuple((folder, via.value) for folder, via in places)
    return TreeNode(name, None, None, problem=problem, searched=searched)
