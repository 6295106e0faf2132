"""The validator of stored JSON. One `Shape` reads a value, writes it back and gives its schema.

People edit these files, so reading forgives more than the schema states: keys in any case, and
numbers and flags with or without their quotes. Every refusal is an `InputError`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

from gpuprobe.model.errors import InputError
from gpuprobe.model.phrases import suggestion
from gpuprobe.model.version import DOTTED, Version


class Shape(NamedTuple):
    """A kind of JSON value."""

    schema: dict[str, Any]
    read: Callable[[Any, str], Any]
    """Takes the value and its place in the document, for errors."""
    write: Callable[[Any], Any] = lambda value: value
    required: bool = True


class Decimal(float):
    """A JSON number that prints as it was spelled: glibc 2.30 is not 2.3."""

    def __init__(self, spelling: str) -> None:
        self._spelling = spelling

    def __repr__(self) -> str:
        return self._spelling


def shown(value: Any) -> str:
    """A value in an error message."""
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "an object"
    return repr(value[:80]) if isinstance(value, str) else (word(value) or json.dumps(value))[:80]


def word(value: Any) -> str:
    """A text or a number as it was typed, less any space around it; "" for other values."""
    return str(value).strip() if type(value) in (str, int, Decimal) else ""


@lru_cache(maxsize=256)
def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_").replace(" ", "_")


def expect(holds: object, where: str, wanted: str, value: Any) -> Any:
    if not holds:
        raise InputError(f"{where} must be {wanted}, not {shown(value)}")
    return value


def spelled(pattern: str, wanted: str, parse: Callable[[str], Any] = str) -> Shape:
    """A word that matches `pattern`."""

    def read(value: Any, where: str) -> Any:
        expect(re.fullmatch(pattern, word(value)), where, wanted, value)
        return parse(word(value))

    return Shape({"type": "string", "pattern": f"^(?:{pattern})$"}, read, str)


def count(wanted: str = "a whole number") -> Shape:
    digits = spelled(r"[0-9]{1,20}(?:\.0)?", wanted, lambda text: int(text.removesuffix(".0")))
    return Shape({"type": "integer", "minimum": 0}, digits.read)


def _flag(value: Any, where: str) -> bool:
    typed = str(value).strip().lower() if isinstance(value, str | bool) else ""
    expect(typed in ("true", "false", "yes", "no"), where, "true or false", value)
    return typed in ("true", "yes")


def _words(value: Any, where: str) -> tuple[str, ...]:
    if type(value) is list and {str}.issuperset(map(type, value)):
        return tuple(value)
    if type(value) is str:
        return tuple(value.replace(",", " ").split())
    items = value if type(value) is list else [value]
    return tuple(word(expect(word(each), where, "a list of texts", each)) for each in items)


ANY = Shape({}, lambda value, _: value, required=False)
TEXT = Shape(
    {"type": "string"}, lambda v, at: expect(type(v) is str and "\0" not in v, at, "a text", v)
)
NAME = spelled(r"[^\0]+", "a text")
WORDS = Shape({"type": "array", "items": TEXT.schema}, _words, list)
"""A list of words, or the words in one text."""
FLAG = Shape({"type": "boolean"}, _flag)
COUNT = count()
VERSION = spelled(DOTTED, "a version, with numbers and dots", Version)


def one_of(kind: type[StrEnum], words: str = "") -> Shape:
    """`words` are the members that the format has, where it must not grow with the enum."""
    known = words.split() or [each.value for each in kind]

    def read(value: Any, where: str) -> StrEnum:
        expect(word(value).lower() in known, where, f"one of {', '.join(known)}", value)
        return kind(word(value).lower())

    return Shape({"enum": known}, read, str)


def nullable(shape: Shape) -> Shape:
    return Shape(
        {"anyOf": [shape.schema, {"type": "null"}]},
        lambda value, where: None if value is None else shape.read(value, where),
        lambda value: None if value is None else shape.write(value),
    )


def omissible(shape: Shape) -> Shape:
    """A record's member that may be absent, and is not written where it is empty."""
    return shape._replace(required=False)


def abbreviated(shape: Shape, expand: Callable[[Any], Any]) -> Shape:
    """An object or a list, of which `expand` makes the long form from any other value."""
    long = dict if shape.schema["type"] == "object" else list
    return shape._replace(read=lambda v, at: shape.read(v if type(v) is long else expand(v), at))


def list_of(shape: Shape, least: int = 0, most: int | None = None) -> Shape:
    def read(value: Any, where: str) -> tuple[Any, ...]:
        expect(type(value) is list, where, "a list", value)
        if len(value) < least or (most and len(value) > most):
            raise InputError(f"{where} has too {'few' if len(value) < least else 'many'} items")
        return tuple(shape.read(each, f"{where}[{at}]") for at, each in enumerate(value))

    bounds = {key: number for key, number in (("minItems", least), ("maxItems", most)) if number}
    schema = {"type": "array", "items": shape.schema, **bounds}
    return Shape(schema, read, lambda values: [shape.write(each) for each in values])


def open_record(**members: Shape) -> Shape:
    """Any object, kept as it is. These keys must be of their shapes."""

    def read(value: Any, where: str) -> Any:
        _read_members(members, expect(type(value) is dict, where, "an object", value), where)
        return value

    return Shape(_object_schema(members), read, dict)


def record(
    make: Callable[..., Any],
    renamed: Mapping[str, str] | None = None,
    aliases: Mapping[str, str] | None = None,
    /,
    **members: Shape,
) -> Shape:
    """An object with just these keys, which become the arguments of `make`.

    `renamed` maps a key to a field of another name, and `aliases` what people type to its key.
    """
    fields = {key: (renamed or {}).get(key, key) for key in members}

    def key_of(typed: str, where: str) -> str:
        key = (aliases or {}).get(plain_key(typed), plain_key(typed))
        if key not in members:
            hint = suggestion(key, members) or f"; it takes {', '.join(members)}"
            raise InputError(f"unknown key {shown(typed)}{where and ' in '}{where}{hint}")
        return key

    def read(value: Any, where: str) -> Any:
        found = {}
        for typed, each in expect(type(value) is dict, where, "an object", value).items():
            key = typed if typed in members else key_of(typed, where)
            if key in found:
                raise InputError(f"{where or 'it'} gives {key!r} twice")
            found[key] = each
        return make(**{fields[k]: v for k, v in _read_members(members, found, where).items()})

    def write(value: Any) -> dict[str, Any]:
        written = {key: shape.write(getattr(value, fields[key])) for key, shape in members.items()}
        return {key: each for key, each in written.items() if each or members[key].required}

    return Shape({**_object_schema(members), "additionalProperties": False}, read, write)


def _read_members(members: dict[str, Shape], value: dict[str, Any], where: str) -> dict[str, Any]:
    read = {}
    for key, shape in members.items():
        if key in value:
            read[key] = shape.read(value[key], f"{where}.{key}" if where else key)
        elif shape.required:
            raise InputError(f"{where or 'it'} lacks the key {key!r}")
    return read


def _object_schema(members: dict[str, Shape]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {key: shape.schema for key, shape in members.items()},
        "required": [key for key, shape in members.items() if shape.required],
    }
