"""`undefined-symbol`: symbols that nothing defines, traced to the library that should have them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading import mangling, remedies
from gpuprobe.checks.loading.cases import Case, Diagnosis, Library, grouped, library_of, use_of
from gpuprobe.checks.loading.wording import (
    diagnostic_of,
    library_details,
    listing,
    load_chain,
    name_of,
)
from gpuprobe.elf.demangle import Demangler, demangle
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.fixes.actions import Action, Manual, Patchelf
from gpuprobe.loader.assumed import is_python_api
from gpuprobe.loader.binding import DamagedProviderError
from gpuprobe.loader.records import Failure, Loaded, Reference, Undefined
from gpuprobe.model.build import Layout, Origin
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use
from gpuprobe.packages.known import package_rows
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.variants import family_of


class SymbolCause(Enum):
    """Why a symbol is undefined, the most telling first."""

    HIDDEN = "defined but not exported"
    STRING_ABI = "another std::string ABI"
    SIGNATURE = "other parameters"
    OTHER_VERSION = "another symbol version"
    SHADOWED = "shadowed"
    ABSENT = "absent from the library"
    INTERPRETER = "absent from the interpreter"
    NOT_LINKED = "defined by a library that is not linked"
    CALLBACK = "supplied by a host program"
    UNKNOWN = "defined nowhere"


# Interfaces that a host program implements for its plugins: glibc's <proc_service.h>, Node-API,
# and the C APIs of Lua, Perl and Tcl.
_CALLBACKS = re.compile(rb"ps_|napi_|luaL?_|Perl_|PL_|Tcl_")
_MOST_EXPLAINED, _MOST_TRACED = 24, 400
_CAUSES = list(SymbolCause)
_NOT_A_BREAK = (SymbolCause.NOT_LINKED, SymbolCause.UNKNOWN, SymbolCause.ABSENT)
_OF_ONE_COPY = (SymbolCause.SHADOWED, SymbolCause.ABSENT, SymbolCause.OTHER_VERSION)


class UndefinedSymbols(NamedTuple):
    """The symbols that one library, or nothing known, should have defined."""

    use: Use
    symbols: tuple[tuple[bytes, str | None], ...]
    """Each with its version; the one that `cause` explains comes first."""
    lazy: bool
    cause: SymbolCause
    library: Library | None
    """The one at fault, or for NOT_LINKED and CALLBACK the one that defines them."""
    near_misses: tuple[tuple[bytes, bytes], ...]
    """Needed symbols, each with an export that differs only in its parameters or ABI."""
    working: Library | None
    """A copy that has them all."""
    requirement: str | None
    """What the file's distribution asks of the library's, where that is not what is installed."""
    shared_folder: bool
    """It is a library in an environment's lib/, where nothing is known to load it."""
    variants: bool = False
    """Each file is an optional one of several, made for as many releases of the library."""
    parts: tuple[UndefinedSymbols, ...] = ()
    """The same failures by library, where this has those of a whole pair of packages."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        use, library = self.use, self.library
        demangle = Demangler()
        readable = {name: demangle(name) for name, _ in self.symbols}
        names = [readable[name] + (f"@{node}" if node else "") for name, node in self.symbols]
        state, fixes = self._account()
        evidence = [("needs", names[0]), *listing(names, start=1), ("but", state)]
        if library and library.origin.name and use.origin.name and use.origin != library.origin:
            evidence.append(("pair", f"{use.origin} with {library.origin}"))
        if library and self.cause in _OF_ONE_COPY:
            evidence.append(("copy", library.with_route()))
        if self.working:
            evidence.append(("works", str(self.working)))
        message = f"{Library(use.file, use.origin).short()} needs {some(names, 1)}, but {state}"
        binding = ", with immediate binding"
        if self.lazy:
            message += "; it is bound lazily, so only calling it fails"
            binding = ", with lazy binding: it loads, and fails at the first call"
        mangled = [os.fsdecode(name) for name, _ in self.symbols]
        found = diagnostic_of(
            self,
            Rule.UNDEFINED_SYMBOL,
            self._severity(),
            mangled[0],
            message,
            fixes,
            evidence,
            Symptoms(undefined=mangled),
            loaded=load_chain(use, binding),
            symbols=[
                {"mangled": os.fsdecode(name), "demangled": readable[name], "version": node}
                for name, node in self.symbols
            ],
            cause=self.cause.name.lower().replace("_", "-"),
            binding="lazy" if self.lazy else "immediate",
            library=library_details(library),
            near_misses=[
                {"needed": demangle(a), "defined": demangle(b), "mangled": os.fsdecode(b)}
                for a, b in self.near_misses
            ],
            working_copy=library_details(self.working),
        )
        replaces = [each.diagnostic(require_gpu) for each in self.parts]
        # An `ignore` from the first release, which put no such name first, names another symbol.
        if not replaces and len(mangled) > 1 and not mangling.is_plain(self.symbols[0][0]):
            replaces = [found]
        return found._replace(replaces=replaces)

    def _severity(self) -> Severity:
        """An ABI break is an error even in an optional module."""
        if self.cause is SymbolCause.CALLBACK or self.use.spare:
            return Severity.NOTE
        if self.shared_folder and self.cause in _NOT_A_BREAK:
            # Environments hold libraries that are meant to be linked beside another.
            return Severity.NOTE if self.cause is SymbolCause.NOT_LINKED else Severity.WARNING
        return Severity.WARNING if self.lazy or self.variants else Severity.ERROR

    def _account(self) -> tuple[str, list[Action]]:
        """Why the first symbol is undefined, and what mends it."""
        use, library, file = self.use, self.library, name_of(self.use.file)
        if self.cause is SymbolCause.CALLBACK:
            host = name_of(library.path) if library else "the program that loads it"
            fix = Manual("none needed, if only such a program loads it")
            return f"{host} supplies it, as a host does for a plugin", [fix]
        if library is None:
            return "nothing that is loaded with it defines it", [
                Manual(f"link {file} to the library that defines it"),
                Manual("compile in its source; -Wl,-z,defs catches this at link time"),
            ]
        name, match = name_of(library.path), remedies.match(use, library, self.requirement)
        user = remedies.package_name(use)
        near = self.near_misses[0][1] if self.near_misses else b""
        match self.cause:
            case SymbolCause.HIDDEN:
                export = f'export it from {shlex.quote(name)} (visibility "default") and rebuild'
                same = use.origin == library.origin or not library.origin.name
                state = f"{name} defines it without exporting it"
                return state, [Manual(export)] if same else [*match, remedies.otherwise(export)]
            case SymbolCause.STRING_ABI:
                abi, theirs = "_GLIBCXX_USE_CXX11_ABI", int(mangling.uses_cxx11_abi(near))
                built = f"was built with {abi}={theirs} and {file} with {abi}={1 - theirs}"
                return f"{library.short()} {built}, so their std::string types differ", [
                    Manual(f"rebuild {user} with -D{abi}={theirs}"),
                    Manual("install a build of it made that way"),
                ]
            case SymbolCause.SIGNATURE:
                return f"{library.short()} has {demangle(near)} instead", match
            case SymbolCause.SHADOWED:
                assert self.working
                loser = f"the {name} that wins ({library.how_found()}) lacks it"
                fixes = remedies.prefer(library, self.working)
                return f"{loser}, and {self.working.path} has it", fixes
            case SymbolCause.INTERPRETER:
                fix = Manual(f"install or build {user} for this version of Python")
                return f"this Python ({name}) does not have it", [fix]
            case SymbolCause.NOT_LINKED:
                return f"only {library.path} defines it, and {file} is not linked to that", [
                    Manual(f"link it to {name} and rebuild"),
                    Patchelf(use.file, ("--add-needed", name)),
                ]
            case SymbolCause.OTHER_VERSION:
                return f"{library.short()} has it only under another symbol version", match
        return f"{library.short()}, which should define it, does not", match


class Blame(NamedTuple):
    """One undefined symbol, with its cause and the library at fault."""

    reference: Reference
    cause: SymbolCause
    culprit: Loaded | None = None
    near: bytes | None = None
    elsewhere: str | None = None
    lazy: bool = False


def diagnose(diagnosis: Diagnosis) -> Iterator[UndefinedSymbols]:
    finder = _CauseFinder(diagnosis)
    cases = diagnosis.of(Undefined)
    blamed = [
        Case(c.entry, blame, c.requester, c.level) for c in cases for blame in finder.blames(c)
    ]

    def cause(case: Case[Blame]) -> tuple[object, bool]:
        blame = case.failure
        if blame.cause is SymbolCause.CALLBACK and not blame.elsewhere:
            return family_of(case.entry), blame.lazy
        return (blame.culprit.elf if blame.culprit else blame.elsewhere or case.file), blame.lazy

    by_library = [(g, finder.problem(*g)) for g in _with_lazy(grouped(blamed, cause))]
    shadowed = {id(case) for group, p in by_library if p.working for case in chain(*group)}
    pairs = _pairs(diagnosis, [case for case in blamed if id(case) not in shadowed])
    regrouped = grouped(blamed, lambda c: (pairs.get(id(c)) or cause(c)[0], c.failure.lazy))
    members = [(set(map(id, chain(*group))), problem) for group, problem in by_library]
    for group in _with_lazy(regrouped):
        own = set(map(id, chain(*group)))
        if same := next((problem for ids, problem in members if ids == own), None):
            yield same
        else:
            parts = tuple(problem for ids, problem in members if ids & own)
            yield finder.problem(*group)._replace(parts=parts)


def _with_lazy(
    groups: dict[tuple[object, bool], list[Case[Blame]]],
) -> Iterator[tuple[list[Case[Blame]], list[Case[Blame]]]]:
    """Each group, with the lazily bound symbols of the same cause where it has others."""
    for (key, lazy), group in groups.items():
        if not lazy or (key, False) not in groups:
            yield group, [] if lazy else groups.get((key, True), [])


def _pairs(diagnosis: Diagnosis, cases: list[Case[Blame]]) -> dict[int, tuple[Origin, Origin]]:
    """By the id of each case, the two packages that were not built for each other. A file that
    does not fit a package is taken to have had its unexplained symbols from that one too."""
    origin = diagnosis.resolution.origin
    pairs, of_file = {}, {}
    for case in (each for each in cases if each.level > Importance.VARIANT):
        if culprit := case.failure.culprit:
            user, provider = origin(case.file), origin(culprit.path)
            if user.name and provider.name and user != provider:
                pairs[id(case)] = of_file[case.file] = user, provider
    for case in cases:
        blame, pair = case.failure, of_file.get(case.file)
        moved = blame.cause is SymbolCause.NOT_LINKED and origin(blame.elsewhere or "")
        if pair and (blame.cause is SymbolCause.UNKNOWN or moved == pair[1]):
            pairs[id(case)] = pair
    return pairs


def describe_unused(path: str, failure: Failure) -> Iterator[tuple[str, str]]:
    if isinstance(failure, Undefined):
        symbols = (*failure.immediate, *failure.lazy)
        counted = f"{len(symbols)} symbols" if len(symbols) > 1 else "a symbol"
        yield os.fsdecode(symbols[0].name), f"needs {counted} from whatever loads it"


class _CauseFinder:
    """Finds for each undefined symbol the library that should have defined it."""

    def __init__(self, diagnosis: Diagnosis) -> None:
        self._diagnosis, self._resolution = diagnosis, diagnosis.resolution
        self._binder = diagnosis.resolution.caches.binder
        self._demangle = Demangler()
        self._blames: dict[Hashable, list[Blame]] = {}
        self._hidden: dict[ElfFile, tuple[set[bytes], set[bytes]]] = {}

    def blames(self, case: Case[Undefined]) -> list[Blame]:
        failure = case.failure
        key = (failure.requester.elf, failure.immediate, failure.lazy)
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
        near = ((c.failure.reference.name, c.failure.near) for c in every if c.failure.near)
        entries = [case.entry for case in cases]
        loose = (e.kind is EntryKind.LIBRARY and not e.site and not e.feature for e in entries)
        return UndefinedSymbols(
            use_of(resolution, every),
            tuple(references),
            blame.lazy,
            SymbolCause.SHADOWED if working else blame.cause,
            library,
            tuple(dict.fromkeys(near)),
            working,
            self._diagnosis.broken_requirement(first.file, library.path) if library else None,
            shared_folder=resolution.build.layout is Layout.CONDA and all(loose),
            variants=first.level < Importance.REQUIRED and all(map(self._has_variants, entries)),
        )

    def _has_variants(self, entry: EntryPoint) -> bool:
        family, entries = family_of(entry), self._resolution.entries
        kin = (each for each in entries if each.path != entry.path and family_of(each) == family)
        return bool(entry.site) and entry.kind is EntryKind.LIBRARY and any(kin)

    def _trace(self, case: Case[Undefined]) -> list[Blame]:
        failure, load = case.failure, case.entry.load
        direct = list(load.edges.get(failure.requester, {}).values())
        scope = dict.fromkeys((*direct, *load.scope))
        libraries = [each for each in scope if each.elf and each is not failure.requester]
        every = [*failure.immediate, *failure.lazy]
        # Of thousands, an even sample finds each cause; the others go with their neighbours.
        step = len(every) // _MOST_TRACED + 1
        hidden = self._hidden_in(libraries, {reference.name for reference in every[::step]})
        blames = [
            Blame(reference, SymbolCause.HIDDEN, hidden[reference.name])
            if reference.name in hidden
            else self._blame(case, reference, libraries, at < _MOST_EXPLAINED)
            for at, reference in enumerate(every[::step])
        ]
        unknown = [blame.reference for blame in blames if blame.cause is SymbolCause.UNKNOWN]
        settled: dict[Reference, Blame] = {}
        for library in direct if unknown else ():
            if not settled and library.elf and self._working(case, library, unknown[:1]):
                settled = {each: Blame(each, SymbolCause.ABSENT, library) for each in unknown}
        vague = (
            b.reference for b in blames if b.cause in (SymbolCause.UNKNOWN, SymbolCause.ABSENT)
        )
        settled |= self._elsewhere(case, [each for each in vague if each not in settled])
        if unknown and (rejected := self._rejected(case, direct)):
            settled = {
                each: Blame(each, SymbolCause.ABSENT, rejected) for each in unknown
            } | settled
        traced = []
        for at, reference in enumerate(every):
            blame = settled.get(blames[at // step].reference, blames[at // step])
            near, lazy = None if at % step else blame.near, at >= len(failure.immediate)
            traced.append(blame._replace(reference=reference, near=near, lazy=lazy))
        return traced

    def _rejected(self, case: Case[Undefined], direct: list[Loaded]) -> Loaded | None:
        """A library that the file links to, of a version that is not the one required."""
        broken = self._diagnosis.broken_requirement
        return next((each for each in direct if each.elf and broken(case.file, each.path)), None)

    def _blame(
        self, case: Case[Undefined], reference: Reference, libraries: list[Loaded], closely: bool
    ) -> Blame:
        name, requester = reference.name, case.failure.requester
        if reference.node and requester.elf:
            needs = requester.elf.symbols.needs.values()
            named = next((need.library for need in needs if need.node == reference.node), "")
            owner = case.entry.load.edges[requester].get(named)
            libraries = [owner] if owner and owner.elf else libraries
        best, score = libraries[0] if reference.node and len(libraries) == 1 else None, 0
        for library in libraries:
            exports = _export_names(library)
            if mangling.has(exports, name):
                return Blame(reference, SymbolCause.OTHER_VERSION, library)
            if closely and (near := mangling.near_misses(name, exports, self._demangle)):
                string_abi = mangling.differ_in_string_abi(name, near[0], self._demangle)
                cause = SymbolCause.STRING_ABI if string_abi else SymbolCause.SIGNATURE
                return Blame(reference, cause, library, near[0])
            # The C library has a little of every prefix, and versions all that it exports.
            is_libc = library.name.startswith(("libc.so", "libm.so"))
            if not is_libc and (kinship := mangling.kinship(name, exports)) > score:
                best, score = library, kinship
        if is_python_api(name) and best and best in self._resolution.processes.python.scope:
            return Blame(reference, SymbolCause.INTERPRETER, best)
        return Blame(reference, SymbolCause.ABSENT if best else SymbolCause.UNKNOWN, best)

    def _hidden_in(self, libraries: Sequence[Loaded], names: set[bytes]) -> dict[bytes, Loaded]:
        found: dict[bytes, Loaded] = {}
        for library in libraries:
            assert library.elf
            asked, defined = self._hidden.setdefault(library.elf, (set(), set()))
            if new := names - asked:
                asked |= new
                try:
                    present = library.elf.full_symbols().named(new).keys()
                    defined.update(present - library.elf.symbols.find(new).keys())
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
        return self._diagnosis.copies.working(case.entry, requester, name, works)

    def _elsewhere(
        self, case: Case[Undefined], references: list[Reference]
    ) -> dict[Reference, Blame]:
        """Those that a file of the build defines, which is not in the scope."""
        found: dict[Reference, Blame] = {}
        plugin = case.entry.kind is EntryKind.LIBRARY and not case.entry.site
        loaded = {each.elf.soname or each.name for each in case.entry.load.scope if each.elf}
        for file in self._resolution.caches.files(self._resolution.build) if references else ():
            elf = self._resolution.system.open(file.path)
            if not isinstance(elf, ElfFile) or elf.soname in loaded:
                continue
            cause = SymbolCause.CALLBACK if elf.executable else SymbolCause.NOT_LINKED
            with suppress(DamagedProviderError):
                usable = plugin or not elf.executable
                for each in self._binder.supplied(elf, references) if usable else ():
                    found.setdefault(each, Blame(each, cause, elsewhere=file.path))
        hosted = {each: Blame(each, SymbolCause.CALLBACK) for each in references}
        for _, (library, prefix) in package_rows("interface"):
            if case.level < Importance.REQUIRED and library not in loaded:
                found |= {r: hosted[r] for r in references if r.name.startswith(prefix.encode())}
        return {r: hosted[r] for r in references if plugin and _CALLBACKS.match(r.name)} | found


def _export_names(library: Loaded) -> list[bytes]:
    try:
        return library.elf.symbols.export_names if library.elf else []
    except BadElfError:
        return []
