"""`static-tls`: initial-exec thread-local data may not fit the room that glibc reserves."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.cases import Case, Diagnosis, use_of
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import PT_TLS
from gpuprobe.elf.relocations import data_relocations
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.phrases import some

if TYPE_CHECKING:
    from gpuprobe.model.problems import Use

# elf/dl-tls.c with the default tunables; alignment leaves a few dozen bytes more.
_ROOM = 1664 + 48
# R_*_TPOFF by machine, from each psABI.
_THREAD_OFFSET = {3: 14, 21: 73, 22: 56, 40: 19, 62: 18, 183: 1030, 243: 11}


class StaticTls(NamedTuple):
    """Opened libraries, each with its bytes of static TLS, that exceed the room together."""

    use: Use
    sizes: tuple[tuple[str, int], ...]

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        from gpuprobe.checks.loading.wording import diagnostic_of, name_of
        from gpuprobe.fixes.actions import Manual, SetEnv

        name, total = name_of(self.use.file), sum(size for _, size in self.sizes)
        shares = some([f"{name_of(path)} {size:,}" for path, size in self.sizes])
        needs = f"{total:,} bytes of static TLS: {shares}"
        room = (
            f'glibc keeps about {_ROOM:,} for opened libraries, and then says "cannot '
            'allocate memory in static TLS block"'
        )
        preload = SetEnv("LD_PRELOAD", self.use.file, before="load it at start-up: ")
        return diagnostic_of(
            self,
            Rule.STATIC_TLS,
            Severity.WARNING,
            name,
            f"loading {name} needs {needs}; {room}",
            [Manual("rebuild it without -ftls-model=initial-exec"), preload],
            [("needs", needs), ("but", room)],
            bytes=dict(self.sizes),
            room=_ROOM,
        )


def detect(diagnosis: Diagnosis) -> Iterator[StaticTls]:
    resolution = diagnosis.resolution
    if "optional_static_tls" in resolution.host.environment.get("GLIBC_TUNABLES", ""):
        return
    sizes = {elf: size for elf in resolution.files if (size := _static_size(elf))}
    if sum(sizes.values()) <= _ROOM:
        return
    reported: set[ElfFile | None] = set()
    for entry in resolution.entries:
        if entry.before is None:
            continue
        start = resolution.processes.python if entry.site else entry.before
        new = (each for each in entry.load.link_map if each.elf in sizes and not start.holds(each))
        users = {each: sizes[each.elf] for each in new if each.elf}
        if sum(users.values()) <= _ROOM:
            continue
        order = sorted(users, key=lambda each: -users[each])
        if order[0].elf not in reported:
            level = resolution.importance(entry).level
            if level is Importance.REQUIRED or (entry.site and level > Importance.VARIANT):
                reported.add(order[0].elf)
                use = use_of(resolution, [Case(entry, None, order[0], level)])
                yield StaticTls(use, tuple((each.path, users[each]) for each in order))


def _static_size(elf: ElfFile) -> int:
    """A file may use that model only for other files' variables, which costs it nothing."""
    segment, kind = elf.segment(PT_TLS), _THREAD_OFFSET.get(elf.architecture.machine)
    # AArch64's linker does not set the flag.
    if segment is None or not (elf.static_tls or elf.architecture.machine == 183):
        return 0
    if segment.memory_size <= 256 and elf.static_tls:
        return segment.memory_size
    try:
        offsets = (each for each in data_relocations(elf) if each.kind == kind)
        own = any(not each.symbol or elf.symbols[each.symbol].section for each in offsets)
        return segment.memory_size if own else 0
    except BadElfError:
        return 0
