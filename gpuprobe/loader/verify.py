"""The loader's last step: versions and symbols of the files that it has just mapped."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from itertools import takewhile
from operator import attrgetter

from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader import assumed
from gpuprobe.loader.binding import Binder, DamagedProviderError
from gpuprobe.loader.records import (
    Assumed,
    Failure,
    Loaded,
    MissingVersion,
    Reference,
    Refused,
    Undefined,
)
from gpuprobe.loader.refusal import relr_refusal
from gpuprobe.loader.search import Search
from gpuprobe.model.version import Version

_VERSION_ASSERTION_UNTIL = Version("2.41")
_content = attrgetter("content")

Verdicts = dict[Hashable, tuple[tuple[Reference, ...], tuple[Reference, ...]] | None]
"""For the processes that load a file alike. Under the file and the libraries that it got, None says
that its versions are in order; under those and what is unbound, there are its undefined symbols."""


class Verifier:
    """Binds one scope. `absent` names the libraries that should be in it and did not load.

    `asked_for` gives the library that anything in the process has asked for by a name.
    """

    def __init__(
        self,
        binder: Binder,
        search: Search,
        scope: Sequence[Loaded],
        absent: frozenset[str],
        asked_for: Callable[[str], Loaded | None],
        verdicts: Verdicts,
    ) -> None:
        self._asked_for, self._verdicts = asked_for, verdicts
        self._binder, self._glibc = binder, search.runtime.glibc
        self._driver = driver = search.system.driver_names
        self._files = {each.elf: each for each in scope if each.elf}
        # A missing library hides the symbols that it would have supplied. The driver's are known
        # by name, so that a builder with no driver still learns of the others.
        lacking = (Assumed(name, None, driver=driver.is_library(name)) for name in absent)
        self._assumed = frozenset((*(each.stand_in for each in scope if each.stand_in), *lacking))

    def failures(self, loaded: Loaded, needs: Mapping[str, Loaded], lazy: bool) -> list[Failure]:
        elf, found = loaded.elf, list[Failure]()
        if elf is None:
            return found
        try:
            linked: Hashable = (elf, *needs, *map(_content, needs.values()))
            lost: set[str] = set()
            if linked not in self._verdicts:
                unlisted = dict(self._unlisted(elf, needs))
                needs = {**needs, **unlisted}
                if error := relr_refusal(elf, self._glibc):
                    found.append(_refused(loaded, error))
                lacking = list(self._missing_versions(loaded, elf, needs, lazy))
                found += lacking
                lost = {node for each in lacking for node in each.nodes}
                if found or not _is_plain(elf, needs, unlisted):
                    linked = object()
                else:
                    self._verdicts[linked] = None
            likely = (each.elf for each in needs.values() if each.elf)
            if unbound := self._binder.unbound(elf, likely, self._files):
                key = (linked, unbound, self._assumed, lazy)
                if key not in self._verdicts:
                    self._verdicts[key] = self._undefined(elf, unbound, needs, lost, lazy)
                if undefined := self._verdicts[key]:
                    found.append(Undefined(loaded, *undefined))
        except BadElfError as error:
            found.append(_refused(loaded, error))
        except DamagedProviderError as damage:
            found.append(_refused(self._files.get(damage.elf, loaded), damage.error))
        return found

    def _undefined(
        self,
        elf: ElfFile,
        unbound: frozenset[Reference],
        needs: Mapping[str, Loaded],
        lost: set[str],
        lazy: bool,
    ) -> tuple[tuple[Reference, ...], tuple[Reference, ...]] | None:
        """Those that are bound at once, and those that fail only when they are called."""
        # Another failure explains these nodes, or a library that cannot be read may have them.
        unread = (
            n
            for n in elf.symbols.needs.values()
            if not (n.library in needs and needs[n.library].elf)
        )
        excused = lost.union(each.node for each in unread)
        undefined = {
            each
            for each in unbound
            if each.node not in excused
            and (
                each.node is not None
                or not assumed.may_supply(self._assumed, each.name, self._driver)
            )
        }
        if not undefined:
            return None
        data, calls = self._binder.uses(elf)
        deferred = undefined & calls if lazy and not elf.bind_now else set()
        immediate = undefined & (data | calls) - deferred
        return (_ordered(immediate), _ordered(deferred)) if immediate or deferred else None

    def _unlisted(self, elf: ElfFile, needs: Mapping[str, Loaded]) -> Iterator[tuple[str, Loaded]]:
        """Libraries that only a version need names. `find_needed` asserts that they are loaded."""
        for name in dict.fromkeys(need.library for need in elf.symbols.needs.values()):
            if name in needs or name in elf.needed:
                continue
            if library := self._asked_for(name):
                yield name, library
            elif not assumed.may_load(self._assumed, name):
                reason = f"needs versions of {name} with no DT_NEEDED for it, so the loader aborts"
                raise BadElfError(Defect.REMOVED_NEED, reason)

    def _missing_versions(
        self, loaded: Loaded, elf: ElfFile, needs: Mapping[str, Loaded], lazy: bool
    ) -> Iterator[MissingVersion]:
        lacking: dict[Loaded, list[str]] = {}
        for name, node, weak in elf.symbols.needs.values():
            library = needs.get(name)
            if library is None or weak:
                continue
            defined = assumed.has_node(library, node, self._glibc)
            if not defined or self._aborts(elf, library.elf, node, lazy):
                lacking.setdefault(library, []).append(node)
        for library, nodes in lacking.items():
            yield MissingVersion(loaded, library, tuple(nodes))

    def _aborts(self, elf: ElfFile, library: ElfFile | None, node: str, lazy: bool) -> bool:
        """`check_match` asserts that the library named for a version has a version table."""
        if library is None or library.symbols.versioned:
            return False
        if self._glibc is None or self._glibc >= _VERSION_ASSERTION_UNTIL:
            return False
        data, calls = self._binder.uses(elf)
        bound = data if lazy and not elf.bind_now else data | calls
        reaching = self._binder.supplied(library, [each for each in bound if each.node == node])
        for earlier in takewhile(lambda each: each is not library, self._files):
            reaching -= self._binder.supplied(earlier, reaching)
        return bool(reaching)


def _is_plain(elf: ElfFile, needs: Mapping[str, Loaded], unlisted: Collection[str]) -> bool:
    """Whether its versions depend on its own libraries alone, and on nothing else in its scope."""
    named = {need.library for need in elf.symbols.needs.values()}
    libraries = (needs[name].elf for name in named if name in needs)
    listed = not unlisted and named.issubset((*elf.needed, *needs))
    return listed and all(each is None or each.symbols.versioned for each in libraries)


def _ordered(references: set[Reference]) -> tuple[Reference, ...]:
    return tuple(sorted(references, key=lambda each: (each.name, each.node or "")))


def _refused(loaded: Loaded, error: BadElfError) -> Refused:
    return Refused(loaded.parent, loaded.name, loaded.path, error.defect, error.reason, loaded.via)
