"""The GNU hash table, which finds a symbol without reading the others."""

from __future__ import annotations

import struct
import sys
from array import array
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import TypeVar

from gpuprobe.elf.errors import damaged
from gpuprobe.elf.image import Image, Tag

_T = TypeVar("_T")
_WHAT = "the hash table"
_LOW_BIT = bytes(byte & 1 for byte in range(256))
_WITH_LOW_BIT = bytes(byte | 1 for byte in range(256))


_DIGITS = b"0123456789abcdef"
_LOW_DIGIT = b" " + bytes(_DIGITS[byte & 15] for byte in range(1, 256))
_HIGH_DIGIT = b" " + bytes(_DIGITS[byte >> 4] for byte in range(1, 256))
_SEED = b" 4v2"
"""5381 in base 33."""
_MOST_DIGITS = 600
"""`int` may refuse more than 640."""


def hashes_of(names: Sequence[bytes]) -> list[int]:
    """`value = value * 33 + byte` is how `int` reads a number in base 33, and it does so five times
    as fast. A byte is two digits, so there are two numbers."""
    if len(names) > 1:
        text = b"\0" + b"\0".join(n if len(n) < _MOST_DIGITS else b"" for n in names)
        lows = text.translate(_LOW_DIGIT).replace(b" ", _SEED).split()
        highs = text.translate(_HIGH_DIGIT).replace(b" ", b" 0").split()
        if len(lows) == len(names):
            return [
                (int(low, 33) + 16 * int(high, 33)) & 0xFFFFFFFF
                if len(name) < _MOST_DIGITS
                else _hash(name)
                for name, low, high in zip(names, lows, highs, strict=True)
            ]
    return list(map(_hash, names))


def _hash(name: bytes) -> int:
    value = 5381
    for byte in name:
        value = (value * 33 + byte) & 0xFFFFFFFF
    return value


def by_hash(items: Iterable[_T], names: Sequence[bytes]) -> dict[int, list[_T]]:
    """For looking many up in many files. Each item has its name."""
    hashed: dict[int, list[_T]] = {}
    for item, value in zip(items, hashes_of(names), strict=True):
        if value in hashed:
            hashed[value].append(item)
        else:
            hashed[value] = [item]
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

    def candidates(self, hashes: Mapping[int, object]) -> list[tuple[int, int]]:
        """Each hash with the index of every symbol that has it. Those of one hash are together."""
        bloom, buckets, chains, first = self._filter, self._buckets, self._chains, self.first
        bits, shift, words, count = self._bits, self._shift, len(self._filter), len(buckets)
        values: Iterable[int] = hashes
        if len(chains) < 2 * len(hashes):  # From the smaller side, so that small files cost little.
            values = hashes.keys() & chain(chains, map((-2).__and__, chains))
        # Real chains are a few entries long; one long chain would make this quadratic.
        found, steps, end_of = [], 100_000, self._ends.find
        for value in values:
            word = bloom[value // bits % words]
            if not word >> (value % bits) & word >> ((value >> shift) % bits) & 1:
                continue
            at = buckets[value % count] - first
            if at < 0:
                continue
            links = chains[at : end_of(1, at) + 1]
            steps += 256 - len(links)
            if steps < 0:
                raise damaged("a hash chain does not end")
            link, index = value | 1, -1
            for _ in range(links.count(link)):
                index = links.index(link, index + 1)
                found.append((value, first + at + index))
        return found
