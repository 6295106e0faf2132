"""Saved requirements on one host, as the `Facts` that the build itself would give there.

Nothing is decided here. Each saved need is put to the host's loader, and what fails becomes a
`Case` for the rule that also explains a real load's failures.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.facts import Facts
from gpuprobe.checks.loading import missing_library, missing_version
from gpuprobe.checks.loading.bad_elf import BadFile
from gpuprobe.checks.loading.cases import Case, Library, Problem
from gpuprobe.checks.loading.causes import missing_together
from gpuprobe.checks.loading.python_abi import ForeignPython
from gpuprobe.checks.loading.suppliers import cuda_hint
from gpuprobe.checks.loading.wheel_tag import UnfitTag, refused_by_host, refused_by_python
from gpuprobe.checks.loading.wrong_architecture import ForeignFile
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.header import Architecture, architecture_named
from gpuprobe.fixes.actions import Manual
from gpuprobe.formats.findings_v1 import replay
from gpuprobe.gpu.records import CudaFacts
from gpuprobe.loader.assumed import has_node
from gpuprobe.loader.records import Assumed, Found, Loaded, Missing, MissingVersion, Refused, Via
from gpuprobe.loader.runtime import find_runtime
from gpuprobe.loader.search import Search
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.cpu import CpuFacts
from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.finding import Finding, NotChecked, Rule
from gpuprobe.model.host import AARCH64, PAGE_SIZES, Driver, Host
from gpuprobe.model.importance import Importance
from gpuprobe.model.problems import Use
from gpuprobe.model.requirements import BuildNeeds, LibraryNeed, Requirements
from gpuprobe.packages.tags import tags_of
from gpuprobe.resolve.builds import chosen_interpreter
from gpuprobe.resolve.cpu import floor_need, stated_floor
from gpuprobe.resolve.entry import EntryKind, EntryPoint
from gpuprobe.resolve.gaps import MUSL, system_gap
from gpuprobe.resolve.processes import failed, import_suffixes, is_musl, runs_on
from gpuprobe.resolve.target import Target

_NO_PACKAGE = Origin(Installer.UNKNOWN)
_WITH_NOTHING_LOADED = (Rule.FILE_CONFLICT, Rule.UNMET_REQUIREMENT)


class StoredFinding(NamedTuple):
    """A problem of which the file has only the finished text."""

    finding: Finding

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        f = self.finding
        fixes = [Manual(f.fix)]
        return Diagnostic(
            f.rule, f.severity, f.file, f.subject, f.message, fixes, f.details, f.evidence
        )


def match_saved(path: str, saved: Requirements, target: Target) -> Iterator[tuple[Facts, Host]]:
    """Each build's facts, with the host as that build sees it."""
    floor, arm = stated_floor(target.options), target.host.machine == AARCH64
    for needs in saved.builds:
        cpu = needs.cpu if needs.cpu.native or needs.cpu.needs else needs.cpu._replace(arm=arm)
        if floor and floor.machine == cpu.machine:
            cpu = cpu._replace(needs=(*cpu.needs, floor_need(floor, path, "--min-cpu")))
        facts, host = _Matcher(needs._replace(cpu=cpu), target).facts(), target.host
        floor = None if facts.cpu.needs else floor  # It is reported once.
        if needs.architecture == AARCH64 and not needs.cpu.arm and host.page_size != PAGE_SIZES[0]:
            why = "an earlier gpuprobe saved these requirements; save them again"
            facts.gaps.append(NotChecked("the page size", why))
        if needs.own_driver and host.driver:
            gap = NotChecked("the build's own libcuda against the driver", "that takes the build")
            facts.gaps.append(gap)
            host = replace(host, driver=Driver())
        yield facts, host


class _Matcher:
    """Puts one build's needs to one target."""

    def __init__(self, needs: BuildNeeds, target: Target) -> None:
        self._needs, self._target, self._system = needs, target, target.system()
        architecture = architecture_named(needs.architecture or "") or Architecture(0, 64, True)
        self._linker = find_runtime(self._system, architecture, None)
        self._gaps: list[NotChecked] = []
        self._need_of: dict[EntryPoint, LibraryNeed] = {}

    def facts(self) -> Facts:
        needs, host, first = self._needs, self._target.host, self._needs.first
        stored = [*map(StoredFinding, replay(needs.known, host, self._linker.glibc))]
        if first and not self._runs(first):
            foreign = ForeignFile(first, (first.file,), str(needs.architecture), str(host.machine))
            defects = (each for each in stored if each.finding.rule in _WITH_NOTHING_LOADED)
            return Facts(needs.files, [foreign, *defects], [], CpuFacts(), CudaFacts(CudaNeeds()))
        problems: list[Problem] = []
        if first and is_musl(host, self._linker):
            self._gaps.append(MUSL)
        elif needs.libraries:
            problems += missing_together([*self._library_problems()])
        self._gaps += needs.not_checked
        problems += self._foreign_modules()
        problems += [*self._refusals(problems), *stored]
        cuda = CudaFacts(needs.cuda, opened_from_python=needs.driver_users)
        return Facts(needs.files, problems, self._gaps, needs.cpu, cuda)

    def _runs(self, first: Use) -> bool:
        """A program's loader is among its needs, unless it is static or brings its own."""
        paths = (each.name for each in self._needs.libraries if each.use.program)
        loader = next((path for path in paths if "/ld" in path), None)
        static = first.program and loader is None
        return runs_on(self._system, self._linker.architecture, loader, static=static)

    def _library_problems(self) -> Iterator[Problem]:
        unmet: dict[str, Case[Any]] = {}
        outdated: list[Case[MissingVersion]] = []
        guessed: set[str] = set()
        for need in sorted(self._needs.libraries, key=lambda each: _importance(each.use).rank):
            found = self._load(need)
            if isinstance(found, Missing | Refused):
                unmet.setdefault(need.name, self._case(need, found))
                continue
            library, lacking = found
            if library.stand_in and library.stand_in.guessed and "/" not in need.name:
                guessed.add(need.name)
            if lacking:
                outdated.append(self._case(need, MissingVersion(library, library, lacking)))
        why = "saved requirements have only their names and version nodes"
        self._gaps.append(system_gap(guessed, why))
        missing = [case for case in unmet.values() if isinstance(case.failure, Missing)]
        yield from map(self._missing_library, missing_library.by_cause(missing, self._remedy))
        for case in unmet.values():
            if isinstance(bad := case.failure, Refused):
                file = Library(bad.path, _NO_PACKAGE, bad.via)
                yield BadFile(self._use([case]), file, bad.defect, bad.reason, None)
        for group, nodes, newest in missing_version.by_cause(outdated, self._linker.glibc):
            library = group[0].failure.library
            file = Library(library.path, _NO_PACKAGE, library.via)
            yield missing_version.MissingVersions(self._use(group), nodes, file, newest)

    def _load(self, need: LibraryNeed) -> tuple[Loaded, tuple[str, ...]] | Missing | Refused:
        """The host's library, and the needed version nodes that it lacks."""
        found = self._find(need)
        if not isinstance(found, Found):
            return found
        library, glibc = Loaded(need.name, *found, None), self._linker.glibc
        try:
            return library, tuple(each for each in need.nodes if not has_node(library, each, glibc))
        except BadElfError as error:
            return Refused(None, need.name, found.path, error.defect, error.reason, found.via)

    def _find(self, need: LibraryNeed) -> Found | Missing | Refused:
        name = need.name
        if "/" in name and self._system.locate(name) is None:
            return Found(name, Assumed(name, None, guessed=True), Via.PROFILE)
        folders = (self._target.host.environment.get("LD_LIBRARY_PATH"), *need.folders)
        variables = {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
        search = Search(self._system, self._linker, variables)
        if "*" in name:
            name = next((n for n in search.names(None, None) if fnmatchcase(n, name)), name)
        return search.find(name, None, None)

    def _case(self, need: LibraryNeed, failure: Any) -> Case[Any]:
        use = need.use
        entry = EntryPoint(
            f"./{(use.files or [use.file])[-1]}",
            ".",
            EntryKind.LIBRARY,
            failed(failure),
            None,
            feature=use.feature,
            back_end=use.back_end and use.feature is not None,
        )
        self._need_of[entry] = need
        return Case(entry, failure, None, _importance(use))

    def _use(self, cases: Sequence[Case[Any]]) -> Use:
        uses = [self._need_of[case.entry].use for case in cases]
        files = tuple(dict.fromkeys(file for use in uses for file in use.files))
        return uses[0]._replace(files=files, back_end=any(use.back_end for use in uses))

    def _remedy(self, case: Case[Missing]) -> str | None:
        copy = self._need_of[case.entry].copy
        return copy and copy.rpartition("/")[0] + "/"

    def _missing_library(self, cases: list[Case[Missing]]) -> Problem:
        needs = [self._need_of[case.entry] for case in cases]
        first, failure = needs[0], cases[0].failure
        return missing_library.MissingLibrary(
            self._use(cases),
            tuple(need.name for need in needs),
            failure.searched,
            copies=(Library(first.copy, _NO_PACKAGE),) if first.copy else (),
            passed_over=failure.passed_over,
            neighbours=cuda_hint(each.name for each in self._needs.libraries),
        )

    def _foreign_modules(self) -> Iterator[ForeignPython]:
        """The interpreter is the one that the build itself would be checked with."""
        needs, options = self._needs, self._target.options
        python = chosen_interpreter(options, self._target.caches) if needs.modules else None
        if python is None:
            if needs.modules:
                what = "the ABI tags of extension modules"
                self._gaps.append(NotChecked(what, "name the root's Python with --python"))
            elif options.python and needs.first:
                what = "the build under --python"
                self._gaps.append(NotChecked(what, "give that to `gpuprobe requires`"))
            return
        exact = () if python.assumed and self._system.described else python.suffixes
        for tags, use in needs.modules:
            suffixes = exact or import_suffixes(python.version, self._linker.architecture, tags)
            if set(tags).isdisjoint(suffixes):
                path = use.file.removesuffix(".so").rpartition(".")[0] + tags[0]
                yield ForeignPython(use, (path,), suffixes, python.path, python.assumed)

    def _refusals(self, problems: Sequence[Problem]) -> Iterator[UnfitTag]:
        """Where the loader refuses the wheel's files for the same cause, that is the finding."""
        if not (wheel := self._needs.wheel) or not (tags := tags_of(wheel.name)):
            return
        target = self._target
        foreign = any(isinstance(each, ForeignPython) and each.use.required for each in problems)
        if not (foreign or wheel.python_known):
            python = chosen_interpreter(target.options, target.caches)
            yield from refused_by_python(wheel.name, tags, python)
        lacking = (each for each in problems if isinstance(each, missing_version.MissingVersions))
        if not any(each.use.required and each.nodes[0].startswith("GLIBC_") for each in lacking):
            yield from refused_by_host(wheel.name, tags, target.host.machine, target.host.libc)


def _importance(use: Use) -> Importance:
    if use.required:
        return Importance.REQUIRED
    return Importance.VARIANT if use.spare else Importance.OPTIONAL
