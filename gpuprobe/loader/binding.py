"""Whether the symbols that a file needs are in its scope."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain, compress
from operator import not_
from typing import NamedTuple

from gpuprobe.elf import relocations
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.gnu_hash import by_hash
from gpuprobe.elf.symbols import STB_GLOBAL, Symbol, Versioned
from gpuprobe.elf.versions import HIDDEN, INDEX_MASK
from gpuprobe.loader.records import Reference

# R_*_COPY by machine, from each psABI: a program's own copy of a library's variable.
_COPY_RELOCATION = {3: 5, 20: 19, 21: 19, 22: 9, 40: 20, 62: 5, 183: 1024, 243: 4, 258: 4}
_reference = partial(tuple.__new__, Reference)
_Key = tuple[bytes, str | None]
"""Equal to its `Reference`, and quicker to make."""


class DamagedProviderError(Exception):
    """A library's tables proved damaged only when a symbol was looked up in them."""

    def __init__(self, elf: ElfFile, error: BadElfError) -> None:
        self.elf, self.error = elf, error


def satisfies(definitions: Sequence[Symbol], node: str | None) -> bool:
    """glibc's `check_match`, over all the versions of one name in one file."""
    return _matches([(each.node, each.version) for each in definitions], node)


def _matches(definitions: Sequence[Versioned], node: str | None) -> bool:
    if len(definitions) == 1 and not definitions[0][1] & HIDDEN:  # As nearly all are.
        return node is None or definitions[0][0] in (node, None, "")
    if node is not None:
        return any(own == node or not (own or version & HIDDEN) for own, version in definitions)
    # With no version asked for, the oldest will do, or else the one default version.
    if any(version & INDEX_MASK < 3 for _, version in definitions):
        return True
    return sum(not version & HIDDEN for _, version in definitions) == 1


def _required(elf: ElfFile) -> list[_Key]:
    symbols = elf.symbols
    needed = list(symbols.required())
    if elf.executable and (copy := _COPY_RELOCATION.get(elf.architecture.machine)):
        rows = relocations.data_relocations(elf)
        copied = (symbols[row.symbol] for row in rows if row.kind == copy)
        needed += [(each.name, each.node) for each in copied if each.binding == STB_GLOBAL]
    return needed


def _hashed(references: Iterable[Reference]) -> dict[int, list[Reference]]:
    listed = list(references)
    return by_hash(listed, [each[0] for each in listed])


def _bound(provider: ElfFile, wanted: dict[int, list[Reference]]) -> list[tuple[int, Reference]]:
    """Those that it defines, each with its hash."""
    try:
        found = provider.symbols.versions_for(wanted) if wanted else {}
    except BadElfError as error:
        raise DamagedProviderError(provider, error) from None
    return [key for key, definitions in found.items() if _matches(definitions, key[1][1])]


class _Proof(NamedTuple):
    """What is known of one file's references."""

    providers: frozenset[ElfFile]
    pending: frozenset[Reference]
    """Those that none of the `providers` defines."""
    barren: frozenset[ElfFile] = frozenset()
    """Files that define none of the `pending`."""


class Binder:
    """Keeps what it learns for the run: most libraries are in the scope of many entry points,
    and most symbols are wanted by many libraries."""

    def __init__(self) -> None:
        self._read: dict[ElfFile, list[_Key]] = {}
        """Those of a file that has been mapped, until it is bound."""
        self._wanted: dict[ElfFile, tuple[Reference, ...]] = {}
        self._providers: dict[_Key, ElfFile] = {}
        """For each reference, the last file that was seen to define it."""
        self._proofs: dict[ElfFile, _Proof] = {}
        self._last: tuple[frozenset[Reference], dict[int, list[Reference]]] = frozenset(), {}
        """Those that `supplied` was asked for: mostly, it is asked for the same again."""
        self._uses: dict[ElfFile, tuple[set[Reference], set[Reference]]] = {}

    def read(self, elf: ElfFile) -> None:
        """Raises `BadElfError` where what a file needs cannot be read."""
        if elf not in self._proofs and elf not in self._read:
            self._read[elf] = _required(elf)

    def wanted(self, elf: ElfFile) -> tuple[Reference, ...]:
        """The references that must bind. A weak one may stay empty."""
        if elf not in self._wanted:
            self._wanted[elf] = tuple(map(_reference, dict.fromkeys(_required(elf))))
        return self._wanted[elf]

    def supplied(self, provider: ElfFile, references: Collection[Reference]) -> set[Reference]:
        if self._last[0] != (asked := frozenset(references)):
            self._last = asked, _hashed(asked)
        return {reference for _, reference in _bound(provider, self._last[1])}

    def unbound(
        self, elf: ElfFile, likely: Iterable[ElfFile], scope: Mapping[ElfFile, object]
    ) -> frozenset[Reference]:
        """What no file of `scope` defines. Which one does is no matter, so `likely` go first."""
        proof = self._proofs.get(elf)
        if proof is None or not scope.keys() >= proof.providers:
            proof = self._proofs[elf] = self._recalled(elf, scope)
        if proof.pending and not proof.barren.issuperset(scope):
            asked = (e for e in dict.fromkeys(chain(likely, scope)) if e not in proof.barren)
            providers, left = self._search(proof.pending, (e for e in asked if e is not elf))
            barren = proof.barren.union(scope if left else ())
            self._proofs[elf] = _Proof(proof.providers.union(providers), left, barren)
        return self._proofs[elf].pending

    def _recalled(self, elf: ElfFile, scope: Mapping[ElfFile, object]) -> _Proof:
        """What the searches for other files have shown."""
        # Most files are bound once, and then their references need not be kept.
        read = self._read.pop(elf, None)
        wanted = self.wanted(elf) if elf in self._proofs else read or _required(elf)
        providers = list(map(self._providers.get, wanted))
        present = {each for each in set(providers) if each and each is not elf and each in scope}
        pending = compress(wanted, map(not_, map(present.__contains__, providers)))
        return _Proof(frozenset(present), frozenset(map(_reference, pending)))

    def _search(
        self, references: frozenset[Reference], files: Iterable[ElfFile]
    ) -> tuple[list[ElfFile], frozenset[Reference]]:
        """The files that define some of the references, and those that none does."""
        left, providers, known = _hashed(references), [], self._providers
        for file in files:
            if bound := _bound(file, left):
                providers.append(file)
                for value, reference in bound:
                    known[reference] = file
                    if len(twins := left.pop(value)) > 1:
                        left[value] = [each for each in twins if each is not reference]
                if not left:
                    break
        return providers, frozenset(chain(*left.values())) if providers else references

    def uses(self, elf: ElfFile) -> tuple[set[Reference], set[Reference]]:
        """The references bound at once, and those that are only called. Others are never bound."""
        if elf not in self._uses:
            data = self._referenced(elf, relocations.data_relocations(elf))
            calls = self._referenced(elf, relocations.plt_relocations(elf))
            if not relocations.binds_by_relocation(elf):
                calls = set(self.wanted(elf))
            # TLS descriptors lie among the relocations of calls, and are bound at once.
            local = elf.symbols.references(elf.symbols.thread_local_imports())
            data |= calls & set(map(_reference, local))
            self._uses[elf] = (data, calls - data)
        return self._uses[elf]

    @staticmethod
    def _referenced(elf: ElfFile, rows: Iterable[relocations.Relocation]) -> set[Reference]:
        indexes = list({row.symbol for row in rows} - {0})
        return set(map(_reference, elf.symbols.references(indexes)))
