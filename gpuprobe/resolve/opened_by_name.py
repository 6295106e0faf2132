"""Entry points that native code opens itself: from a table, and from `.note.dlopen`."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.notes import dlopen_notes
from gpuprobe.loader.driver import is_driver_library
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load, Loaded
from gpuprobe.loader.verdict import is_clean
from gpuprobe.model.build import NativeFile
from gpuprobe.model.importance import Answer, Importance
from gpuprobe.resolve.entries import Entries
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.processes import Processes
from gpuprobe.tables import table, text

_TABLE = "resolve/opened_by_name.toml"
_BLOCK = 8 << 20


def opened_by_name(
    entries: Entries, processes: Processes, owns: Callable[[str], bool]
) -> list[EntryPoint]:
    found: list[EntryPoint] = []
    seen: set[ElfFile] = set()
    pending = entries.all[::-1]
    while pending:
        entry = pending.pop()
        for loaded in entry.load.link_map if is_clean(entry.load) else ():
            if loaded.elf and loaded.elf not in seen and owns(loaded.path):
                seen.add(loaded.elf)
                opener = _Opener(entries, processes, entry, loaded, loaded.elf)
                edges = _edges(os.path.basename(loaded.path))
                opened = [*(e for edge in edges for e in opener.follow(edge)), *opener.noted()]
                found += opened
                # What is opened by name may open more, as cuDNN's parts do.
                pending += opened[::-1]
    return found


def _edges(opener: str) -> list[dict[str, Any]]:
    if not opener.startswith(_openers()):
        return []
    return [edge for edge in table(_TABLE)["edge"] if fnmatch.fnmatchcase(opener, edge["opener"])]


@cache
def _openers() -> tuple[str, ...]:
    """How their names start. Most builds have none, and need not import a TOML parser."""
    return tuple(re.findall(r'(?m)^opener = "([^"*?[]*)', text(_TABLE)))


class _Opener:
    def __init__(
        self,
        entries: Entries,
        processes: Processes,
        entry: EntryPoint,
        loaded: Loaded,
        elf: ElfFile,
    ) -> None:
        self._entries, self._processes = entries, processes
        self._entry, self._loaded, self._elf = entry, loaded, elf

    def follow(self, edge: dict[str, Any]) -> Iterator[EntryPoint]:
        if "when" in edge:
            file, pattern = edge["when"]
            stated = (
                self._processes.fs.read_text(f"{self._entry.site}/{self._entry.package}/{file}")
                or ""
            )
            if not re.search(pattern, stated):
                return
        process = self._processes.after(self._entry)
        major = re.sub(r".*\.so\.?(\d*).*", r"\1", self._elf.soname or self._loaded.path)
        for pattern in edge["opens"]:
            name = pattern.replace("{major}", major)
            if edge.get("beside") and not self._processes.system.open(
                name := f"{self._loaded.origin}/{name}"
            ):
                continue
            load, after = self._open(process, name, pattern in edge.get("globally", ()))
            if is_clean(load):
                process = after
            elif load.root is None and edge.get("quoted"):
                if not (spelled := self._spelled(name)):
                    continue
                name, load = spelled, self._open(process, spelled, False)[0]
            if (
                not is_clean(load)
                and self._entry.site
                and is_clean(later := self._open(self._imported(name), name, False)[0])
            ):
                load = later
            yield self._result(
                name, load, process, edge["feature"], Importance.OPTIONAL, back_end=True
            )

    def noted(self) -> Iterator[EntryPoint]:
        try:
            notes = list(dlopen_notes(self._elf.notes))
        except BadElfError:
            return
        for note in notes:
            if any(map(is_driver_library, note.sonames)):
                continue
            process = self._processes.after(self._entry)
            loads = {name: self._open(process, name, False)[0] for name in note.sonames[:16]}
            name = next((name for name in loads if is_clean(loads[name])), note.sonames[0])
            need = Importance.REQUIRED if note.priority == "required" else Importance.VARIANT
            feature = note.feature or f"a {note.priority} feature"
            yield self._result(name, loads[name], process, feature, need, back_end=False)

    def _open(self, process: Process, name: str, globally: bool) -> tuple[Load, Process]:
        if "*" in name and "/" not in name:
            name = process.complete(name, self._loaded) or name
        return process.open(name, globally=globally, caller=self._loaded)

    def _imported(self, name: str) -> Process:
        """With all that its package preloads."""
        return self._entries.tracer.process_after(self._entry, name)

    def _result(
        self,
        name: str,
        load: Load,
        process: Process,
        feature: str,
        need: Importance,
        back_end: bool,
    ) -> EntryPoint:
        path = load.root.path if load.root else self._loaded.path
        site = self._entry.site if path.startswith(f"{self._entry.site}/") else None
        chain: tuple[str, ...] = ()
        if not is_clean(load):
            role = self._entries.importance(self._entry)
            opener = os.path.basename(self._loaded.path)
            need, chain = min(need, role.level), (*role.chain, *([opener] if load.root else []))
        entry = EntryPoint(
            NativeFile(path, site), EntryKind.LIBRARY, load, process, Answer(need, chain)
        )
        entry.feature, entry.back_end = feature, back_end
        return entry

    def _spelled(self, pattern: str) -> str | None:
        """The name as the opener's strings have it, or the pattern if they have only its stem."""
        stem, source = os.fsencode(pattern.partition(".so")[0]), self._elf.source
        names = re.compile(re.escape(stem) + rb"(?:\.so(?:\.\d+)*)?")
        found = None
        with contextlib.suppress(BadElfError):
            section = self._elf.sections.get(".rodata")
            start = section.offset if section else 0
            end = min(start + section.size, source.size) if section else source.size
            for at in range(start, end, _BLOCK):
                for name in names.findall(source.read_up_to(at, min(_BLOCK + 256, end - at))):
                    if fnmatch.fnmatchcase(name.decode(), pattern):
                        return str(name.decode())
                    found = pattern
        return found
