"""Programs that open a library by its path, so that their plugins find it loaded, as java does."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Missing
from gpuprobe.loader.verdict import is_clean
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.opened_by_name import constants_matching
from gpuprobe.resolve.processes import Processes


class Launchers:
    """The programs of a build, as hosts of the libraries of their own package."""

    def __init__(self, processes: Processes, entries: Iterable[EntryPoint]) -> None:
        self._processes, self._origin = processes, processes.origins.origin
        self._programs = [e for e in entries if e.kind is EntryKind.PROGRAM and is_clean(e.load)]
        self._paths: dict[tuple[ElfFile, str], list[str]] = {}

    def hosted(self, entry: EntryPoint) -> EntryPoint:
        """The library in the process of a program that has opened what it misses, if one does."""
        names = {each.name for each in entry.load.failures if isinstance(each, Missing)}
        shipped = [f.path for f in self._processes.files if os.path.basename(f.path) in names]
        for program in self._programs if shipped else ():
            if self._origin(program.path) != self._origin(entry.path):
                continue
            if process := self._opening(program, shipped):
                load = self._processes.open(process, entry.path)[0]
                return replace(entry, load=load, before=process)
        return entry

    def _opening(self, program: EntryPoint, libraries: list[str]) -> Process | None:
        """Its process, once it has opened those of the libraries that it has a path for."""
        process = None
        for path in libraries:
            before = process or self._processes.after(program)
            if not before.has(os.path.basename(path)) and any(self._ways_to(program, path)):
                load, after = self._processes.open(before, path, globally=True)
                process = after if is_clean(load) else process
        return process

    def _ways_to(self, program: EntryPoint, path: str) -> Iterator[str]:
        """Strings in its code that may spell the path. A bare name would be searched for."""
        name, fs = os.path.basename(path), self._processes.fs
        pattern = re.compile(re.escape(os.fsencode(f"/{name}\0")))
        for loaded in program.load.link_map:
            if (elf := loaded.elf) and self._processes.owns(loaded.path) and _calls_dlopen(elf):
                if (elf, name) not in self._paths:
                    found = constants_matching(elf, pattern, whole=True)
                    self._paths[elf, name] = [os.fsdecode(each[:-1]) for each in found]
                for text in self._paths[elf, name]:
                    complete = text.startswith("/") and "%" not in text and text.count("/") > 1
                    if not complete or path.endswith(text) or fs.real(text) == fs.real(path):
                        yield text


def _calls_dlopen(elf: ElfFile) -> bool:
    with suppress(BadElfError):
        return any(each.name == b"dlopen" for each in elf.symbols.imports.values())
    return False
