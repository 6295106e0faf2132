"""Operators and methods of built-in types, on values that may be unknown."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from gpuprobe.pyimport.values import (
    LONGEST_TEXT,
    MOST_ITEMS,
    UNKNOWN,
    Caught,
    Class,
    Function,
    Instance,
    Items,
    Module,
    Names,
    Unknown,
    Value,
    is_constant,
    joined,
    made_from,
)

_COMPARISONS: dict[type, Callable[[Any, Any], bool]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Is: operator.eq,
    ast.IsNot: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, whole: item in whole,
    ast.NotIn: lambda item, whole: item not in whole,
}
_ARITHMETIC: dict[type, Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.BitOr: operator.or_,
    ast.BitAnd: operator.and_,
}
_TEXT_METHODS = frozenset(
    {"endswith", "find", "lower", "lstrip", "partition", "removeprefix", "removesuffix"}
    | {"rpartition", "rsplit", "rstrip", "split", "startswith", "strip", "upper"}
)
_OBJECTS = (Module, Function, Class, Instance, Items, dict, tuple)


def compare(kind: type, left: Value, right: Value) -> Value:
    is_object = type(left) in _OBJECTS or (type(left) is Unknown and left.truth)
    if kind in (ast.Is, ast.IsNot) and right is None and is_object:
        return kind is ast.IsNot
    if (
        type(right) is Unknown
        and right.caught
        and type(left) is str
        and kind in (ast.In, ast.NotIn)
    ):
        return _agreed((left in each) == (kind is ast.In) for each in right.caught.messages)
    if type(right) is Items and right.exact and kind in (ast.In, ast.NotIn):
        right = tuple(right.values)
    if not is_constant(left) or not is_constant(right):
        return UNKNOWN
    try:
        return _COMPARISONS[kind](left, right)
    except TypeError:
        return UNKNOWN


def _agreed(results: Iterable[bool]) -> Value:
    return found.pop() if len(found := set(results)) == 1 else UNKNOWN


def message(error: Caught) -> Value:
    return Unknown(truth=True, caught=error._replace(kind=None))


def message_method(text: Caught, name: str, arguments: list[Value]) -> Value:
    """Of the text of a caught exception."""
    if name == "lower":
        return message(text._replace(messages=tuple(map(str.lower, text.messages))))
    if name in ("startswith", "endswith") and len(arguments) == 1 and type(arguments[0]) is str:
        return _agreed(getattr(each, name)(arguments[0]) for each in text.messages)
    return UNKNOWN


def binary(kind: type, left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        result = _ARITHMETIC[kind](left, right) if kind in _ARITHMETIC else None
        return result if result is not None and abs(result) < 1 << 64 else UNKNOWN
    if kind is ast.Add and Items in (type(left), type(right)):
        both = [each if type(each) is Items else Items([each], False) for each in (left, right)]
        return Items(both[0].values + both[1].values, both[0].exact and both[1].exact)
    if kind is ast.Add and type(left) is tuple and type(right) is tuple:
        return left + right if len(left) + len(right) < MOST_ITEMS else made_from((left, right))
    if kind is ast.Add:
        return joined((left, right))
    if kind is ast.Div:
        return join_path([left, right])
    if kind is ast.Mod and type(left) is str:
        return _filled(left, r"%[sd]", list(right) if type(right) is tuple else [right])
    return made_from((left, right))


def subscript(whole: Value, index: Value | slice) -> Value:
    with suppress(IndexError, ValueError):
        if isinstance(whole, (str, tuple)) and isinstance(index, (int, slice)):
            return whole[index]
        if isinstance(whole, Items) and whole.exact and isinstance(index, (int, slice)):
            return Items(whole.values[index]) if isinstance(index, slice) else whole.values[index]
    if isinstance(whole, dict) and not isinstance(index, slice) and _has_key(whole, index):
        return whole[index]
    return made_from((whole,))


def _has_key(whole: dict[Value, Value], key: Value) -> bool:
    return is_constant(key) and key in whole


def join_path(parts: list[Value]) -> Value:
    absolute = [at for at, part in enumerate(parts) if type(part) is str and part.startswith("/")]
    parts = [part for part in parts[absolute[-1] if absolute else 0 :] if part != ""]
    return joined(
        piece for at, part in enumerate(parts) for piece in (("/", part) if at else (part,))
    )


def text_method(text: str, name: str, arguments: list[Value], named: Names) -> Value:
    arguments = [*arguments, *named.values()]
    if name == "format":
        keys = re.findall(r"\{(\w+)\}", text)
        places = {str(index): each for index, each in enumerate(arguments)} | named
        arguments = [places.get(key, UNKNOWN) for key in keys] or arguments
        return _filled(text, r"\{\d*\}|\{\w+\}", arguments)
    if name in _TEXT_METHODS and all(map(is_constant, arguments)):
        try:
            result: Value | list[str] = getattr(text, name)(*arguments)
        except (TypeError, ValueError, OverflowError):
            return UNKNOWN
        return Items(result) if isinstance(result, list) else result
    match name, arguments:
        case "join", [Items() | tuple() as parts] if items_of(parts).exact:
            return joined([p for each in items_of(parts).values for p in (text, each)][1:])
        case "replace", [str(old), str(new)] if old:
            return text.replace(old, new[:256])[:LONGEST_TEXT]
    return text if name in ("encode", "decode") else made_from((text, *arguments))


def collection_method(
    whole: Items | dict[Value, Value], name: str, arguments: list[Value], sure: bool
) -> Value:
    if isinstance(whole, dict):
        if name in ("items", "values", "keys"):
            return Items(getattr(whole, name)(), exact=False)
        if name in ("clear", "pop", "popitem", "setdefault", "update"):
            whole.update({key: made_from((old, *arguments)) for key, old in whole.items()})
        hit = name == "get" and arguments and _has_key(whole, arguments[0])
        return whole[arguments[0]] if hit else made_from((whole, *arguments[1:]))
    added = arguments[-1:] if name in ("append", "add", "insert") else None
    if name == "extend" and arguments:
        added = items_of(arguments[0]).values
        sure = sure and items_of(arguments[0]).exact
    if name not in ("copy", "count", "index", "sort"):
        whole.exact = whole.exact and sure and added is not None and len(whole.values) < MOST_ITEMS
    if added and len(whole.values) < MOST_ITEMS:
        at = 0 if name == "insert" else len(whole.values)
        whole.values[at:at] = added
    return made_from((whole,))


def items_of(value: Value) -> Items:
    """What a loop over it sees."""
    if type(value) is Items:
        return value
    if isinstance(value, (tuple, dict)):
        return Items(value, exact=type(value) is tuple)
    return Items([made_from((value,))], exact=False)


def _filled(template: str, hole: str, values: list[Value]) -> Value:
    first, *rest = re.split(hole, template, maxsplit=16)
    values = values if len(values) == len(rest) else [made_from(values)] * len(rest)
    return joined((first, *(part for pair in zip(values, rest, strict=True) for part in pair)))
