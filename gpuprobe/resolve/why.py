"""Who needs a symbol, and who defines it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from gpuprobe.elf.demangle import demangle
from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.symbols import STB_WEAK, Symbol
from gpuprobe.loader.binding import satisfies
from gpuprobe.loader.records import Refused
from gpuprobe.model.inquiry import SymbolStory, SymbolUse
from gpuprobe.resolve.resolution import Resolution

_MAY_HIDE_SYMBOLS = (Defect.DAMAGED, Defect.TRUNCATED, Defect.UNREADABLE)
# Words of a demangled name that its mangled form does not spell.
_UNSPELLED = re.compile(
    r"std|allocator|(?:basic_)?(?:string|[io]{1,2}stream)|char_traits|operator|new|delete|for|to"
    r"|typeinfo|name|vtable|guard|variable|thunk|non|virtual|abi|anonymous|namespace|decltype"
    r"|nullptr|const|volatile|(?:un)?signed|void|bool|w?char\w*|short|int|long|float|double"
)


class Query:
    """A mangled name, a demangled one, or a part of either."""

    def __init__(self, text: str) -> None:
        self._text = os.fsencode(text.partition("@")[0] or text)
        self._squeezed = text.replace(" ", "")
        words = [w for w in re.findall(r"[A-Za-z_]\w*", text) if not _UNSPELLED.fullmatch(w)]
        self.words = [os.fsencode(word) for word in words if "@" not in text] or [b""]
        """What the mangled name must hold, which spares demangling all the others."""

    def select(self, names: Iterable[bytes]) -> set[bytes]:
        longest = max(self.words, key=len)
        return {name for name in names if longest in name and self._matches(name)}

    def narrowed(self, names: set[bytes]) -> set[bytes]:
        """A whole name means that one, not all that contain it."""
        exact = {
            n for n in names if n == self._text or demangle(n).replace(" ", "") == self._squeezed
        }
        return exact or names

    def _matches(self, name: bytes) -> bool:
        if self._text in name:
            return True
        spelled = name.startswith(b"_Z") and all(word in name for word in self.words)
        return spelled and self._squeezed in demangle(name).replace(" ", "")


def stories(resolutions: Iterable[Resolution], query: Query) -> list[SymbolStory]:
    files = {
        elf: (resolution, users)
        for resolution in resolutions
        for elf, users in resolution.files.items()
    }
    names: set[bytes] = set()
    for elf in files:
        with suppress(BadElfError):
            if max(query.words, key=len) in elf.strings:
                names |= query.select(elf.symbols.export_names)
                names |= query.select(each.name for each in elf.symbols.imports.values())
    owned = [elf for elf, (resolution, users) in files.items() if resolution.owns(users[0][1].path)]
    for elf in () if names else owned:
        with suppress(BadElfError):
            names |= query.select(elf.full_symbols().names_with(max(query.words, key=len)))
    names = query.narrowed(names)
    needs: dict[bytes, list[SymbolUse]] = {name: [] for name in names}
    definitions: dict[bytes, list[SymbolUse]] = {name: [] for name in names}
    hidden: dict[bytes, list[str]] = {name: [] for name in names}
    for elf, (_, users) in files.items():
        entry, loaded = users[0]
        with suppress(BadElfError):
            for symbol in elf.symbols.imports.values():
                if symbol.name in names:
                    scope = ((each.path, each.elf) for each in entry.load.scope if each.elf)
                    needs[symbol.name].append(
                        _use(loaded.path, symbol, next(_providers(symbol, scope), None))
                    )
            for name, symbols in elf.symbols.find(names).items():
                definitions[name] += [_use(loaded.path, each, None) for each in symbols]
    unexported = {
        name for name in names if not definitions[name] or any(not u.bound_to for u in needs[name])
    }
    for elf in owned if unexported else ():
        with suppress(BadElfError):
            for name in (
                elf.full_symbols().named(unexported).keys() - elf.symbols.find(unexported).keys()
            ):
                hidden[name].append(files[elf][1][0][1].path)
    found = [
        SymbolStory(
            os.fsdecode(n), demangle(n), tuple(needs[n]), tuple(definitions[n]), tuple(hidden[n])
        )
        for n in names
    ]
    # What is needed and not found is most likely what was asked about.
    return sorted(
        found,
        key=lambda s: (
            all(u.bound_to or u.weak for u in s.needed_by),
            not s.needed_by,
            s.demangled,
            s.mangled,
        ),
    )


def unread(resolution: Resolution) -> Iterator[str]:
    """What of a build could not be searched, and why."""
    for file in resolution.build.files:
        content = resolution.system.open(file.path)
        if isinstance(content, BadElfError) and content.defect in _MAY_HIDE_SYMBOLS:
            yield f"{file.path} {content.reason}"
    for entry in resolution.entries:
        refused = (each for each in entry.load.failures if isinstance(each, Refused))
        yield from (f"{e.path} {e.reason}" for e in refused if e.defect in _MAY_HIDE_SYMBOLS)
    oddities = resolution.build.oddities
    yield from (f"{path} is {what}" for path, what, may_hide in oddities if may_hide)


def _providers(symbol: Symbol, scope: Iterable[tuple[str, ElfFile]]) -> Iterator[str]:
    for path, elf in scope:
        definitions = elf.symbols.find([symbol.name]).get(symbol.name)
        if definitions and satisfies(definitions, symbol.node):
            yield path


def _use(path: str, symbol: Symbol, bound_to: str | None) -> SymbolUse:
    return SymbolUse(path, symbol.node, symbol.binding == STB_WEAK, bound_to)
