"""A list that is made only if something looks at it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

T = TypeVar("T")


class Deferred(Sequence[T]):
    def __init__(self, make: Callable[[], Sequence[T]]) -> None:
        self._items = cache(make)

    def __getitem__(self, index: Any) -> Any:
        return self._items()[index]

    def __iter__(self) -> Iterator[T]:
        return iter(self._items())

    def __len__(self) -> int:
        return len(self._items())
