"""The GNU hash table, which finds a symbol without reading the others."""

from __future__ import annotations

import struct
import sys
from array import array
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import accumulate

from gpuprobe.elf.errors import damaged
from gpuprobe.elf.image import Image, Tag

_WHAT = "the hash table"
_LOW_BIT = bytes(byte & 1 for byte in range(256))
_WITH_LOW_BIT = bytes(byte | 1 for byte in range(256))


_DIGITS = b"0123456789abcdef"
_LOW_DIGIT = bytes(_DIGITS[byte & 15] for byte in range(256))
_HIGH_DIGIT = bytes(_DIGITS[byte >> 4] for byte in range(256))
_PIECE = 256
_POWERS = list(accumulate(range(_PIECE), lambda power, _: power * 33 & 0xFFFFFFFF, initial=1))


@lru_cache(maxsize=1 << 15)
def hash_of(name: bytes) -> int:
    """`value = value * 33 + byte` is how `int` reads a number in base 33, four times as fast."""
    value = 5381
    while name:
        piece, name = name[:_PIECE], name[_PIECE:]
        low, high = int(piece.translate(_LOW_DIGIT), 33), int(piece.translate(_HIGH_DIGIT), 33)
        value = (value * _POWERS[len(piece)] + low + 16 * high) & 0xFFFFFFFF
    return value


HashedNames = Mapping[int, list[bytes]]


def by_hash(names: Iterable[bytes]) -> dict[int, list[bytes]]:
    """For looking the same distinct names up in many files."""
    hashed: dict[int, list[bytes]] = {}
    for name in names:
        hashed.setdefault(hash_of(name), []).append(name)
    return hashed


def numbers(data: bytes, code: str, little: bool) -> array[int]:
    """A table of equal-sized integers, in this machine's byte order."""
    table = array(code, data)
    if little != (sys.byteorder == "little"):
        table.byteswap()
    return table


class GnuHash:
    """`DT_GNU_HASH`: a Bloom filter, buckets and chains."""

    def __init__(self, image: Image) -> None:
        architecture, address = image.architecture, image.tags[Tag.GNU_HASH]
        little = architecture.little
        buckets, self.first, words, self._shift = struct.unpack(
            architecture.order + "4I", image.read_at(address, 16, _WHAT)
        )
        if not words or words & (words - 1):
            raise damaged("the hash table's filter has an impossible size")
        self._bits = architecture.bits
        filter_size = words * self._bits // 8
        table = image.read_at(address + 16, filter_size + 4 * buckets, _WHAT)
        self._filter = numbers(table[:filter_size], architecture.word, little)
        self._buckets = numbers(table[filter_size:], "I", little)
        chains = address + 16 + len(table)
        size = self._chain_bytes(image, chains)
        # Each link is a hash whose lowest bit marks the end of a chain. The two are kept apart.
        links, low = (
            bytearray(image.read_at(chains, size, _WHAT)),
            slice(0 if little else 3, None, 4),
        )
        self._ends = links[low].translate(_LOW_BIT)
        links[low] = links[low].translate(_WITH_LOW_BIT)
        self._chains = numbers(bytes(links), "I", little)

    def _chain_bytes(self, image: Image, chains: int) -> int:
        """The table does not state its length: it ends with the chain of the last bucket."""
        last = max(self._buckets, default=0)
        if not last:
            return 0
        if last < self.first:
            raise damaged("a hash bucket points before the hashed symbols")
        size, step = 4 * (last - self.first), 256
        while True:
            block = image.read_up_to(chains + size, step, _WHAT)
            low_bytes = block[0 if image.architecture.little else 3 :: 4]
            if (end := low_bytes.translate(_LOW_BIT).find(1)) >= 0:
                return int(size) + 4 * end + 4
            size, step = size + step, min(4 * step, 1 << 24)

    @property
    def symbol_count(self) -> int | None:
        """None where nothing is hashed: linkers then write no true count."""
        return int(self.first) + len(self._chains) if self._chains else None

    def candidates(self, names: HashedNames) -> Iterator[tuple[bytes, int]]:
        """Each name with the index of every symbol that has its hash."""
        bloom, buckets, chains, first = self._filter, self._buckets, self._chains, self.first
        bits, shift, words, count = self._bits, self._shift, len(self._filter), len(buckets)
        values: Iterable[int] = names
        if len(chains) < 4 * len(names):  # From the smaller side, so that small files cost little.
            links = set(chains)
            values = names.keys() & links | names.keys() & map((-2).__and__, links)
        # Real chains are a few entries long; one long chain would make this quadratic.
        steps = 100_000
        for value in values:
            word = bloom[value // bits % words]
            if not word >> (value % bits) & word >> ((value >> shift) % bits) & 1:
                continue
            at = buckets[value % count] - first
            if at < 0:
                continue
            chain = chains[at : self._ends.find(1, at) + 1]
            steps += 256 - len(chain)
            if steps < 0:
                raise damaged("a hash chain does not end")
            found = -1
            for _ in range(chain.count(value | 1)):
                found = chain.index(value | 1, found + 1)
                for name in names[value]:
                    yield name, first + at + found
