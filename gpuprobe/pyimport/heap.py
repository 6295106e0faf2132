"""The variables of modules, which a fork copies from its parent as it comes to use them."""

from __future__ import annotations

from itertools import islice
from typing import Any, TypeVar

from gpuprobe.pyimport.values import (
    UNKNOWN,
    Class,
    Frame,
    Function,
    Instance,
    Items,
    Module,
    Names,
    Partial,
)

_T = TypeVar("_T")
_CONTAINERS = frozenset({tuple, list, dict, Items, Frame, Function, Partial, Class, Instance})
_DEEPEST_TUPLE = 16


class Heap:
    """Holds each module's variables. It changes nothing in its `base` or in what it borrows."""

    def __init__(self, base: Heap | None = None) -> None:
        self._base = base
        self._names: dict[Module, Names] = {}
        self._borrowed: dict[Module, Names] = {}
        self._copies: dict[int, Any] = {}
        """By the original's `id`, so that two names of one list still share it."""

    @property
    def size(self) -> int:
        return len(self._names)

    def create(self, module: Module, names: Names) -> Names:
        return self._names.setdefault(module, names)

    def names(self, module: Module) -> Names:
        names = self._names.get(module)
        if names is None:
            original = self._borrowed.get(module) or (self._base and self._base.names(module))
            names = self._names[module] = self.copy(original) if original else {}
        return names

    def snapshot(self, start: int) -> dict[Module, Names]:
        """A copy of the modules that were added since the heap had that `size`."""
        return Heap().copy(dict(islice(self._names.items(), start, None)))

    def borrow(self, snapshot: dict[Module, Names]) -> None:
        self._borrowed.update(snapshot)

    def copy(self, value: _T) -> _T:
        """Deep, but for modules, and without recursion: a source can nest values at will."""
        unfilled: list[tuple[Any, Any]] = []

        def shell(old: Any, depth: int = 0) -> Any:
            kind: Any = type(old)
            if kind not in _CONTAINERS or _is_global(old):
                return old
            if id(old) not in self._copies:
                if kind is not tuple:
                    unfilled.append((old, new := kind.__new__(kind)))
                elif depth < _DEEPEST_TUPLE:
                    new = tuple([shell(each, depth + 1) for each in old])
                else:
                    new = UNKNOWN
                self._copies[id(old)] = new
            return self._copies[id(old)]

        result: _T = shell(value)
        while unfilled:
            old, new = unfilled.pop()
            if type(old) is dict:
                new.update(zip(old, map(shell, old.values()), strict=True))
            elif type(old) is list:
                new.extend(map(shell, old))
            else:
                for slot in old.__slots__:
                    setattr(new, slot, shell(getattr(old, slot)))
        return result


def _is_global(value: object) -> bool:
    """A module's frame, or a function of it: all of its variables are in the heap."""
    frame = value.frame if type(value) is Function and value.owner is None else value
    return type(frame) is Frame and frame.parent is None
