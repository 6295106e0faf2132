"""`exec-stack`: a library asks for an executable stack, which dlopen refuses from glibc 2.41."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.loading.cases import Diagnosis, grouped, use_of
from gpuprobe.checks.loading.wording import diagnostic_of, name_of, severity_of
from gpuprobe.fixes.actions import Manual, Patchelf
from gpuprobe.loader import records
from gpuprobe.model.finding import Rule
from gpuprobe.model.problems import Use

_ASKS = "asks for an executable stack"


class ExecutableStack(NamedTuple):
    """A library that this glibc does not open for its executable stack."""

    use: Use
    glibc: str
    stated: bool
    """False where the file has no PT_GNU_STACK at all."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, name = self.use, name_of(self.use.file)
        asks = ("" if self.stated else "has no PT_GNU_STACK, which ") + _ASKS
        refused = f"from 2.41 glibc refuses that in dlopen, and this is {self.glibc}"
        clear = Patchelf(
            use.file, ("--clear-execstack",), before="run ", after=" (needs patchelf 0.18)"
        )
        return diagnostic_of(
            self,
            Rule.EXEC_STACK,
            severity_of(use, require_gpu),
            name,
            f"{name} {asks}; {refused}",
            [Manual("link it with -Wl,-z,noexecstack"), clear],
            [("file", asks), ("but", refused)],
            glibc=self.glibc,
        )


def diagnose(diagnosis: Diagnosis) -> Iterator[ExecutableStack]:
    resolution, cases = diagnosis.resolution, diagnosis.of(records.ExecutableStack)
    for elf, group in grouped(cases, lambda case: case.failure.requester.elf).items():
        glibc = resolution.process_of(group[0].entry).search.runtime.glibc
        stated = bool(elf and elf.executable_stack)
        yield ExecutableStack(use_of(resolution, group), str(glibc), stated)


def describe_unused(path: str, failure: records.Failure) -> Iterator[tuple[str, str]]:
    if isinstance(failure, records.ExecutableStack):
        yield name_of(path), _ASKS
