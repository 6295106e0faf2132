"""The functions that loading a file runs."""

import os
from collections.abc import Iterator
from enum import StrEnum
from itertools import islice
from typing import NamedTuple

from gpuprobe.cpu.code import SPAN, Code
from gpuprobe.elf.errors import BadElfError, damaged
from gpuprobe.elf.image import Tag
from gpuprobe.elf.symbols import Symbol

_MOST_CONSTRUCTORS = 1 << 18
"""libcublasLt.so has 6,500."""
_PY_MOD_EXEC = (2, 85)
"""Before Python 3.15, and from it. These numbers are from its `slots_generated.h`."""
_NESTED_SLOTS = (92, 94)
"""`Py_slot_subslots` and `Py_mod_slots`."""
_MOST_SLOTS, _MOST_SLOT_TABLES, _HIGHEST_SLOT = 32, 16, 255
_SLOTS_AT = (72, 88)
"""The offset of `m_slots` in a PyModuleDef, with the GIL and without."""


class RootKind(StrEnum):
    """Why a root runs when its file is loaded."""

    CONSTRUCTOR = "constructor"
    MODULE_INIT = "module initialiser"
    MODULE_EXEC = "Py_mod_exec slot"
    MAIN = "main function"


class Root(NamedTuple):
    """A function that loading a file runs."""

    address: int
    kind: RootKind


def find_roots(code: Code) -> list[Root]:
    """In the order in which they run."""
    roots = [Root(each, RootKind.CONSTRUCTOR) for each in _constructors(code)]
    roots += _main(code) if code.elf.executable else _module_roots(code)
    return [root for root in dict.fromkeys(roots) if code.is_text(root.address)]


def _constructors(code: Code) -> Iterator[int]:
    tags = code.elf.tags
    if Tag.INIT in tags:
        yield code.base + tags[Tag.INIT]
    first = tags.get(Tag.INIT_ARRAY, 0)
    count = min(tags.get(Tag.INIT_ARRAYSZ, 0), code.elf.source.size) // 8
    if count > _MOST_CONSTRUCTORS:
        raise damaged(f"it lists {count:,} constructors")
    if table := code.pointers.table(first, count):
        yield from (code.base + each for each in table)
    else:
        yield from filter(None, (_pointer(code, first + 8 * each) for each in range(count)))


def _pointer(code: Code, slot: int) -> int | None:
    value = code.pointers.at(slot)
    if isinstance(value, Symbol):
        return code.target(code.base + slot, exact=True)[0]
    return code.base + value if value and value < SPAN else None


def _main(code: Code) -> Iterator[Root]:
    if main := code.patterns.main_of(code, code.base + code.elf.header.entry):
        yield Root(main, RootKind.MAIN)


def _module_roots(code: Code) -> Iterator[Root]:
    folder, name = os.path.split(code.elf.path)
    module = name.partition(".")[0]
    stem = os.fsencode(os.path.basename(folder) if module == "__init__" else module)
    export, init = b"PyModExport_" + stem, b"PyInit_" + stem
    found = code.elf.symbols.find((export, init))
    for hook in (export, init):
        for each in found.get(hook, ()):
            start = code.base + each.address
            yield Root(start, RootKind.MODULE_INIT)
            body = code.read(start, min(each.size or 64, 1024))
            named = code.patterns.addresses_loaded(body, start)
            # One hook returns the slots themselves, and the other a PyModuleDef.
            if hook == export:
                yield from _exec_slots(code, named)
            elif b"PyModuleDef_Init\0" in code.elf.strings:
                for address in named:
                    yield from _exec_slots(code, list(_slots_of(code, address - code.base)))


def _slots_of(code: Code, definition: int) -> Iterator[int]:
    """The `m_slots` of the PyModuleDef at this address, if there is one."""
    for offset in _SLOTS_AT:
        name, slots = _pointer(code, definition + offset - 32), _pointer(code, definition + offset)
        if name and slots:
            yield slots


def _exec_slots(code: Code, tables: list[int]) -> Iterator[Root]:
    """Those in arrays of PyModuleDef_Slot or PySlot, which both start with a 16-bit number."""
    for slots in islice(tables, _MOST_SLOT_TABLES):
        try:
            table = code.elf.read_up_to(slots - code.base, 16 * _MOST_SLOTS)
        except BadElfError:
            continue
        for at in range(0, len(table), 16):
            kind = int.from_bytes(table[at : at + 2], "little")
            if not 0 < kind <= _HIGHEST_SLOT:
                break
            address = _pointer(code, slots - code.base + at + 8)
            if address and kind in _PY_MOD_EXEC:
                yield Root(address, RootKind.MODULE_EXEC)
            elif address and kind in _NESTED_SLOTS:
                tables.append(address)
