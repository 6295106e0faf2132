"""The machine code of a process: files laid out side by side, and calls bound between them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from gpuprobe.cpu.architecture import Decoder, decoder_for, patterns_for
from gpuprobe.cpu.pointers import GOT_KINDS, Pointers
from gpuprobe.cpu.unwind import UnwindTable
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.header import PF_X
from gpuprobe.elf.symbols import STT_GNU_IFUNC, Symbol

SPAN = 1 << 40
"""Each file gets this much address space, so that one integer names a file and a place in it."""
ELSEWHERE = 1 << 61
"""Addresses from here on stand for what no walked file holds: the heap, and the runtimes' data."""

Scopes = Mapping[ElfFile, tuple[ElfFile, ...]]
"""For each file that may be walked, those of them in which its symbols are looked up, in order."""

_PT_GNU_RELRO, _PF_W = 0x6474E552, 2
# The language runtimes choose their code by the CPU, and every constructor calls them.
_RUNTIME_NODES = ("GLIBC", "CXXABI", "GCC_")
_RUNTIME_DATA = (b"__pthread_key_create", b"pthread_cancel", b"_ZNSs4_Rep20_S_empty_rep_storageE")
"""libstdc++'s inline code compares these addresses before it counts a reference."""


class Code:
    """One file's machine code. Its methods take and give addresses with `base` added."""

    def __init__(self, elf: ElfFile, base: int, scopes: Scopes, space: AddressSpace) -> None:
        self.elf, self.base, self._scopes, self._space = elf, base, scopes, space
        self.scope = scopes.get(elf) or (elf,)
        self.machine = str(elf.architecture)
        self.patterns = patterns_for(self.machine)
        self.pointers = Pointers(elf)
        relro = elf.segment(_PT_GNU_RELRO)
        self._relro = range(relro.address, relro.address + relro.file_size) if relro else range(0)
        self._text = [
            (base + load.address, base + load.address + load.file_size, load.offset)
            for load in elf.loads
            if load.flags & PF_X and load.address + load.file_size < SPAN
        ]

    @cached_property
    def functions(self) -> UnwindTable:
        return UnwindTable(self.elf)

    @cached_property
    def decoder(self) -> Decoder:
        return decoder_for(self.machine)

    def stub_slot(self, address: int) -> int | None:
        """The slot that the code at `address` jumps through, if it is a PLT entry."""
        return self.patterns.stub_slot(self.read(address, 24), address)

    def is_text(self, address: int) -> bool:
        for start, end, _ in self._text:  # noqa: SIM110 - three times as fast as `any`
            if start <= address < end:
                return True
        return False

    def may_be_function(self, address: int) -> bool:
        """Some linkers put read-only data in the same segment, after the last function."""
        before, after = self.functions.around(address - self.base)
        return self.is_text(address) and (
            after is not None or before in (None, address - self.base)
        )

    def is_variable(self, address: int) -> bool:
        place = address - self.base
        return place not in self._relro and any(
            load.address <= place < load.address + load.memory_size and load.flags & _PF_W
            for load in self.elf.loads
        )

    def read(self, address: int, size: int) -> bytes:
        """Up to `size` bytes of code; none outside the executable segments."""
        for start, end, offset in self._text:
            if start <= address < end:
                return self.elf.source.read(offset + address - start, min(size, end - address))
        return b""

    def body(self, address: int, most: int) -> bytes:
        """The code from `address` to the next function that the unwind table lists."""
        after = self.functions.around(address - self.base)[1]
        size = most if after is None else after + self.base - address
        return self.read(address, size if 0 < size < most else most)

    def sample(self, most: int) -> list[int]:
        """Functions from all over the file, so ordered that any first few are spread out too."""
        count = min(most, len(self.functions))
        order = sorted(range(count), key=lambda each: each * 0.618 % 1)
        return [self.base + self.functions.start(n * len(self.functions) // count) for n in order]

    def target(self, slot: int, *, exact: bool = False) -> tuple[int | None, bytes]:
        """Where the pointer at `slot` leads, if into code that may be walked, and its symbol.

        Unless `exact`, a file's own definition wins, which saves most look-ups.
        """
        value = self.pointers.at(slot - self.base, call=True)
        if isinstance(value, Symbol):
            return self._bind(value, exact), value.name
        return (self.base + value if value and value < SPAN else None), b""

    def is_bound(self, slot: int) -> bool:
        """Whether only the loader writes the pointer at `slot`: it is no variable."""
        found = self.pointers.relocation(slot - self.base, call=True)
        return slot - self.base in self._relro or bool(found and found[0] & 0xFFFFFFFF in GOT_KINDS)

    def _bind(self, symbol: Symbol, exact: bool) -> int | None:
        if symbol.section and (not exact or symbol.visibility):
            return self._address(symbol)
        if not symbol.section and (symbol.node or "").startswith(_RUNTIME_NODES):
            return None
        for elf in self.scope:
            try:
                definitions = elf.symbols.find((symbol.name,)).get(symbol.name, ())
            except BadElfError:
                continue
            for each in definitions:
                if not (symbol.node and each.node) or each.node == symbol.node:
                    code = self if elf is self.elf else self._space.code(elf, self._scopes)
                    return code._address(each)
        return None

    def _address(self, symbol: Symbol) -> int | None:
        chosen_at_run_time = symbol.kind == STT_GNU_IFUNC
        return None if chosen_at_run_time or symbol.address >= SPAN else self.base + symbol.address

    def _bound_pointer(self, slot: int) -> int | None:
        """A symbol that has a version was defined at link time: even if weak, it is not null."""
        value = self.pointers.at(slot - self.base)
        if isinstance(value, Symbol) and value.name in _RUNTIME_DATA and not value.section:
            return ELSEWHERE + 4096 * _RUNTIME_DATA.index(value.name) if value.node else None
        return self.target(slot, exact=True)[0]

    def constant(self, address: int, size: int) -> int | None:
        """What is at `address`, if nothing can have changed it since loading."""
        place = address - self.base
        try:
            if place in self._relro:
                if self.pointers.relocation(place - place % 8):
                    return self._bound_pointer(address) if size == 8 else None
                pointer = self.pointers.at(place) if size == 8 else None
                if isinstance(pointer, int):
                    # With packed relocations a word may be a number or a pointer.
                    return self.base + pointer if self.is_text(self.base + pointer) else None
            elif not any(
                load.address <= place < load.address + load.file_size and not load.flags & _PF_W
                for load in self.elf.loads
            ):
                return None
            return int.from_bytes(self.elf.read_at(place, size), "little")
        except BadElfError:
            return None


class AddressSpace:
    """Every file that a run has walked, each at a base address of its own."""

    def __init__(self) -> None:
        self._by_scope: dict[tuple[ElfFile, tuple[ElfFile, ...]], Code] = {}
        self._codes: list[Code] = []

    def code(self, elf: ElfFile, scopes: Scopes) -> Code:
        """The same object for as long as the file is loaded beside the same others."""
        key = (elf, scopes.get(elf, ()))
        if key not in self._by_scope:
            self._by_scope[key] = Code(elf, SPAN * (len(self._codes) + 1), scopes, self)
            self._codes.append(self._by_scope[key])
        return self._by_scope[key]

    def at(self, address: int) -> Code | None:
        index = address // SPAN - 1
        return self._codes[index] if 0 <= index < len(self._codes) else None
