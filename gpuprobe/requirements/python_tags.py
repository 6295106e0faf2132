"""The tags of a wheel and of extension modules, saved to be held against a target later."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache

from gpuprobe.checks.loading.cases import Case, use_of
from gpuprobe.model.build import Layout
from gpuprobe.model.importance import Importance
from gpuprobe.model.requirements import TaggedModules, Wheel
from gpuprobe.packages.tags import tags_of
from gpuprobe.pyimport.finder import is_tagged
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.resolution import Resolution


def tagged_wheel(resolution: Resolution) -> Wheel | None:
    build, name = resolution.build, os.path.basename(resolution.build.path)
    tagged = build.layout is Layout.WHEEL and tags_of(name)
    return Wheel(name, build.interpreter is not None) if tagged else None


def tagged_modules(resolution: Resolution) -> Iterator[TaggedModules]:
    """Empty where the build's interpreter or folders give a version: they are judged already."""
    build, processes = resolution.build, resolution.processes
    if build.interpreter or (processes.version and build.layout is not Layout.WHEEL):
        return
    groups: dict[tuple[str | None, tuple[str, ...]], list[EntryPoint]] = {}
    names_in = cache(resolution.fs.names)
    for entry in resolution.entries:
        folder, name = os.path.split(entry.path)
        if entry.kind is EntryKind.EXTENSION and is_tagged(name):
            stem = name.partition(".")[0]
            endings = {each[len(stem) :] for each in names_in(folder) if each.startswith(stem)}
            if endings.isdisjoint((".so", ".py")):
                tags = sorted(e for e in endings if e[:1] == "." and is_tagged(stem + e))
                groups.setdefault((entry.package, tuple(tags)), []).append(entry)
    for (_, suffixes), entries in groups.items():
        if set(suffixes).isdisjoint(processes.suffixes):
            continue  # They contradict their own wheel's name, which is a finding already.
        first = resolution.most_needed(entries)
        if (need := resolution.importance(first).level) is not Importance.UNUSED:
            cases = [Case(each, None, None, need) for each in (first, *entries)]
            yield TaggedModules(suffixes, use_of(resolution, cases))
