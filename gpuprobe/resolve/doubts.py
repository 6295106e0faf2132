"""Which doubts count. An error needs proof, and a pass needs sight.

Code that the tracer did not understand is everywhere. It counts only where it could have changed
the outcome for a file that fails.
"""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property

from gpuprobe.elf import soname
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.binding import DamagedProviderError
from gpuprobe.loader.records import Failure, Missing, MissingVersion, Refused, Undefined
from gpuprobe.loader.verdict import lacks_only_driver
from gpuprobe.model.build import NativeFile
from gpuprobe.model.importance import Doubt, Importance, Unseen
from gpuprobe.pyimport.finder import module_name
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.processes import Processes


def weigh_doubts(entries: Sequence[EntryPoint], processes: Processes) -> tuple[EntryPoint, ...]:
    """A failure that is not proved is no longer required. Other doubts of one are dropped."""
    return tuple(map(_Scales(processes, entries).weighed, entries))


class _Scales:
    """Holds doubts against what the environment has."""

    def __init__(self, processes: Processes, entries: Sequence[EntryPoint]) -> None:
        self._loads = {os.path.normpath(each.path): each.load for each in entries if each.imports}
        self._processes, self._build = processes, processes.build
        self._open = processes.system.open

    def weighed(self, entry: EntryPoint) -> EntryPoint:
        answer = entry.answer
        if not (answer and answer.undecided):
            return entry
        level, doubts, excuses = answer.level, answer.doubts, list(answer.excuses)
        if level <= Importance.VARIANT:
            doubts, excuses = (), []
        excuses = [d for d in excuses if _may_avoid(d, entry)] or self._preloads(entry, excuses)
        answer = answer._replace(
            level=min(level, Importance.ATTEMPTED) if excuses else level,
            doubts=doubts,
            excuses=tuple(excuses),
            undecided=answer.undecided if doubts or excuses else (),
        )
        return replace(entry, answer=answer)

    def _preloads(self, entry: EntryPoint, doubts: list[Doubt]) -> list[Doubt]:
        """The code that could have loaded all that the file lacks; none if some is nowhere."""
        doubts = [each for each in doubts if each.kind is not Unseen.CATCH]
        found: list[Doubt] = []
        for failure in entry.load.failures if doubts else ():
            if lacks_only_driver(failure) or (type(failure) is Undefined and not failure.immediate):
                continue
            copies = self._copies(failure, entry)
            copies += [needed for copy in copies for needed in self._lacked_by(copy)]
            able = [d for d in doubts if any(self._may_load(d, c, entry) for c in copies)]
            if not able:
                return []
            found += reversed(able)
        # A plain `dlopen` is the likeliest, and then what came last.
        return sorted(found, key=lambda each: each.kind.value)

    def _copies(self, failure: Failure, entry: EntryPoint) -> list[str]:
        """The files that would mend a failure, if they were loaded first."""
        if isinstance(failure, Missing | Refused):
            gone = map(os.path.basename, self._processes.gone)
            return [] if "/" in failure.name or failure.name in gone else self._named(failure.name)
        if isinstance(failure, MissingVersion):
            wanted, copies = set(failure.nodes), self._named(failure.library.name)
            return [each for each in copies if wanted <= self._nodes(each)]
        if not isinstance(failure, Undefined):
            return []
        lacking, suppliers = set(failure.immediate), []
        for path in self._libraries:
            with suppress(BadElfError, DamagedProviderError):
                if isinstance(elf := self._open(path), ElfFile) and path != entry.path:
                    supplied = self._processes.caches.binder.supplied(elf, failure.immediate)
                    lacking -= supplied
                    suppliers += [path] if supplied else []
        return [] if lacking else suppliers

    def _lacked_by(self, copy: str) -> list[str]:
        """An import has tried that copy in vain: it would have loaded after these."""
        failures = self._loads[copy].failures if copy in self._loads else ()
        found = [self._named(each.name) if isinstance(each, Missing) else [] for each in failures]
        return [path for each in found for path in each] if all(found) else []

    def _named(self, name: str) -> list[str]:
        kin = self._by_stem.get(soname.stem(name), ())
        files = ((path, self._open(path)) for path in kin)
        return [
            path
            for path, elf in files
            if isinstance(elf, ElfFile) and name in (elf.soname, os.path.basename(path))
        ]

    def _nodes(self, path: str) -> set[str]:
        with suppress(BadElfError):
            if isinstance(elf := self._open(path), ElfFile):
                return set(elf.symbols.nodes.values())
        return set()

    def _may_load(self, doubt: Doubt, copy: str, entry: EntryPoint) -> bool:
        name, fs = os.path.basename(copy), self._processes.fs
        if doubt.kind is Unseen.OPEN and doubt.names:
            return any(self._brings(pattern, copy) for pattern in doubt.names)
        stem = soname.stem(name)
        if doubt.kind is Unseen.NATIVE:
            elf = self._open(doubt.path)
            opens = isinstance(elf, ElfFile) and b"dlopen" in elf.strings
            return opens and os.fsencode(f"{stem}.so") in (fs.read_bytes(doubt.path) or b"")
        owner = NativeFile(copy, self._build.site_of(copy)).package
        at_start = doubt.path.endswith((".pth", "/sitecustomize.py"))
        if at_start or owner in doubt.packages or entry.package in doubt.packages:
            return True
        words = "|".join(re.escape(each) for each in (stem, owner) if each)
        return re.search(rf"""["'/](?:{words})["'/.]""", fs.read_text(doubt.path) or "") is not None

    def _brings(self, pattern: str, copy: str) -> bool:
        """Whether a library of such a name is the copy, or needs it."""
        name = os.path.basename(copy)
        fitting = (p for p in self._libraries if fnmatchcase(os.path.basename(p), pattern))
        files = ((path, self._open(path)) for path in fitting)
        return any(p == copy or (isinstance(e, ElfFile) and name in e.needed) for p, e in files)

    @cached_property
    def _libraries(self) -> list[str]:
        """The environment's: the build's own, and those of what it depends on."""
        processes, fs = self._processes, self._processes.fs
        paths = [*(file.path for file in processes.files), *processes.origins.claims]
        if not processes.files:  # As for `gpuprobe imports`, whose build is Python's path alone.
            paths += (path for site in self._build.sites for path in fs.files_under(site))
        paths += (f"{top}/lib/{n}" for top in self._build.inputs for n in fs.names(f"{top}/lib"))
        return [path for path in dict.fromkeys(paths) if ".so" in os.path.basename(path)]

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index: dict[str, list[str]] = {}
        for path in self._libraries:
            index.setdefault(soname.stem(path), []).append(path)
        return index


def _may_avoid(doubt: Doubt, entry: EntryPoint) -> bool:
    """Whether it may catch the failure, or not get to it."""
    if doubt.kind is not Unseen.CATCH:
        return doubt.kind is Unseen.SKIP
    return not doubt.names or module_name(entry.path, entry.site or "") in doubt.names
