"""`duplicate-runtime`: two copies of Intel's or LLVM's OpenMP runtime serve one process.

Each registers itself under one name as it starts, and aborts if another has (kmp_runtime.cpp in
LLVM). GCC's libgomp does not, so its copies live together.
"""

from __future__ import annotations

import re
import signal
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Library
from gpuprobe.checks.loading.wording import library_details, name_of
from gpuprobe.elf.file import ElfFile
from gpuprobe.fixes.actions import Manual, SetEnv
from gpuprobe.loader.records import Load, Loaded
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.opened_by_name import constants_matching
from gpuprobe.resolve.resolution import Resolution

_REGISTRATION = re.compile(rb"__KMP_REGISTERED_LIB_%d(?:_%d)?(?=\0)")
_MOST_COPIES = 8


class DuplicateRuntime(NamedTuple):
    """Two runtimes, and what loads each."""

    copies: tuple[Library, Library]
    users: tuple[str, str]
    imported: bool
    """The imports that were asked about load both."""
    allowed: bool

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        (first, second), users = self.copies, " and ".join(self.users)
        both = f"{users} each load their own OpenMP runtime, {first.short()} and {second.short()}"
        when = "" if self.imported else "in one process, "
        effect = f"{when}the second to start aborts with OMP: Error #15"
        if self.allowed:
            effect = "KMP_DUPLICATE_LIB_OK lets both run, which may be slow or give wrong results"
        # It is one wheel's private copy: a way out for one run, and no step of a plan.
        preload = SetEnv(
            "LD_PRELOAD", first.path, exported=False, before="make both use one: run with "
        )
        return Diagnostic(
            Rule.DUPLICATE_RUNTIME,
            Severity.NOTE if self.allowed else Severity.WARNING,
            second.path,
            name_of(second.path),
            f"{both}: {effect}",
            [preload, Manual("install builds that share one runtime", separator="; or ")],
            {"files": [second.path, first.path], "copies": list(map(library_details, self.copies))},
            [("loads", both), ("but", effect)],
            self,
            Symptoms(signal=signal.SIGABRT),
        )


def judge_runtimes(resolution: Resolution, runtimes: set[ElfFile]) -> Iterator[DuplicateRuntime]:
    """`runtimes` are the files that offer the runtime's interface."""
    names = {each: set(constants_matching(each, _REGISTRATION)) for each in runtimes}
    users: dict[ElfFile, tuple[EntryPoint, Loaded]] = {}
    for entry in resolution.entries:
        used = _serving(entry.load, runtimes)
        # A runtime that lies in a folder by itself serves nothing.
        if not (used and used.elf) or used.elf in users or used is entry.load.root:
            continue
        loads = entry.site and entry.before and not entry.load.fails
        if loads and resolution.least_importance(entry).level > Importance.VARIANT:
            users[used.elf] = entry, used
    imported = bool(resolution.options.imports)
    told: set[frozenset[ElfFile]] = set()
    for one, other in permutations(list(users)[:_MOST_COPIES], 2):
        (first, own), (second, rival) = users[one], users[other]
        if frozenset((one, other)) in told or not names[one] & names[other]:
            continue
        if not imported:
            later = resolution.processes.open(resolution.process_of(first), second.path)[0]
            if (got := _serving(later, runtimes)) is None or got.elf is one:
                continue  # They have one SONAME, so the copy that is there serves both.
        told.add(frozenset((one, other)))
        copies = (Library(each.path, resolution.origin(each.path)) for each in (own, rival))
        packages = first.package or "", second.package or ""
        files = name_of(first.path), name_of(second.path)
        setting = resolution.host.environment.get("KMP_DUPLICATE_LIB_OK", "").lower()
        yield DuplicateRuntime(
            (next(copies), next(copies)),
            files if packages[0] == packages[1] else packages,
            imported,
            setting.startswith(("t", "y", "1", "on")),
        )


def _serving(load: Load, runtimes: set[ElfFile]) -> Loaded | None:
    """Calls go to the first in the scope, and any other never starts."""
    if not any(each.elf in runtimes for each in load.link_map):
        return None
    return next(each for each in load.scope if each.elf in runtimes)
