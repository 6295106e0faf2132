"""Turns the evidence in files into needs: whose file it is, what loads it, and the instruction."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from gpuprobe.cpu.code import Scopes
from gpuprobe.cpu.records import Evidence
from gpuprobe.cpu.roots import RootKind
from gpuprobe.cpu.variants import family, siblings
from gpuprobe.elf.file import ElfFile
from gpuprobe.model.cpu import CpuNeed
from gpuprobe.model.importance import Importance

if TYPE_CHECKING:
    from gpuprobe.loader.records import Loaded
    from gpuprobe.resolve.entry import EntryPoint
    from gpuprobe.resolve.resolution import Resolution

Found = Mapping[ElfFile, Sequence[Evidence]]


def describe(resolution: Resolution, found: Found, scopes: Scopes) -> Iterator[CpuNeed]:
    locator, variants = resolution.caches.locator, _Variants(resolution, found)
    for elf, evidence in found.items():
        for each in evidence:
            own_import = each.root not in (None, RootKind.CONSTRUCTOR)
            entry, loaded, need, sibling = _user(resolution, elf, variants, own_import)
            holder = elf if each.holder is None else scopes[elf][each.holder]
            path = loaded.path if holder is elf else resolution.files[holder][0][1].path
            chain = resolution.chain(entry, loaded)
            origin = resolution.origin(path)
            site = None if each.address is None else locator.site(holder, each.address)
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


def _package(resolution: Resolution, path: str) -> str:
    """For a file that no installer recorded: its top-level module, else its own name."""
    if path.startswith(tuple(f"{site}/" for site in resolution.build.sites)):
        return resolution.short(path).partition("/")[0].partition(".")[0]
    return os.path.basename(path)


def _user(
    resolution: Resolution, elf: ElfFile, variants: _Variants, own_import: bool
) -> tuple[EntryPoint, Loaded, Importance, str | None]:
    """The entry point that needs the file most, how much, and a variant's baseline sibling."""
    best: tuple[EntryPoint, Loaded, Importance, str | None] | None = None
    for entry, loaded in sorted(resolution.files[elf], key=lambda each: each[0].role is None):
        need, sibling = resolution.importance(entry).level, variants.stand_in(entry)
        if own_import and loaded is not entry.load.root:
            need = (
                Importance.UNUSED
            )  # A module's initialiser does not run for those that link to it.
        elif sibling:
            need = Importance.VARIANT
        if best is None or need > best[2]:
            best = entry, loaded, need, sibling
        if need is Importance.REQUIRED:
            break
    assert best
    return best


class _Variants:
    def __init__(self, resolution: Resolution, found: Found) -> None:
        self._resolution, self._found = resolution, found
        self._families: dict[str, list[str]] = {}
        for file in resolution.build.files:
            self._families.setdefault(family(file.path), []).append(file.path)
        self._entries = {entry.path: entry for entry in resolution.entries}

    def stand_in(self, entry: EntryPoint) -> str | None:
        """Another build of the entry point that is for a lower CPU and shows no unmet need."""
        imports = self._resolution.options.imports
        named = entry.given or any(_is_module(entry.path, each) for each in imports)
        if named:
            return None
        others = siblings(entry.path, self._families.get(family(entry.path), ()))
        return next((each for each in others if self._loads(each)), None)

    def _loads(self, path: str) -> bool:
        if entry := self._entries.get(path):
            return not any(each.elf in self._found for each in entry.load.link_map[:1])
        return self._resolution.caches.store.open(path) not in self._found


def _is_module(path: str, module: str) -> bool:
    return f"/{module.replace('.', '/')}." in path
