"""What one file's code shows of its needs. Each file is walked once in a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from gpuprobe.cpu.code import AddressSpace, Code, Scopes
from gpuprobe.cpu.parallel import run_jobs
from gpuprobe.cpu.records import WalkResult
from gpuprobe.cpu.roots import Root, RootKind, find_roots
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import PF_X
from gpuprobe.model.host import X86_64

if TYPE_CHECKING:
    from gpuprobe.cpu.walk import CodeAnalysis


_FORK_BYTES = 50 << 20
"""Less than this is walked sooner than a second process pays off."""
_PROCESSES = 4
"""For a whole walk. A file's size does not tell its cost, so even two cores need more than two."""


class Walker:
    """Finds what files need of a CPU, and keeps the results for a run."""

    def __init__(self) -> None:
        self._space = AddressSpace()
        self._results: dict[tuple[Code, bool], list[tuple[frozenset[str], WalkResult]]] = {}

    @cached_property
    def _walk(self) -> CodeAnalysis:
        from gpuprobe.cpu.walk import CodeAnalysis

        return CodeAnalysis(self._space)

    def walk(
        self,
        files: Iterable[ElfFile],
        scopes: Scopes,
        lacking: frozenset[str],
        *,
        quick: bool,
        meanwhile: Callable[[], object] | None = None,
    ) -> Iterator[tuple[ElfFile, WalkResult]]:
        """In any order. A `quick` walk follows only the first calls."""
        new = []
        for elf in sorted(files, key=_code_size, reverse=True):
            code = self._space.code(elf, scopes)
            results = self._results.setdefault((code, quick), [])
            same = (each for other, each in results if each.met.isdisjoint(other ^ lacking))
            if walked := next(same, None):
                yield elf, walked
            else:
                new.append(code)

        def job(number: int) -> WalkResult:
            code, method = new[number], self._quick if quick else self._whole
            try:
                with code.elf.source:
                    return method(code, find_roots(code), lacking)
            except BadElfError as error:
                return WalkResult(unread=error.reason)

        large = sum(_code_size(code.elf) for code in new) > _FORK_BYTES
        processes = (2 if quick else _PROCESSES) if large else 1
        for number, walked in run_jobs(len(new), job, processes=processes, meanwhile=meanwhile):
            self._results[new[number], quick].append((lacking, walked))
            yield new[number].elf, walked

    def _whole(self, code: Code, roots: list[Root], lacking: frozenset[str]) -> WalkResult:
        walked = self._walk.of_roots(code, roots, lacking)
        return walked.joined(self._walk.of_shares(code, roots, lacking))

    def _quick(self, code: Code, roots: list[Root], lacking: frozenset[str]) -> WalkResult:
        if code.machine == X86_64:
            return self._screened(code, roots, lacking)
        return self._walk.of_roots(code, roots, lacking, quick=True)

    def _screened(self, code: Code, roots: list[Root], lacking: frozenset[str]) -> WalkResult:
        """Decoding x86-64 is slow, so it is kept for what a search for AVX-512 picks out."""
        from gpuprobe.cpu.x86_64 import screen

        # A program's main function leads to all of it, and is no part of loading.
        starts = (root.address for root in roots if root.kind is not RootKind.MAIN)
        suspects, whole = screen.screen(self._space, code, starts)
        leading = {
            root
            for each, root in suspects.items()
            if any(name.startswith("avx512") for name in self._walk.features_in(each))
        }
        walked = WalkResult(partial=not whole)
        if chosen := [root for root in roots if root.address in leading]:
            walked = walked.joined(self._walk.of_roots(code, chosen, lacking, quick=True))
        if screen.looks_wide(code):
            walked = walked.joined(self._walk.of_shares(code, roots, lacking))
        return walked


def _code_size(elf: ElfFile) -> int:
    return sum(load.file_size for load in elf.loads if load.flags & PF_X)
