"""`bad-elf`: a file is no library that the loader accepts."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading import remedies
from gpuprobe.checks.loading.cases import Diagnosis, Library, grouped, use_of
from gpuprobe.checks.loading.wording import (
    diagnostic_of,
    library_details,
    load_chain,
    name_of,
    severity_of,
)
from gpuprobe.elf.errors import Defect
from gpuprobe.fixes.actions import Action, Manual
from gpuprobe.loader.records import Failure, Missing, Refused
from gpuprobe.loader.refusal import refusal
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use

if TYPE_CHECKING:
    from gpuprobe.model.machine import Machine
    from gpuprobe.pyimport.trace import Trace

_FIXES = {
    Defect.LFS_POINTER: (
        "fetch the real file (git lfs install && git lfs pull) and build or install again"
    ),
    Defect.MISALIGNED: (
        "redo the patching from the original file with a current patchelf, and strip before "
        "patchelf, not after"
    ),
    Defect.LINKER_SCRIPT: "link to the library that the script names, by its SONAME",
    Defect.NO_MODULE: "give it its original name, or rebuild it with PyMODINIT_FUNC under this one",
    Defect.REMOVED_NEED: (
        "put the entry back (patchelf --add-needed), or link it again without that library"
    ),
    Defect.PACKED_RELOCATIONS: (
        "link it again without --pack-dyn-relocs=relr; -z pack-relative-relocs packs them in a "
        "way that glibc 2.36 and newer accept"
    ),
    Defect.STUB_LOADER: "set programs.nix-ld.enable = true, or package it with autoPatchelfHook",
    Defect.FOREIGN: "install the Linux build",
    Defect.UNREADABLE: "make it readable (chmod a+r)",
}
# With any other defect, the file may be of use to a linker, another system or another user.
_USELESS = (Defect.EMPTY, Defect.TRUNCATED, Defect.DAMAGED, Defect.MISALIGNED)


class BadFile(NamedTuple):
    """A file that the loader refuses."""

    use: Use
    library: Library
    defect: Defect
    reason: str
    working: Library | None

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, library = self.use, self.library
        name = name_of(library.path)
        evidence = [("file", self.reason)]
        if self.working:
            evidence += [("copy", library.with_route()), ("works", self.working.path)]
        # The loader touches the pages that a truncated file lacks.
        death = signal.SIGBUS if self.defect is Defect.TRUNCATED else None
        chain = use.chain if use.file == library.path else (*use.chain, name)
        return diagnostic_of(
            self,
            Rule.BAD_ELF,
            severity_of(use, require_gpu),
            name,
            f"{name} {self.reason}",
            [self._fix()],
            evidence,
            Symptoms(refused=(library.path, *use.files), signal=death),
            file=library.path,
            loaded=load_chain(use._replace(chain=chain)),
            files=list(dict.fromkeys((library.path, *use.files))),
            defect=self.defect.value,
            working_copy=library_details(self.working),
        )

    def _fix(self) -> Action:
        if self.working and self.working.via and not self.library.origin.name:
            verb = "remove" if self.defect in _USELESS else "rename"
            return Manual(f"{verb} it, so that {self.working.path} is found")
        if self.defect in _FIXES:
            return Manual(_FIXES[self.defect])
        unowned = "rebuild it, or copy it again from where it was built"
        return remedies.reinstall(self.library.origin, unowned, damaged=True)


class DanglingPackages(NamedTuple):
    """Packages that were installed as links into a folder that has lost their files."""

    names: tuple[str, ...]
    links: tuple[str, ...]
    store: str

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        fix = (
            f"bring back {self.store}, or install the packages again as copies "
            "(with uv: --reinstall --link-mode copy)"
        )
        return Diagnostic(
            Rule.BAD_ELF,
            Severity.ERROR,
            self.links[0],
            self.names[0],
            f"the files of {some(self.names)} are links to nothing, in {self.store}",
            [Manual(fix)],
            {"files": list(self.links), "modules": list(self.names), "target": self.store},
            problem=self,
            symptoms=Symptoms(absent=self.names),
        )


def judge_environment(diagnosis: Diagnosis) -> Iterator[DanglingPackages]:
    resolution = diagnosis.resolution
    links = {
        name_of(each.removesuffix("/__init__.py")).removesuffix(".py"): each
        for each in resolution.build.dangling
    }
    if named := resolution.options.imports:
        wanted = {each.partition(".")[0] for each in named}.union(*map(_needed, resolution.traces))
        links = {name: link for name, link in links.items() if name in wanted}
    if links:
        store = os.path.commonpath([os.path.dirname(resolution.fs.real(e)) for e in links.values()])
        yield DanglingPackages(tuple(links), tuple(links.values()), store)


def _needed(trace: Trace) -> set[str]:
    """The top-level packages that an import cannot do without."""
    modules = [trace.root]
    for module in modules:
        modules += [each for each in module.needs if each not in modules]
    return {name for each in modules for name in (each.top, *each.lacks)}


def diagnose(diagnosis: Diagnosis) -> Iterator[BadFile]:
    resolution, cases = diagnosis.resolution, diagnosis.of(Refused)
    for group in grouped(cases, lambda case: resolution.fs.real(case.failure.path)).values():
        first, failure = group[0], group[0].failure
        working = None
        if first.requester and "/" not in failure.name:
            glibc = resolution.process_of(first.entry).search.runtime.glibc
            bad = resolution.system.open(failure.path)
            working = diagnosis.copies.working(
                first.entry,
                first.requester,
                failure.name,
                lambda elf: elf is not bad and not refusal(elf, glibc),  # noqa: B023
            )
        library = Library(failure.path, resolution.origin(failure.path), failure.via)
        yield BadFile(use_of(resolution, group), library, failure.defect, failure.reason, working)


def describe_unused(path: str, failure: Failure) -> Iterator[tuple[str, str]]:
    if isinstance(failure, Missing) and failure.name == path:
        yield name_of(path), "is a link to nothing, or to itself"
    elif isinstance(failure, Refused):
        other = "" if failure.path == path else f"needs {failure.name}, which "
        yield name_of(failure.path), other + failure.reason


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Diagnostic]:
    for file in (*machine.stack.cuda_files[:1], *machine.stack.nvml_files[:1]):
        if file.defect:
            name = name_of(file.path)
            message = f"the {name} that programs get {file.defect}"
            fix = (
                "reinstall the driver; in a container it is a placeholder, so use NVIDIA's runtime"
            )
            yield Diagnostic(Rule.BAD_ELF, Severity.ERROR, file.path, name, message, [Manual(fix)])
