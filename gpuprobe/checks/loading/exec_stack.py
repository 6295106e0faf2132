"""`exec-stack`: a library asks for an executable stack, which dlopen refuses from glibc 2.41."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading import Diagnosis
from gpuprobe.checks.loading.cases import grouped, use_of
from gpuprobe.checks.loading.unused import UnusedFailure
from gpuprobe.checks.loading.wording import load_chain, name_of, severity_of, use_details
from gpuprobe.fixes.actions import Manual, Patchelf
from gpuprobe.loader import records
from gpuprobe.loader.records import Failure
from gpuprobe.model.finding import Rule
from gpuprobe.model.problems import Use


class ExecutableStack(NamedTuple):
    """A library that this glibc does not open for its executable stack."""

    use: Use
    glibc: str
    stated: bool
    """False where the file has no PT_GNU_STACK at all."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use = self.use
        asks = (
            "asks for an executable stack"
            if self.stated
            else "has no PT_GNU_STACK, which asks for an executable stack"
        )
        refused = f"from 2.41 glibc refuses that in dlopen, and this is {self.glibc}"
        return Diagnostic(
            Rule.EXEC_STACK,
            severity_of(use, require_gpu),
            use.file,
            name_of(use.file),
            f"{name_of(use.file)} {asks}; {refused}",
            [
                Manual("link it with -Wl,-z,noexecstack"),
                Patchelf(use.file, ("--clear-execstack",), before="run ", after=" (patchelf 0.18)"),
            ],
            {**use_details(use), "glibc": self.glibc},
            (("file", asks), ("but", refused), *load_chain(use)),
            problem=self,
            symptoms=Symptoms(refused=(use.file, *use.files)),
        )


def diagnose(diagnosis: Diagnosis) -> Iterator[ExecutableStack]:
    resolution, cases = diagnosis.resolution, diagnosis.of(records.ExecutableStack)
    for elf, group in grouped(cases, lambda case: case.failure.requester.elf).items():
        glibc = resolution.process_of(group[0].entry).search.runtime.glibc
        stated = bool(elf and elf.executable_stack)
        yield ExecutableStack(use_of(resolution, group), str(glibc), stated)


def describe_unused(path: str, failure: Failure) -> UnusedFailure | None:
    if not isinstance(failure, records.ExecutableStack):
        return None
    return UnusedFailure(path, Rule.EXEC_STACK, name_of(path), "asks for an executable stack")
