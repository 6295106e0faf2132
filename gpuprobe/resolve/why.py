"""Who needs a symbol, and who defines it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from gpuprobe.elf.demangle import Demangler
from gpuprobe.elf.errors import BadElfError, Defect
from gpuprobe.elf.symbols import STB_WEAK, Symbol
from gpuprobe.loader.binding import satisfies
from gpuprobe.loader.records import Loaded, Refused
from gpuprobe.model.inquiry import SymbolStory, SymbolUse
from gpuprobe.resolve.resolution import Resolution

_MAY_HIDE_SYMBOLS = (Defect.DAMAGED, Defect.TRUNCATED, Defect.UNREADABLE)
# Words of a demangled name that its mangled form does not spell.
_UNSPELLED = re.compile(
    r"std|allocator|(?:basic_)?(?:string|[io]{1,2}stream)|char_traits|operator|new|delete|for|to"
    r"|typeinfo|name|vtable|guard|variable|thunk|non|virtual|abi|anonymous|namespace|decltype"
    r"|nullptr|const|volatile|(?:un)?signed|void|bool|w?char\w*|short|int|long|float|double"
)


class SymbolQuery:
    """A mangled name, a demangled one, or a part of either."""

    def __init__(self, text: str) -> None:
        self._text = os.fsencode(text.partition("@")[0] or text)
        self.demangle = Demangler()
        self._squeezed = text.replace(" ", "")
        words = [w for w in re.findall(r"[A-Za-z_]\w*", text) if not _UNSPELLED.fullmatch(w)]
        self.words = [os.fsencode(word) for word in words if "@" not in text] or [b""]
        """What the mangled name must hold, which spares demangling all the others."""
        self.longest = max(self.words, key=len)

    def select(self, names: Iterable[bytes]) -> set[bytes]:
        return {name for name in names if self.longest in name and self._matches(name)}

    def narrowed(self, names: set[bytes]) -> set[bytes]:
        """A whole name means that one, not all that contain it."""
        exact = {n for n in names if n == self._text or self._plain(n) == self._squeezed}
        return exact or names

    def _matches(self, name: bytes) -> bool:
        if self._text in name:
            return True
        spelled = name.startswith(b"_Z") and all(word in name for word in self.words)
        return spelled and self._squeezed in self._plain(name)

    def _plain(self, name: bytes) -> str:
        return self.demangle(name).replace(" ", "")


def symbol_reports(resolutions: Iterable[Resolution], query: SymbolQuery) -> list[SymbolStory]:
    files = {elf: each for each in resolutions for elf in each.files}
    names: set[bytes] = set()
    for elf in files:
        with suppress(BadElfError):
            if query.longest in elf.strings:
                names |= query.select(elf.symbols.export_names)
                names |= query.select(each.name for each in elf.symbols.imports.values())
    owned = [elf for elf, each in files.items() if each.owns(each.path_of(elf))]
    for elf in () if names else owned:
        with suppress(BadElfError):
            names |= query.select(elf.full_symbols().names_with(query.longest))
    names = query.narrowed(names)
    needs: dict[bytes, list[SymbolUse]] = {name: [] for name in names}
    definitions: dict[bytes, list[SymbolUse]] = {name: [] for name in names}
    hidden: dict[bytes, list[str]] = {name: [] for name in names}
    for elf, resolution in files.items():
        entry, loaded = resolution.files[elf][0]
        with suppress(BadElfError):
            for symbol in elf.symbols.imports.values():
                if symbol.name in names:
                    provider = _provider(symbol, entry.load.scope)
                    needs[symbol.name].append(_use(loaded.path, symbol, provider))
            for name, symbols in elf.symbols.find(names).items():
                definitions[name] += [_use(loaded.path, each, None) for each in symbols]
    unexported = {
        name for name in names if not definitions[name] or any(not u.bound_to for u in needs[name])
    }
    for elf in owned if unexported else ():
        with suppress(BadElfError):
            local = elf.full_symbols().named(unexported).keys() - elf.symbols.find(unexported)
            for name in local:
                hidden[name].append(files[elf].path_of(elf))
    found = []
    for name in names:
        uses = tuple(needs[name]), tuple(definitions[name]), tuple(hidden[name])
        found.append(SymbolStory(os.fsdecode(name), query.demangle(name), *uses))
    return sorted(found, key=_unmet_first)


def _unmet_first(story: SymbolStory) -> tuple[bool, bool, str, str]:
    """What is needed and not found is most likely what was asked about."""
    met = all(use.bound_to or use.weak for use in story.needed_by)
    return met, not story.needed_by, story.demangled, story.mangled


def unread(resolution: Resolution) -> Iterator[str]:
    """What of a build could not be searched, and why."""
    for file in resolution.processes.files:
        content = resolution.system.open(file.path)
        if isinstance(content, BadElfError) and content.defect in _MAY_HIDE_SYMBOLS:
            yield f"{file.path} {content.reason}"
    for entry in resolution.entries:
        refused = (each for each in entry.load.failures if isinstance(each, Refused))
        yield from (f"{e.path} {e.reason}" for e in refused if e.defect in _MAY_HIDE_SYMBOLS)
    oddities = resolution.build.oddities
    yield from (f"{path} is {what}" for path, what, may_hide in oddities if may_hide)


def _provider(symbol: Symbol, scope: Iterable[Loaded]) -> str | None:
    for each in scope:
        definitions = each.elf.symbols.find([symbol.name]).get(symbol.name) if each.elf else None
        if definitions and satisfies(definitions, symbol.node):
            return each.path
    return None


def _use(path: str, symbol: Symbol, bound_to: str | None) -> SymbolUse:
    return SymbolUse(path, symbol.node, symbol.binding == STB_WEAK, bound_to)
