"""Saved needs against one host: what its loader would find, as the problems of a real load."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from gpuprobe.checks.loading.bad_elf import BadFile
from gpuprobe.checks.loading.cases import Library, Problem
from gpuprobe.checks.loading.missing_library import MissingLibrary
from gpuprobe.checks.loading.missing_version import MissingVersions
from gpuprobe.checks.loading.suppliers import supplier_of
from gpuprobe.checks.loading.wrong_architecture import ForeignFile
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import Architecture, architecture_named
from gpuprobe.loader.assumed import has_node
from gpuprobe.loader.records import Assumed, Found, Missing, Refused, Via
from gpuprobe.loader.runtime import find_runtime
from gpuprobe.loader.search import Search
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.requirements import BuildNeeds, LibraryNeed
from gpuprobe.model.version import led_by_newest, newest_like, node_age
from gpuprobe.resolve.gaps import MUSL, system_gap
from gpuprobe.resolve.target import Target

_NOBODY = Origin(Installer.UNKNOWN)


class RequirementsMatcher:
    def __init__(self, needs: BuildNeeds, target: Target) -> None:
        host = target.host
        self._needs, self._host = needs, host
        self._system = target.system()
        architecture = architecture_named(needs.architecture or "") or Architecture(0, 64, True)
        self._runtime = find_runtime(self._system, architecture, None)
        self.glibc = self._runtime.glibc
        self.problems: list[Problem] = []
        self.gaps: list[NotChecked] = []
        # A 64-bit machine runs its family's 32-bit code if it has that loader.
        self.fits = (
            needs.architecture is None
            or host.machine in (None, needs.architecture)
            or (architecture.bits == 32 and self._runtime.elf is not None)
        )
        if needs.first is None:
            return
        if not self.fits:
            found, wanted = str(needs.architecture), str(host.machine)
            self.problems = [ForeignFile(needs.first, (needs.first.file,), found, wanted)]
        elif host.libc and host.libc.name == "musl":
            self.gaps = [MUSL]
        else:
            self._look_up()

    def _look_up(self) -> None:
        lacking: dict[str, list[tuple[LibraryNeed, Found, list[str]]]] = {}
        told: set[str] = set()
        guessed: set[str] = set()
        for need in sorted(self._needs.libraries, key=_weight, reverse=True):
            found = self._find(need)
            if not isinstance(found, Found):
                self.problems += [] if need.name in told else [self._lost(need, found)]
                told.add(need.name)
                continue
            if isinstance(found.content, Assumed) and found.content.guessed:
                guessed.add(need.name)
            if nodes := [node for node in need.nodes if not self._has(found, node)]:
                glibc = all(node.startswith("GLIBC_") for node in nodes)
                lacking.setdefault("glibc" if glibc else need.name, []).append((need, found, nodes))
        self.problems += map(self._outdated, lacking.values())
        if self._needs.libraries:
            why = "saved requirements have only their names and version nodes"
            self.gaps.append(system_gap([name for name in guessed if "/" not in name], why))

    def _find(self, need: LibraryNeed) -> Found | Missing | Refused:
        name = need.name
        if "/" in name:
            if (here := self._system.locate(name)) is None:
                return Found(name, Assumed(name, None, guessed=True), Via.PROFILE)
            name = here
        folders = (self._host.environment.get("LD_LIBRARY_PATH"), *need.folders)
        variables = {"LD_LIBRARY_PATH": ":".join(filter(None, folders))}
        search = Search(self._system, self._runtime, variables)
        if "*" in name:
            name = next((n for n in search.names(None, None) if fnmatchcase(n, name)), name)
        return search.find(name, None, None)

    def _lost(self, need: LibraryNeed, failure: Missing | Refused) -> Problem:
        if isinstance(failure, Refused):
            library = Library(failure.path, _NOBODY, failure.via)
            return BadFile(need.use, library, failure.defect, failure.reason, None)
        return MissingLibrary(
            need.use,
            (need.name,),
            failure.searched,
            copies=(Library(need.copy, _NOBODY),) if need.copy else (),
            passed_over=failure.passed_over,
            supplier=supplier_of(need.name, [each.name for each in self._needs.libraries]),
        )

    def _has(self, found: Found, node: str) -> bool:
        if isinstance(found.content, Assumed):
            return has_node(found.content, node, self.glibc)
        offered = list(self._offered(found))
        return not offered or node in offered

    def _offered(self, found: Found) -> Iterator[str]:
        if isinstance(found.content, ElfFile):
            try:
                yield from found.content.symbols.nodes.values()
            except BadElfError:
                return
        else:
            yield from found.content.nodes or ([f"GLIBC_{self.glibc}"] if self.glibc else [])

    def _outdated(self, group: Sequence[tuple[LibraryNeed, Found, list[str]]]) -> MissingVersions:
        need, found, own = max(
            group, key=lambda each: (_weight(each[0]), max(map(node_age, each[2])))
        )
        nodes = led_by_newest(own, (node for *_, nodes in group for node in nodes))
        files = tuple(dict.fromkeys(file for each, *_ in group for file in each.use.files))
        return MissingVersions(
            need.use._replace(files=files),
            nodes,
            Library(found.path, _NOBODY, found.via),
            newest_like(nodes[0], self._offered(found)),
            symbols=(),
            working=None,
            requirement=None,
        )


def _weight(need: LibraryNeed) -> tuple[bool, bool]:
    return need.use.required, not need.use.spare
