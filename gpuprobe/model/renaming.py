"""Other names for folders, in every text of a record."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar, cast

T = TypeVar("T")


def with_texts(record: T, change: Callable[[str], str]) -> T:
    """A copy with each text changed. Enums and versions are types of their own, and so stay."""

    def changed(value: Any) -> Any:
        if type(value) is str:
            return change(value)
        if type(value) in (tuple, list):
            return type(value)(map(changed, value))
        if isinstance(value, Mapping):
            return {key: changed(each) for key, each in value.items()}
        if hasattr(value, "_fields"):
            return value._make(map(changed, value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return dataclasses.replace(value, **changed(vars(value)))
        return value

    return cast(T, changed(record))


class Renaming:
    """`names` has a new name for each folder or file. With "", paths in it become relative."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = {old: new for old, new in names.items() if old not in ("", "/")}
        choices = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._pattern = rf"(?<![\w./-])({choices})(/|(?![\w+-]|\.\w))"

    def __call__(self, value: T) -> T:
        renamed = partial(re.sub, self._pattern, self._new)
        return with_texts(value, renamed) if self._names else value

    def _new(self, found: re.Match[str]) -> str:
        new = self._names[found[1]]
        return new + found[2] if new else "" if found[2] else "."
