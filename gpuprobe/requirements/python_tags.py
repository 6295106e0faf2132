"""The ABI tags of a build that names no Python: saved with it, and held against one later."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from gpuprobe.checks.loading.cases import Case, use_of
from gpuprobe.checks.loading.python_abi import ForeignPython
from gpuprobe.model.build import Interpreter, Layout
from gpuprobe.model.importance import Importance
from gpuprobe.model.requirements import TaggedModules
from gpuprobe.pyimport.finder import is_tagged
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.resolution import Resolution

_OF_ANY_PYTHON = (".abi3.so", ".so")


def tagged_modules(resolution: Resolution) -> Iterator[TaggedModules]:
    """None where the build's interpreter or folders give a version: they are judged already."""
    build, processes = resolution.build, resolution.processes
    if build.interpreter or (processes.version and build.layout is not Layout.WHEEL):
        return
    groups: dict[tuple[str | None, tuple[str, ...]], list[EntryPoint]] = {}
    listings: dict[str, Sequence[str]] = {}
    for entry in resolution.entries:
        folder, name = os.path.split(entry.path)
        if entry.kind is EntryKind.EXTENSION and is_tagged(name):
            if folder not in listings:
                listings[folder] = resolution.fs.names(folder)
            stem = name.partition(".")[0]
            endings = {each[len(stem) :] for each in listings[folder] if each.startswith(stem)}
            if endings.isdisjoint((*_OF_ANY_PYTHON, ".py")):
                tags = sorted(e for e in endings if e[:1] == "." and is_tagged(stem + e))
                groups.setdefault((entry.package, tuple(tags)), []).append(entry)
    for (_, suffixes), entries in groups.items():
        if set(suffixes).isdisjoint(processes.suffixes):
            continue  # They contradict their own wheel's name, which is a finding already.
        first = resolution.most_needed(entries)
        if (need := resolution.importance(first).level) is not Importance.UNUSED:
            cases = [Case(each, None, None, need) for each in (first, *entries)]
            yield TaggedModules(suffixes, use_of(resolution, cases))


def foreign_modules(
    modules: Sequence[TaggedModules], python: Interpreter, *, exact: bool
) -> Iterator[ForeignPython]:
    """Unless `exact`, it stands for a host's own interpreter, of which only the version is like."""
    if python.version is None:
        return
    abi = f".cpython-{python.version[0]}{python.version[1]}"
    for each in modules:
        if exact and python.suffixes:
            fits = not set(each.suffixes).isdisjoint(python.suffixes)
        else:
            fits = any(s.startswith((f"{abi}-", f"{abi}m-", f"{abi}t-")) for s in each.suffixes)
        if not fits:
            path = each.use.file.removesuffix(".so").rpartition(".")[0] + each.suffixes[0]
            suffixes = python.suffixes or (f"{abi}.so", *_OF_ANY_PYTHON)
            yield ForeignPython(each.use, (path,), suffixes, python.path)
