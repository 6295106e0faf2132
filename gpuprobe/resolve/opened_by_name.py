"""Entry points that native code opens itself: from a table, and from `.note.dlopen`."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from gpuprobe.elf import soname
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.notes import dlopen_notes
from gpuprobe.gpu.nvidia.driver_names import is_driver_library
from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load, Loaded
from gpuprobe.loader.verdict import is_clean
from gpuprobe.model.importance import Answer, Importance
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.importance import Importances
from gpuprobe.resolve.processes import Processes
from gpuprobe.tables import rows

_BLOCK = 8 << 20
_Record = dict[str, tuple[str, ...]]


def opened_by_name(
    entries: list[EntryPoint], processes: Processes, importances: Importances
) -> list[EntryPoint]:
    found: list[EntryPoint] = []
    seen: set[ElfFile] = set()
    pending = entries[::-1]
    while pending:
        entry = pending.pop()
        for loaded in entry.load.link_map if is_clean(entry.load) else ():
            if loaded.elf and loaded.elf not in seen and processes.owns(loaded.path):
                seen.add(loaded.elf)
                opener = _Opener(processes, importances, entry, loaded)
                name = os.path.basename(loaded.path)
                records = (each for each in _records() if name.startswith(each["opener"]))
                opened = [*(e for each in records for e in opener.listed(each)), *opener.noted()]
                found += opened
                # What is opened by name may open more, as cuDNN's parts do.
                pending += opened[::-1]
    return found


@cache
def _records() -> list[_Record]:
    records: list[_Record] = []
    for key, *words in rows("resolve/opened_by_name.txt"):
        records += [{}] if key == "opener" else []
        records[-1][key] = (*records[-1].get(key, ()), *words)
    return records


class _Opener:
    """A loaded file that may call `dlopen`, in the process of an entry point."""

    def __init__(
        self, processes: Processes, importances: Importances, entry: EntryPoint, loaded: Loaded
    ) -> None:
        assert loaded.elf
        self._processes, self._importances = processes, importances
        self._entry, self._loaded, self._elf = entry, loaded, loaded.elf

    def listed(self, record: _Record) -> Iterator[EntryPoint]:
        if "when" in record:
            file, pattern = record["when"]
            path = f"{self._entry.site}/{self._entry.package}/{file}"
            if not re.search(pattern, self._processes.fs.read_text(path) or ""):
                return
        variable, values = record.get("variable", ("", ""))
        setting = self._processes.system.host.environment.get(variable)
        if setting and not re.search(values, setting):
            return
        process = self._processes.after(self._entry)
        major = re.sub(r".*\.so\.?(\d*).*", r"\1", self._elf.soname or self._loaded.path)
        for pattern in record["opens"]:
            name, answer = pattern.replace("{major}", major), Answer(Importance.OPTIONAL)
            if "beside" in record:
                name = os.path.normpath(f"{self._loaded.origin}/{name}")
                if not self._processes.system.open(name):
                    continue
            load, after = self._open(process, name, pattern in record.get("globally", ()))
            if is_clean(load):
                process = after
            elif load.root is None and "quoted" in record:
                if not (spelled := self._spelled(name)):
                    continue
                name, load = spelled, self._open(process, spelled)[0]
            if not is_clean(load) and self._entry.site:
                trace = self._importances.tracer.after_preloads(self._entry, name)
                later = self._open(trace.process, name)[0]
                load = later if is_clean(later) else load
                answer = answer.with_caveats(trace.caveats)
            entry = self._opened(load, process, " ".join(record["feature"]), answer)
            yield replace(entry, back_end="no_gpu" not in record)

    def noted(self) -> Iterator[EntryPoint]:
        try:
            notes = list(dlopen_notes(self._elf.notes))
        except BadElfError:
            return
        for note in notes:
            if any(map(is_driver_library, note.sonames)):
                continue
            process = self._processes.after(self._entry)
            loads = [self._open(process, name)[0] for name in note.sonames[:16]]
            load = next(filter(is_clean, loads), loads[0])
            level = Importance.REQUIRED if note.priority == "required" else Importance.VARIANT
            feature = note.feature or f"a {note.priority} feature"
            yield self._opened(load, process, feature, Answer(level))

    def _open(self, process: Process, name: str, globally: bool = False) -> tuple[Load, Process]:
        if "*" in name and "/" not in name:
            name = process.complete(name, self._loaded) or name
        return process.open(name, globally=globally, caller=self._loaded)

    def _opened(self, load: Load, before: Process, feature: str, answer: Answer) -> EntryPoint:
        """A failure matters no more than the entry point that leads to it."""
        path = load.root.path if load.root else self._loaded.path
        site = self._entry.site if path.startswith(f"{self._entry.site}/") else None
        if not is_clean(load):
            outer = self._importances.of(self._entry).with_caveats(answer.caveats)
            opener = [os.path.basename(self._loaded.path)] if load.root else []
            answer = outer.at_most(answer.level)._replace(chain=(*outer.chain, *opener))
        return EntryPoint(path, site, EntryKind.LIBRARY, load, before, answer, feature=feature)

    def _spelled(self, pattern: str) -> str | None:
        """The name as the opener's strings have it, or the pattern if they have only its stem."""
        names = re.compile(re.escape(os.fsencode(soname.stem(pattern))) + rb"(?:\.so(?:\.\d+)*)?")
        found = None
        for name in map(os.fsdecode, constants_matching(self._elf, names)):
            if fnmatch.fnmatchcase(name, pattern):
                return name
            found = pattern
        return found


def constants_matching(
    elf: ElfFile, pattern: re.Pattern[bytes], whole: bool = False
) -> Iterator[bytes]:
    """Each match in the file's read-only data; with `whole`, from the start of its C string."""
    source = elf.source
    with contextlib.suppress(BadElfError):
        section = elf.sections.get(".rodata")
        start = section.offset if section else 0
        end = min(start + section.size, source.size) if section else source.size
        for at in range(start, end, _BLOCK):
            block = source.read_up_to(at, min(_BLOCK + 256, end - at))
            for match in pattern.finditer(block):
                first = block.rfind(b"\0", 0, match.start()) + 1 if whole else match.start()
                yield block[first : match.end()]
