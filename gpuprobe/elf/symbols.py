"""The dynamic symbol table: what a file imports, and whether it exports a name."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, compress, repeat
from typing import NamedTuple

from gpuprobe.elf import relocations, sysv_hash, versions
from gpuprobe.elf.errors import damaged
from gpuprobe.elf.gnu_hash import GnuHash, HashedNames, by_hash, hash_of, numbers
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
        self.name_at = struct.Struct(architecture.order + "I").unpack_from

    def row(self, table: bytes, index: int) -> tuple[int, int, int, int, int, int, int]:
        """The name's offset, then the fields of `Symbol` from `address` to `section`."""
        if self._wide:
            name, info, other, section, address, size = self._layout.unpack_from(table, index * 24)
        else:
            name, address, size, info, other, section = self._layout.unpack_from(table, index * 16)
        return name, address, size, info & 15, info >> 4, other & 3, section

    def at(self, table: bytes, address: int) -> Iterator[int]:
        """The indexes of rows with this address, found without unpacking the others."""
        width = 8 if self._wide else 4
        wanted = address.to_bytes(width, "little" if self._layout.format[0] == "<" else "big")
        found = table.find(wanted)
        while found >= 0:
            if found % self.size == width:
                yield found // self.size
            found = table.find(wanted, found + 1)

    def undefined(self, table: bytes) -> list[int]:
        """The indexes of rows with no section, found without unpacking the others."""
        at = 6 if self._wide else 14
        low, high = table[at :: self.size], table[at + 1 :: self.size]
        zeros = compress(range(low.rfind(0) + 1), low.translate(_IS_ZERO))
        return [index for index in zeros if index and not high[index]]

    def strong(self, table: bytes, indexes: Iterable[int]) -> list[int]:
        """Those that are global, not weak, and of default visibility."""
        info, size = 4 if self._wide else 12, self.size
        return [
            index
            for index in indexes
            if table[index * size + info] >> 4 == STB_GLOBAL
            and not table[index * size + info + 1] & 3
        ]


class DynamicSymbols:
    """A file's `.dynsym`, with its versions and its hash table."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._rows = SymbolRows(image.architecture)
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
        return self.find_hashed(by_hash(set(names) if len(names) > 1 else names))

    def find_hashed(self, names: HashedNames) -> dict[bytes, list[Symbol]]:
        if self._hash is None or not self.count:
            exports = self.exports if Tag.HASH in self._image.tags else {}
            if len(exports) < len(names):
                return {n: exports[n] for n in exports if n in names.get(hash_of(n), ())}
            return {n: exports[n] for n in chain.from_iterable(names.values()) if n in exports}
        found: dict[bytes, list[Symbol]] = {}
        for name, index in self._hash.candidates(names):
            row = self._rows.row(self._table, index)
            named = self._image.strings.startswith(name + b"\0", row[0])
            if named and (symbol := self._symbol(index, name, row)).exported:
                found.setdefault(name, []).append(symbol)
        return found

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
        strong = self._rows.strong(self._table, self._undefined)
        # The loader reads the weak ones' names too, so damage to them must show now.
        self._names(list(set(self._undefined).difference(strong)))
        return self.references(strong)

    def references(self, indexes: Sequence[int]) -> Iterator[tuple[bytes, str | None]]:
        """The name and version of each of these symbols."""
        if max(indexes, default=-1) >= self.count:
            raise damaged("a symbol lies outside the symbol table")
        node, listed = self._node_names.get, self._versions
        nodes = [node(listed[each] & versions.INDEX_MASK) for each in indexes] if listed else ()
        return zip(self._names(indexes), nodes or repeat(None), strict=False)

    @cached_property
    def _undefined(self) -> list[int]:
        return self._rows.undefined(self._table)

    def _names(self, indexes: Sequence[int]) -> list[bytes]:
        name_at, table, size = self._rows.name_at, self._table, self._rows.size
        return self._image.names([name_at(table, index * size)[0] for index in indexes])

    def at(self, address: int) -> list[Symbol]:
        return [self[index] for index in self._rows.at(self._table, address)]
