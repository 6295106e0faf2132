"""Unwind tables: where functions start, and which of their calls are inside a `try`.

The formats are in the Linux Standard Base, "Exception Frames", and gcc's `unwind-pe.h`.
The loader reads none of this, so a damaged table counts as absent.
"""

import struct
from bisect import bisect_right
from typing import NamedTuple

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.gnu_hash import numbers
from gpuprobe.elf.header import PT_GNU_EH_FRAME
from gpuprobe.elf.image import Image

_USUAL_HEADER = b"\x01\x1b\x03\x3b"
_OMITTED, _RELATIVE = 0xFF, 0x10
_FIXED = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_DAMAGE = (BadElfError, IndexError, KeyError, ValueError, struct.error)


class Catch(NamedTuple):
    """A `try` range: calls from `start` to `end` go on at `handler` when they throw."""

    start: int
    end: int
    handler: int


class _Reader:
    """A cursor over DWARF-encoded numbers."""

    def __init__(self, image: Image, address: int, size: int) -> None:
        self.data, self.address, self.at = image.read_up_to(address, size), address, 0

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def leb128(self) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value
        raise ValueError("a number does not end")

    def number(self, encoding: int) -> int:
        if encoding & 15 == 1:
            return self.leb128()
        place, layout = self.address + self.at, _FIXED[encoding & 15]
        value: int = struct.unpack_from(layout, self.data, self.at)[0]
        self.at += struct.calcsize(layout)
        return place + value if value and encoding & 0x70 == _RELATIVE else value


class UnwindTable:
    """The functions that `.eh_frame_hdr` lists, in order of address. It may list none."""

    def __init__(self, image: Image) -> None:
        self._image, self._base, table = image, 0, b""
        segment = image.segment(PT_GNU_EH_FRAME)
        try:
            head = image.read_at(segment.address, 12) if segment else b""
            if segment and head.startswith(_USUAL_HEADER):
                self._base = segment.address
                table = image.read_at(self._base + 12, 8 * int.from_bytes(head[8:], "little"))
        except BadElfError:
            pass
        self._starts = numbers(table, "i", little=True)[::2]

    def __len__(self) -> int:
        return len(self._starts)

    def start(self, index: int) -> int:
        return self._starts[index] + self._base

    def around(self, address: int) -> tuple[int | None, int | None]:
        """The last start at or before `address`, and the first after it."""
        starts, base = self._starts, self._base
        index = bisect_right(starts, address - base)
        before = starts[index - 1] + base if index else None
        return before, starts[index] + base if index < len(starts) else None

    def extent(self, address: int) -> tuple[int, int] | None:
        """The start and end of the function that holds `address`."""
        try:
            start, end, _ = self._describe(address)
        except _DAMAGE:
            return None
        return (start, end) if start <= address < end else None

    def catches(self, address: int) -> list[Catch]:
        """Those of the function that holds `address`. Mere clean-ups are left out."""
        try:
            start, end, table = self._describe(address)
            return self._call_sites(start, table) if table and address < end else []
        except _DAMAGE:
            return []

    def _describe(self, address: int) -> tuple[int, int, int]:
        """A function's start, its end, and the address of its exception table or 0."""
        index = bisect_right(self._starts, address - self._base) - 1
        if index < 0:
            raise IndexError(address)
        (offset,) = struct.unpack("<i", self._image.read_at(self._base + 16 + 8 * index, 4))
        entry = _Reader(self._image, self._base + offset, 48)
        entry.at = 4
        encodings = self._encodings(entry.address + 4 - entry.number(3))
        pointers = encodings.get("R", 0)
        start, size = entry.number(pointers), entry.number(pointers & 15)
        has_table = encodings.get("L", _OMITTED) != _OMITTED and entry.leb128()
        return start, start + size, entry.number(encodings["L"]) if has_table else 0

    def _encodings(self, address: int) -> dict[str, int]:
        common = _Reader(self._image, address, 64)
        letters = common.data[9 : common.data.index(0, 9)].decode("ascii")
        common.at = 10 + len(letters)
        for _ in range(4):  # two alignments, the return register, and the length of what follows
            common.leb128()
        encodings = {}
        for letter in letters:
            if letter in "LPR":
                encodings[letter] = common.byte()
            if letter == "P":
                common.number(encodings[letter])
        return encodings

    def _call_sites(self, start: int, address: int) -> list[Catch]:
        head = _Reader(self._image, address, 40)
        handlers = start if (encoding := head.byte()) == _OMITTED else head.number(encoding)
        if head.byte() == _OMITTED:
            return []
        head.leb128()
        encoding, size = head.byte(), head.leb128()
        table = _Reader(self._image, address + head.at, min(size, 1 << 20))
        found = []
        while table.at < len(table.data):
            first, length, handler = (table.number(encoding) for _ in range(3))
            if table.leb128() and handler:
                found.append(Catch(start + first, start + first + length, handlers + handler))
        return found
