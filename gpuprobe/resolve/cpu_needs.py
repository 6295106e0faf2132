"""Turns the evidence in files into needs: whose file it is, what loads it, and the instruction."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence

from gpuprobe.cpu.code import Scopes
from gpuprobe.cpu.records import Evidence
from gpuprobe.cpu.roots import RootKind
from gpuprobe.cpu.variants import family, siblings
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.records import Loaded
from gpuprobe.model.cpu import CpuNeed
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.importance import Caveat, Importance
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.gaps import further_gaps
from gpuprobe.resolve.resolution import Resolution

_Evidence = Mapping[ElfFile, Sequence[Evidence]]


def describe(
    resolution: Resolution, found: _Evidence, scopes: Scopes
) -> Iterator[CpuNeed | NotChecked]:
    site_at, users = resolution.caches.site_at, _Users(resolution, found)
    for elf, evidence in found.items():
        for each in evidence:
            own_import = each.root not in (None, RootKind.CONSTRUCTOR)
            need, entry, loaded, sibling = users.neediest(elf, own_import)
            holder = elf if each.holder is None else scopes[elf][each.holder]
            path = loaded.path if holder is elf else resolution.path_of(holder)
            chain = resolution.chain(entry, loaded)
            origin = resolution.origin(path)
            site = None if each.address is None else site_at(holder, each.address)
            yield CpuNeed(
                each.basis,
                each.features,
                path,
                need,
                str(origin) or _package(resolution, path),
                origin.installer,
                chain if holder is elf else (*chain, os.path.basename(path)),
                site.instruction if site else "",
                site.function if site else "",
                each.address,
                each.root or "",
                each.raises,
                resolution.short(sibling) if sibling else each.remark,
            )
    yield from further_gaps(resolution, users.caveats)


def _package(resolution: Resolution, path: str) -> str:
    """For a file that no installer recorded: its top-level module, else its own name."""
    if path.startswith(tuple(f"{site}/" for site in resolution.build.sites)):
        return resolution.short(path).partition("/")[0].partition(".")[0]
    return os.path.basename(path)


class _Users:
    """The entry points that load files with evidence, and the caveats of asking about them."""

    def __init__(self, resolution: Resolution, found: _Evidence) -> None:
        self._resolution, self._found = resolution, found
        self._families: dict[str, list[str]] = {}
        for file in resolution.processes.files:
            self._families.setdefault(family(file.path), []).append(file.path)
        self._entries = {entry.path: entry for entry in resolution.entries}
        self.caveats: set[Caveat] = set()

    def neediest(
        self, elf: ElfFile, own_import: bool
    ) -> tuple[Importance, EntryPoint, Loaded, str | None]:
        """How much the file is needed, by which entry point, and a variant's baseline sibling."""
        uses = []
        for entry, loaded in sorted(self._resolution.files[elf], key=lambda use: not use[0].answer):
            answer, sibling = self._resolution.importance(entry), self._baseline_sibling(entry)
            self.caveats.update(answer.caveats)
            level = Importance.VARIANT if sibling else answer.level
            # A module's initialiser does not run for those that link to it.
            if own_import and loaded is not entry.load.root:
                level = Importance.UNUSED
            uses.append((level, entry, loaded, sibling))
            if level is Importance.REQUIRED:
                break
        return max(uses, key=lambda use: use[0])

    def _baseline_sibling(self, entry: EntryPoint) -> str | None:
        """Another build of the entry point that is for a lower CPU and shows no unmet need."""
        stems = (f"/{module.replace('.', '/')}." for module in self._resolution.options.imports)
        if entry.given or any(stem in entry.path for stem in stems):
            return None
        others = siblings(entry.path, self._families.get(family(entry.path), ()))
        return next((each for each in others if self._loads(each)), None)

    def _loads(self, path: str) -> bool:
        if entry := self._entries.get(path):
            return not any(each.elf in self._found for each in entry.load.link_map[:1])
        return self._resolution.system.open(path) not in self._found
