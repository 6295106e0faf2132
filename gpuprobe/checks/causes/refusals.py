"""Missing versions, and files that the loader or the interpreter turns down, by cause."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpuprobe.checks.causes.cases import Case, grouped, library_of, use_of
from gpuprobe.checks.causes.copies import Copies
from gpuprobe.checks.causes.pins import broken_requirement
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader import records
from gpuprobe.loader.refusal import refusal
from gpuprobe.model import problems
from gpuprobe.model.version import led_by_newest, newest_like, node_age, split_node
from gpuprobe.resolve.resolution import Resolution


def missing_versions(
    resolution: Resolution, copies: Copies, cases: list[Case[records.MissingVersion]]
) -> Iterator[problems.MissingVersions]:
    def cause(case: Case[records.MissingVersion]) -> object:
        """libc and libm are one glibc."""
        glibc = all(node.startswith("GLIBC_") for node in case.failure.nodes)
        return "glibc" if glibc else case.failure.library.elf or case.failure.library.name

    for group in grouped(cases, cause).values():
        group.sort(
            key=lambda case: (case.level, max(map(node_age, case.failure.nodes))), reverse=True
        )
        first, library = group[0], group[0].failure.library
        every = (node for case in group for node in case.failure.nodes)
        nodes = led_by_newest(first.failure.nodes, every)
        family = split_node(nodes[0])[0]
        offered = library.elf.symbols.nodes.values() if library.elf else ()
        if library.stand_in:
            glibc = resolution.host.libc.version if resolution.host.libc else None
            offered = library.stand_in.nodes or ([f"GLIBC_{glibc}"] if glibc else [])  # type: ignore[assignment]
        imports = first.failure.requester.elf.symbols.imports if first.failure.requester.elf else {}

        def works(elf: ElfFile, nodes: tuple[str, ...] = nodes) -> bool:
            return set(nodes) <= set(elf.symbols.nodes.values())

        # Another libc cannot be swapped in: it must match the loader.
        working = (
            None
            if family == "GLIBC"
            else copies.working(first.entry, first.requester, library.name, works)
        )
        yield problems.MissingVersions(
            use_of(resolution, group),
            nodes,
            library_of(resolution, first.entry, library),
            newest_like(nodes[0], offered),
            tuple(each.name for each in imports.values() if each.node in nodes),
            working,
            broken_requirement(resolution, first.file, library.path),
        )


def bad_files(
    resolution: Resolution, copies: Copies, cases: list[Case[records.Refused]]
) -> Iterator[problems.BadFile]:
    for group in grouped(cases, lambda case: os.path.realpath(case.failure.path)).values():
        first, failure = group[0], group[0].failure
        working = None
        if first.requester and "/" not in failure.name:
            glibc = resolution.process_of(first.entry).search.runtime.glibc
            bad = resolution.system.open(failure.path)
            working = copies.working(
                first.entry,
                first.requester,
                failure.name,
                lambda elf: elf is not bad and not refusal(elf, glibc),  # noqa: B023
            )
        library = problems.Library(failure.path, resolution.origin(failure.path), failure.via.value)
        yield problems.BadFile(
            use_of(resolution, group), library, failure.defect.value, failure.reason, working
        )


def foreign_files(
    resolution: Resolution, cases: list[Case[records.WrongArchitecture]]
) -> Iterator[problems.ForeignFile]:
    for group in grouped(cases, lambda case: (case.failure.found, case.entry.package)).values():
        paths = tuple(dict.fromkeys(case.failure.path for case in group))
        yield problems.ForeignFile(
            use_of(resolution, group), paths, group[0].failure.found, group[0].failure.wanted
        )


def foreign_pythons(
    resolution: Resolution, cases: list[Case[records.OtherPython]]
) -> Iterator[problems.ForeignPython]:
    interpreter = resolution.build.interpreter
    for group in grouped(cases, lambda case: case.entry.package).values():
        paths = tuple(dict.fromkeys(case.failure.path for case in group))
        suffixes = group[0].failure.suffixes
        yield problems.ForeignPython(
            use_of(resolution, group), paths, suffixes, interpreter.path if interpreter else None
        )


def executable_stacks(
    resolution: Resolution, cases: list[Case[records.ExecutableStack]]
) -> Iterator[problems.ExecutableStack]:
    for group in grouped(cases, lambda case: case.failure.requester.elf).values():
        elf = group[0].failure.requester.elf
        glibc = resolution.process_of(group[0].entry).search.runtime.glibc
        yield problems.ExecutableStack(
            use_of(resolution, group), str(glibc), bool(elf and elf.executable_stack)
        )
