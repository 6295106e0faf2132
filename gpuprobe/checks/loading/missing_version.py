"""`missing-version`: a library lacks a version node that a file needs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading import remedies
from gpuprobe.checks.loading.cases import Case, Diagnosis, Library, grouped, library_of, use_of
from gpuprobe.checks.loading.wording import diagnostic_of, library_details, name_of
from gpuprobe.elf.demangle import Demangler
from gpuprobe.elf.file import ElfFile
from gpuprobe.fixes.actions import Action, Install, Manual
from gpuprobe.loader.records import Failure, MissingVersion
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use
from gpuprobe.model.version import (
    BACKPORTED_NODES,
    Version,
    glibc_release,
    led_by_newest,
    newest_like,
    node_age,
)


class MissingVersions(NamedTuple):
    """The version nodes that one library, or glibc as a whole, lacks."""

    use: Use
    nodes: tuple[str, ...]
    """The newest first."""
    library: Library
    newest: str | None
    """The newest node of that family that the library has."""
    symbols: tuple[bytes, ...] = ()
    working: Library | None = None
    requirement: str | None = None
    """What the file's distribution asks of the library's, where that is not what is installed."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, library, node = self.use, self.library, self.nodes[0]
        has = f"goes up to {self.newest}" if self.newest else "lacks it"
        state = f"{library.short()} {has}"
        message = f"{name_of(use.file)} needs version {node}, but {state}"
        symbols, mangled = (
            list(map(Demangler(), self.symbols)),
            list(map(os.fsdecode, self.symbols)),
        )
        needs = some(self.nodes) + (f", for {some(symbols, 2)}" if symbols else "")
        evidence = [("needs", needs), ("but", state), ("copy", library.with_route())]
        if self.working:
            evidence.append(("works", str(self.working)))
            message += f"; it is {library.with_route()}, and {self.working.path} would work"
        return diagnostic_of(
            self,
            Rule.MISSING_VERSION,
            Severity.NOTE if use.spare else Severity.ERROR,
            node,
            message,
            self._fixes(),
            evidence,
            Symptoms(undefined=(*self.nodes, *mangled)),
            versions=list(self.nodes),
            available=self.newest,
            library=library_details(library),
            needed_for=[
                {"mangled": m, "demangled": d} for m, d in zip(mangled, symbols, strict=True)
            ],
            working_copy=library_details(self.working),
        )

    def _fixes(self) -> list[Action]:
        use, library, user = self.use, self.library, remedies.package_name(self.use)
        family = self.nodes[0].partition("_")[0]
        if self.working:
            return remedies.prefer(library, self.working)
        if family == "GLIBC" and use.origin.installer is Installer.NIX:
            both = f"take {user} and the program that loads it from one nixpkgs revision"
            return [Manual(f"{both}, so that they share a glibc")]
        if family == "GLIBC":
            older = (self.newest or "").rpartition("_")[2] or "as old as this"
            number = max(filter(None, map(glibc_release, self.nodes)), default=None)
            glibc = f"glibc {number} or newer" if number else f"a glibc that has {self.nodes[0]}"
            if not number and self.nodes[0] in BACKPORTED_NODES:
                glibc += ", which an update of the same release may bring"
            return [
                Manual(f"run it on a host with {glibc}"),
                Manual(f"use a build of {user} made on glibc {older}"),
            ]
        if family in ("GLIBCXX", "CXXABI", "GCC") and not self.requirement:
            return [_update(library), remedies.otherwise(f"rebuild {user} with an older compiler")]
        return remedies.match(use, library, self.requirement)


def _update(runtime: Library) -> Action:
    """For the compiler's runtime: libstdc++ or libgcc_s."""
    if runtime.origin.installer is Installer.CONDA:
        return Install(Installer.CONDA, (runtime.origin.name or "libstdcxx",), verb="update")
    if runtime.origin.installer is Installer.NIX:
        return Manual("build it and the program that loads it with one stdenv")
    return Manual(f"install a newer {name_of(runtime.path)}")


def by_cause(
    cases: list[Case[MissingVersion]], glibc: Version | None
) -> Iterator[tuple[list[Case[MissingVersion]], tuple[str, ...], str | None]]:
    """For each library: its cases and its missing nodes, the gravest first, and its newest node."""

    def cause(case: Case[MissingVersion]) -> object:
        """libc and libm are one glibc."""
        is_glibc = all(node.startswith("GLIBC_") for node in case.failure.nodes)
        return "glibc" if is_glibc else case.failure.library.elf or case.failure.library.name

    for group in grouped(cases, cause).values():
        group.sort(
            key=lambda case: (case.level, max(map(node_age, case.failure.nodes))), reverse=True
        )
        _, library, own = group[0].failure
        nodes = led_by_newest(own, (node for case in group for node in case.failure.nodes))
        offered: Iterable[str] = library.elf.symbols.nodes.values() if library.elf else ()
        if library.stand_in:
            offered = library.stand_in.nodes or ([f"GLIBC_{glibc}"] if glibc else [])
        yield group, nodes, newest_like(nodes[0], offered)


def diagnose(diagnosis: Diagnosis) -> Iterator[MissingVersions]:
    resolution, libc = diagnosis.resolution, diagnosis.resolution.host.libc
    glibc = libc.version if libc else None
    for group, nodes, newest in by_cause(diagnosis.of(MissingVersion), glibc):
        first, library = group[0], group[0].failure.library
        imports = first.failure.requester.elf.symbols.imports if first.failure.requester.elf else {}

        def works(elf: ElfFile, nodes: tuple[str, ...] = nodes) -> bool:
            return set(nodes) <= set(elf.symbols.nodes.values())

        # Another libc cannot be swapped in: it must match the loader.
        working = None
        if not nodes[0].startswith("GLIBC_"):
            working = diagnosis.copies.working(first.entry, first.requester, library.name, works)
        yield MissingVersions(
            use_of(resolution, group),
            nodes,
            library_of(resolution, first.entry, library),
            newest,
            tuple(each.name for each in imports.values() if each.node in nodes),
            working,
            diagnosis.broken_requirement(first.file, library.path),
        )


def describe_unused(path: str, failure: Failure) -> Iterator[tuple[str, str]]:
    if isinstance(failure, MissingVersion):
        yield failure.nodes[0], f"needs {failure.nodes[0]}, which {failure.library.name} lacks"
