"""The dynamic symbol table: what a file imports, and whether it exports a name."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, compress, count, repeat
from operator import xor
from typing import NamedTuple, TypeVar

from gpuprobe.elf import relocations, sysv_hash, versions
from gpuprobe.elf.errors import damaged
from gpuprobe.elf.gnu_hash import GnuHash, by_hash, numbers
from gpuprobe.elf.header import Architecture
from gpuprobe.elf.image import Image, Tag
from gpuprobe.model import limits
from gpuprobe.model.errors import LimitError

STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE = 1, 2, 10
STT_FUNC, STT_TLS, STT_GNU_IFUNC = 2, 6, 10
_SHN_ABS = 0xFFF1
_BINDABLE = frozenset({STB_GLOBAL, STB_WEAK, STB_GNU_UNIQUE})
_CODE_OR_DATA = frozenset({0, 1, STT_FUNC, 5, STT_TLS, STT_GNU_IFUNC})
_IS_ZERO = b"\1" + bytes(255)
_BINDS = bytes(info >> 4 in _BINDABLE and info & 15 in _CODE_OR_DATA for info in range(256))
_VISIBLE = b"\1\0\0\1" * 64
_IS_GLOBAL = bytes(info >> 4 == STB_GLOBAL for info in range(256))
_IS_DEFAULT = b"\1\0\0\0" * 64

_Named = TypeVar("_Named", bound=tuple[bytes, str | None])
Versioned = tuple[str | None, int]
"""The `node` and the `version` of a `Symbol`."""


class Symbol(NamedTuple):
    """A row of a symbol table."""

    name: bytes
    address: int
    size: int
    kind: int
    binding: int
    visibility: int
    section: int
    """0 where it is undefined."""
    node: str | None = None
    """The version that it has or needs."""
    version: int = 1
    """Its entry in the version table: an index, and the bit of a non-default version."""

    @property
    def exported(self) -> bool:
        """Whether the loader would bind a reference to it."""
        return (
            self.section != 0
            and self.binding in _BINDABLE
            and self.visibility in (0, 3)
            and self.kind in _CODE_OR_DATA
            and (self.address != 0 or self.section == _SHN_ABS or self.kind == STT_TLS)
        )


class SymbolRows:
    """The fixed-size rows of a symbol table, of either class."""

    def __init__(self, architecture: Architecture) -> None:
        self._wide = architecture.bits == 64
        self._layout = struct.Struct(architecture.order + ("IBBHQQ" if self._wide else "IIIBBH"))
        self.size = self._layout.size
        self._little = architecture.little

    def row(self, table: bytes, index: int) -> tuple[int, int, int, int, int, int, int]:
        """The name's offset, then the fields of `Symbol` from `address` to `section`."""
        if self._wide:
            name, info, other, section, address, size = self._layout.unpack_from(table, index * 24)
        else:
            name, address, size, info, other, section = self._layout.unpack_from(table, index * 16)
        return name, address, size, info & 15, info >> 4, other & 3, section

    def head(self, table: bytes, index: int) -> tuple[int, int, int, int, int]:
        """The name's offset, the address, `st_info`, `st_other` and the section."""
        if self._wide:
            name, info, other, section, address, _ = self._layout.unpack_from(table, index * 24)
        else:
            name, address, _, info, other, section = self._layout.unpack_from(table, index * 16)
        return name, address, info, other, section

    def at(self, table: bytes, address: int) -> Iterator[int]:
        """The indexes of rows with this address, found without unpacking the others."""
        width = 8 if self._wide else 4
        wanted = address.to_bytes(width, "little" if self._layout.format[0] == "<" else "big")
        found = table.find(wanted)
        while found >= 0:
            if found % self.size == width:
                yield found // self.size
            found = table.find(wanted, found + 1)

    def name_offsets(self, table: bytes) -> array[int]:
        return numbers(table, "I", self._little)[:: self.size // 4]

    def undefined(self, table: bytes) -> tuple[bytes, bytes]:
        """A flag for each row up to the last with no section: whether it has none, and whether it
        is also global, not weak, and of default visibility. No row is unpacked for this."""
        info, size = 4 if self._wide else 12, self.size
        count = table[info + 2 :: size].rfind(0) + 1

        def column(at: int, test: bytes) -> int:
            return int.from_bytes(table[at : count * size : size].translate(test), "little")

        undefined = column(info + 2, _IS_ZERO) & column(info + 3, _IS_ZERO) & ~1
        strong = undefined & column(info, _IS_GLOBAL) & column(info + 1, _IS_DEFAULT)
        return undefined.to_bytes(count, "little"), strong.to_bytes(count, "little")


_rows_of = cache(SymbolRows)


class DynamicSymbols:
    """A file's `.dynsym`, with its versions and its hash table."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._rows = _rows_of(image.architecture)
        tags = image.tags
        with image.source:
            self.needs = versions.read_needs(image)
            self.nodes = versions.read_definitions(image)
            """The version nodes that it defines, by index; 0 is the base entry."""
            self._hash = GnuHash(image) if Tag.GNU_HASH in tags else None
            self.count = self._count() if Tag.SYMTAB in tags else 0
            size = self.count * self._rows.size
            if self.count > limits.SYMBOLS and size <= image.source.size:
                raise LimitError(
                    f"{image.path} has {self.count:,} symbols; the limit is {limits.SYMBOLS:,}"
                )
            if self._hash is None and Tag.HASH in tags:
                sysv_hash.verify_chains(image)
            self._table = image.read_at(tags.get(Tag.SYMTAB, 0), size, "the symbol table")
            self.versioned = Tag.VERSYM in tags and bool(self.needs or self.nodes)
            size = 2 * self.count if self.versioned else 0
            table = image.read_at(tags.get(Tag.VERSYM, 0), size, "the version table")
        self._versions = numbers(table, "H", image.architecture.little)
        self._hashed_exports: dict[int, list[Symbol]] | None = None
        self._node_names = {index: need.node for index, need in self.needs.items()}
        self._node_names.update((index, node) for index, node in self.nodes.items() if index)

    def _count(self) -> int:
        image = self._image
        if self._hash and self._hash.symbol_count:
            return self._hash.symbol_count
        if Tag.HASH in image.tags:
            return sysv_hash.symbol_count(image)
        used = chain(relocations.plt_relocations(image), relocations.data_relocations(image))
        return 1 + max((each.symbol for each in used), default=0)

    def __getitem__(self, index: int) -> Symbol:
        if index >= self.count:
            raise damaged("a symbol lies outside the symbol table")
        row = self._rows.row(self._table, index)
        return self._symbol(index, self._image.name(row[0]), row)

    def _symbol(self, index: int, name: bytes, row: tuple[int, ...]) -> Symbol:
        version = self._versions[index] if self.versioned else 1
        node = self._node_names.get(version & versions.INDEX_MASK)
        return tuple.__new__(Symbol, (name, *row[1:], node, version))

    @cached_property
    def imports(self) -> dict[int, Symbol]:
        """The undefined symbols, weak ones included, by index."""
        return {index: self[index] for index in self._undefined}

    @cached_property
    def exports(self) -> dict[bytes, list[Symbol]]:
        """Every export by name. This reads the whole table: `find` is quicker for a few."""
        found: dict[bytes, list[Symbol]] = {}
        for index in range(1, self.count):
            if (symbol := self[index]).exported:
                found.setdefault(symbol.name, []).append(symbol)
        return found

    def find(self, names: Collection[bytes]) -> dict[bytes, list[Symbol]]:
        """The exports with these names: one for each version."""
        if self._hash is None or not self.count:
            return {name: self._unhashed[name] for name in names if name in self._unhashed}
        found: dict[bytes, list[Symbol]] = {}
        distinct = list(set(names))
        hashed = by_hash(distinct, distinct)
        for value, index in self._hash.candidates(hashed):
            row = self._rows.row(self._table, index)
            for name in hashed[value]:
                named = self._image.strings.startswith(name + b"\0", row[0])
                if named and (symbol := self._symbol(index, name, row)).exported:
                    found.setdefault(name, []).append(symbol)
        return found

    def versions_for(
        self, wanted: Mapping[int, list[_Named]]
    ) -> dict[tuple[int, _Named], list[Versioned]]:
        """As `find`, for what `by_hash` has sorted, and with no more of a symbol than binding
        needs. This is the loader's innermost loop."""
        found: dict[tuple[int, _Named], list[Versioned]] = {}
        if self._hash is None or not self.count:
            for value, symbols in self._unhashed_by_hash(wanted):
                for each in wanted[value]:
                    if same := [(s.node, s.version) for s in symbols if s.name == each[0]]:
                        found[value, each] = same
            return found
        candidates = self._hash.candidates(wanted)
        strings = self._image.strings if candidates else b""
        head, table, listed, nodes = self._rows.head, self._table, self._versions, self._node_names
        for value, index in candidates:
            offset, address, info, other, section = head(table, index)
            if section and _VISIBLE[other] and _BINDS[info] and (address or self[index].exported):
                version = listed[index] if listed else 1
                for each in wanted[value]:
                    if strings.startswith(each[0] + b"\0", offset):
                        definition = nodes.get(version & versions.INDEX_MASK), version
                        found.setdefault((value, each), []).append(definition)
        return found

    @property
    def _unhashed(self) -> dict[bytes, list[Symbol]]:
        return self.exports if Tag.HASH in self._image.tags else {}

    def _unhashed_by_hash(self, wanted: Mapping[int, object]) -> Iterator[tuple[int, list[Symbol]]]:
        if self._hashed_exports is None:
            symbols = list(chain(*self._unhashed.values()))
            self._hashed_exports = by_hash(symbols, [each.name for each in symbols])
        hashed = self._hashed_exports
        return ((value, hashed[value]) for value in hashed.keys() & wanted.keys())

    @cached_property
    def export_names(self) -> list[bytes]:
        """Sorted, so that similar names are neighbours. Quicker than `exports`."""
        defined = set(range(1, self.count)).difference(self._undefined)
        return sorted(set(self._names(list(defined))))

    @cached_property
    def import_names(self) -> frozenset[bytes]:
        """Quicker than `imports`."""
        return frozenset(self._names(self._undefined))

    def required(self) -> Iterator[tuple[bytes, str | None]]:
        """The name and version of each import that must be found."""
        undefined, strong = self._rows.undefined(self._table)
        offsets = self._rows.name_offsets(self._table[: len(strong) * self._rows.size])
        # The loader reads the weak ones' names too, so damage to them must show now.
        self._image.names(list(compress(offsets, map(xor, undefined, strong))))
        names = self._image.names(list(compress(offsets, strong)))
        listed = list(compress(self._versions, strong))
        nodes = {each: self._node_names.get(each & versions.INDEX_MASK) for each in set(listed)}
        return zip(names, map(nodes.get, listed) if listed else repeat(None), strict=False)

    def thread_local_imports(self) -> list[int]:
        info, size = 4 if self._image.architecture.bits == 64 else 12, self._rows.size
        return [at for at in self._undefined if self._table[at * size + info] & 15 == STT_TLS]

    def references(self, indexes: Sequence[int]) -> Iterator[tuple[bytes, str | None]]:
        """The name and version of each of these symbols."""
        if max(indexes, default=-1) >= self.count:
            raise damaged("a symbol lies outside the symbol table")
        node, listed = self._node_names.get, self._versions
        nodes = [node(listed[each] & versions.INDEX_MASK) for each in indexes] if listed else ()
        return zip(self._names(indexes), nodes or repeat(None), strict=False)

    @cached_property
    def _undefined(self) -> list[int]:
        return list(compress(count(), self._rows.undefined(self._table)[0]))

    def _names(self, indexes: Sequence[int]) -> list[bytes]:
        offsets = self._rows.name_offsets(
            self._table[: (max(indexes, default=0) + 1) * self._rows.size]
        )
        return self._image.names(list(map(offsets.__getitem__, indexes)))

    def at(self, address: int) -> list[Symbol]:
        return [self[index] for index in self._rows.at(self._table, address)]
