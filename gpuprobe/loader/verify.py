"""The loader's last step: versions and symbols of the files that it has just mapped."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile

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
    ) -> None:
        self._asked_for = asked_for
        self._binder, self._glibc = binder, search.runtime.glibc
        self._driver = driver = search.system.driver_names
        self._files = {each.elf: each for each in scope if each.elf}
        self._assumed = [each.stand_in for each in scope if each.stand_in]
        # A missing library hides the symbols that it would have supplied. The driver's are known
        # by name, so that a builder with no driver still learns of the others.
        self._assumed += [Assumed(name, None, driver=driver.is_library(name)) for name in absent]

    def failures(
        self, loaded: Loaded, needs: Mapping[str, Loaded], lazy: bool
    ) -> Iterator[Failure]:
        elf = loaded.elf
        if elf is None:
            return
        try:
            needs = {**needs, **dict(self._unlisted(elf, needs))}
            if error := relr_refusal(elf, self._glibc):
                yield _refused(loaded, error)
            lacking = list(self._missing_versions(loaded, elf, needs, lazy))
            yield from lacking
            likely = [each.elf for each in needs.values() if each.elf]
            unbound = self._binder.unbound(elf, likely, self._files.keys())
            lost = {node for each in lacking for node in each.nodes}
            undefined = {each for each in unbound if not self._excused(each, elf, needs, lost)}
            if undefined:
                data, calls = self._binder.uses(elf)
                deferred = undefined & calls if lazy and not elf.bind_now else set()
                if immediate := undefined & (data | calls) - deferred or deferred:
                    yield Undefined(loaded, _ordered(immediate - deferred), _ordered(deferred))
        except BadElfError as error:
            yield _refused(loaded, error)
        except DamagedProviderError as damage:
            yield _refused(self._files.get(damage.elf, loaded), damage.error)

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

    def _excused(
        self, reference: Reference, elf: ElfFile, needs: Mapping[str, Loaded], lost: set[str]
    ) -> bool:
        """Whether another failure explains it, or a library that cannot be read may have it."""
        if reference.node is None:
            return assumed.may_supply(self._assumed, reference.name, self._driver)
        libraries = (n.library for n in elf.symbols.needs.values() if n.node == reference.node)
        unread = any(name not in needs or needs[name].elf is None for name in libraries)
        return unread or reference.node in lost


def _ordered(references: set[Reference]) -> tuple[Reference, ...]:
    return tuple(sorted(references, key=lambda each: (each.name, each.node or "")))


def _refused(loaded: Loaded, error: BadElfError) -> Refused:
    return Refused(loaded.parent, loaded.name, loaded.path, error.defect, error.reason, loaded.via)
