"""Undefined symbols, traced to the library that should have had them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from gpuprobe.checks.causes import mangling
from gpuprobe.checks.causes.cases import Case, grouped, library_of, use_of
from gpuprobe.checks.causes.copies import Copies
from gpuprobe.checks.causes.pins import broken_requirement
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.assumed import is_python_api
from gpuprobe.loader.binding import DamagedProviderError
from gpuprobe.loader.records import Loaded, Reference, Undefined
from gpuprobe.model.build import Layout
from gpuprobe.model.importance import Importance
from gpuprobe.model.problems import Cause, Library, NearMiss, UndefinedSymbols
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.variants import family_of

# Interfaces that a host program implements for its plugins: glibc's <proc_service.h>, Node-API,
# and the C APIs of Lua, Perl and Tcl.
_CALLBACKS = re.compile(rb"ps_|napi_|luaL?_|Perl_|PL_|Tcl_")
_MOST_EXPLAINED, _MOST_TRACED = 24, 400
# torch's stable C interface. A module that is not linked to torch is loaded only beside it.
_TORCH_INTERFACE = b"aoti_torch_"
_CAUSES = list(Cause)


class Blame(NamedTuple):
    reference: Reference
    lazy: bool
    cause: Cause
    culprit: Loaded | None
    near: bytes | None = None
    elsewhere: str | None = None


def undefined_symbols(
    resolution: Resolution, copies: Copies, cases: list[Case[Undefined]]
) -> Iterator[UndefinedSymbols]:
    tracer = _Tracer(resolution, copies)
    blamed = [
        Case(case.entry, blame, case.requester, case.level)
        for case in cases
        for blame in tracer.blames(case)
    ]

    def cause(case: Case[Blame]) -> tuple[object, bool]:
        blame = case.failure
        if blame.cause is Cause.CALLBACK and not blame.elsewhere:
            return family_of(case.entry), blame.lazy
        return (blame.culprit.elf if blame.culprit else blame.elsewhere or case.file), blame.lazy

    groups = grouped(blamed, cause)
    for (key, lazy), group in groups.items():
        if not lazy:
            yield tracer.problem(group, groups.get((key, True), []))
        elif (key, False) not in groups:
            yield tracer.problem(group, [])


class _Tracer:
    def __init__(self, resolution: Resolution, copies: Copies) -> None:
        self._resolution, self._copies = resolution, copies
        self._binder = resolution.caches.binder
        self._blames: dict[tuple[ElfFile | None, Undefined], list[Blame]] = {}
        self._hidden: dict[ElfFile, tuple[set[bytes], set[bytes]]] = {}

    def blames(self, case: Case[Undefined]) -> list[Blame]:
        failure = case.failure
        key = (failure.requester.elf, failure._replace(requester=None))  # type: ignore[arg-type]
        if key not in self._blames:
            self._blames[key] = self._trace(case)
        return self._blames[key]

    def problem(self, cases: list[Case[Blame]], deferred: list[Case[Blame]]) -> UndefinedSymbols:
        cases.sort(key=lambda case: (case.level.rank, _CAUSES.index(case.failure.cause)))
        first, resolution = cases[0], self._resolution
        blame, every = first.failure, [*cases, *deferred]
        references = list(dict.fromkeys(case.failure.reference for case in every))
        library = working = None
        if blame.culprit:
            library = library_of(resolution, first.entry, blame.culprit)
            working = self._working(first, blame.culprit, references)
        elif blame.elsewhere:
            library = Library(blame.elsewhere, resolution.origin(blame.elsewhere))
        near = (NearMiss(c.failure.reference.name, c.failure.near) for c in every if c.failure.near)
        loose = (
            c.entry.kind is EntryKind.LIBRARY and not c.entry.site and not c.entry.feature
            for c in cases
        )
        return UndefinedSymbols(
            use_of(resolution, every),
            tuple(references),
            blame.lazy,
            Cause.SHADOWED if working else blame.cause,
            library,
            tuple(dict.fromkeys(near)),
            working,
            broken_requirement(resolution, first.file, library.path) if library else None,
            shared_folder=resolution.build.layout is Layout.CONDA and all(loose),
            variants=first.level < Importance.REQUIRED
            and all(self._has_variants(c.entry) for c in cases),
        )

    def _has_variants(self, entry: EntryPoint) -> bool:
        family, entries = family_of(entry), self._resolution.entries
        kin = (each for each in entries if each.path != entry.path and family_of(each) == family)
        return bool(entry.site) and entry.kind is EntryKind.LIBRARY and any(kin)

    def _trace(self, case: Case[Undefined]) -> list[Blame]:
        failure, load = case.failure, case.entry.load
        direct = list(load.edges.get(failure.requester, {}).values())
        libraries = [
            e for e in dict.fromkeys((*direct, *load.scope)) if e.elf and e is not failure.requester
        ]
        references = [*((r, False) for r in failure.immediate), *((r, True) for r in failure.lazy)]
        # Of thousands, an even sample finds each cause; the others go with their neighbours.
        every, step = references, len(references) // _MOST_TRACED + 1
        references = references[::step]
        hidden = self._hidden_in(libraries, {reference.name for reference, _ in references})
        blames = [
            Blame(
                reference,
                lazy,
                *self._culprit(case, reference, libraries, hidden, at < _MOST_EXPLAINED),
            )
            for at, (reference, lazy) in enumerate(references)
        ]
        unknown = [blame.reference for blame in blames if blame.cause is Cause.UNKNOWN]
        settled: dict[Reference, tuple[Cause, Loaded, None, None]] = {}
        for library in direct if unknown else ():
            if not settled and library.elf and self._working(case, library, unknown[:1]):
                settled = dict.fromkeys(unknown, (Cause.ABSENT, library, None, None))
        loose = [
            b.reference
            for b in blames
            if b.cause in (Cause.UNKNOWN, Cause.ABSENT) and b.reference not in settled
        ]
        elsewhere = self._elsewhere(case, loose)
        causes = [settled.get(b.reference) or elsewhere.get(b.reference) or b[2:] for b in blames]
        traced = [Blame(name, lazy, *causes[at // step]) for at, (name, lazy) in enumerate(every)]
        return [each._replace(near=None) if at % step else each for at, each in enumerate(traced)]

    def _culprit(
        self,
        case: Case[Undefined],
        reference: Reference,
        libraries: list[Loaded],
        hidden: dict[bytes, Loaded],
        closely: bool,
    ) -> tuple[Cause, Loaded | None, bytes | None]:
        name, requester = reference.name, case.failure.requester
        if name in hidden:
            return Cause.HIDDEN, hidden[name], None
        if reference.node and requester.elf:
            needs = requester.elf.symbols.needs.values()
            named = next((need.library for need in needs if need.node == reference.node), "")
            owner = case.entry.load.edges[requester].get(named)
            libraries = [owner] if owner and owner.elf else libraries
        best, score = libraries[0] if reference.node and len(libraries) == 1 else None, 0
        for library in libraries:
            exports = _export_names(library)
            if mangling.has(exports, name):
                return Cause.OTHER_VERSION, library, None
            if closely and (near := mangling.near_misses(name, exports)):
                string_abi = mangling.differ_in_string_abi(name, near[0])
                return Cause.STRING_ABI if string_abi else Cause.SIGNATURE, library, near[0]
            # The C library has a little of every prefix, and versions all that it exports.
            if (
                not library.name.startswith(("libc.so", "libm.so"))
                and (kinship := mangling.kinship(name, exports)) > score
            ):
                best, score = library, kinship
        if is_python_api(name) and best and best in self._resolution.processes.python.scope:
            return Cause.INTERPRETER, best, None
        return Cause.ABSENT if best else Cause.UNKNOWN, best, None

    def _hidden_in(self, libraries: Sequence[Loaded], names: set[bytes]) -> dict[bytes, Loaded]:
        found: dict[bytes, Loaded] = {}
        for library in libraries:
            assert library.elf
            asked, defined = self._hidden.setdefault(library.elf, (set(), set()))
            if new := names - asked:
                asked |= new
                try:
                    defined.update(
                        library.elf.full_symbols().named(new).keys()
                        - library.elf.symbols.find(new).keys()
                    )
                except BadElfError:
                    continue
            found = dict.fromkeys(names & defined, library) | found
        return found

    def _working(
        self, case: Case[Any], library: Loaded, references: list[Reference]
    ) -> Library | None:
        def works(elf: ElfFile) -> bool:
            return len(self._binder.supplied(elf, references)) == len(references)

        name = (library.elf.soname if library.elf else None) or os.path.basename(library.path)
        needs = case.entry.load.edges.get(case.requester, {}) if case.requester else {}
        requester = case.requester if library in needs.values() else library.parent
        return self._copies.working(case.entry, requester, name, works)

    def _elsewhere(
        self, case: Case[Undefined], references: list[Reference]
    ) -> dict[Reference, tuple[Cause, None, None, str | None]]:
        """Those that a file of the build defines, which is not in the scope."""
        found: dict[Reference, tuple[Cause, None, None, str | None]] = {}
        plugin = case.entry.kind is EntryKind.LIBRARY and not case.entry.site
        loaded = {each.elf.soname or each.name for each in case.entry.load.scope if each.elf}
        for file in self._resolution.build.files if references else ():
            elf = self._resolution.system.open(file.path)
            if (
                not isinstance(elf, ElfFile)
                or elf.soname in loaded
                or (elf.executable and not plugin)
            ):
                continue
            try:
                supplied = self._binder.supplied(elf, references)
            except DamagedProviderError:
                continue
            cause = Cause.CALLBACK if elf.executable else Cause.NOT_LINKED
            found = dict.fromkeys(supplied, (cause, None, None, file.path)) | found
        hosted = (Cause.CALLBACK, None, None, None)
        if case.level < Importance.REQUIRED and "libtorch_cpu.so" not in loaded:
            found.update((r, hosted) for r in references if r.name.startswith(_TORCH_INTERFACE))
        return {r: hosted for r in references if plugin and _CALLBACKS.match(r.name)} | found


def _export_names(library: Loaded) -> list[bytes]:
    try:
        return library.elf.symbols.export_names if library.elf else []
    except BadElfError:
        return []
