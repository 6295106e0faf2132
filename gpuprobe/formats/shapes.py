"""Shapes of JSON values. One description writes a value, reads it back and gives its schema."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from gpuprobe.host.profile.values import shown


class ShapeError(Exception):
    """Why a value is refused. The caller adds the file's name."""


class Shape(NamedTuple):
    schema: dict[str, Any]
    read: Callable[[Any, str], Any]
    """Takes the value and where it stands in the document."""
    write: Callable[[Any], Any] = lambda value: value
    required: bool = True


def _expect(holds: object, where: str, wanted: str, value: Any) -> Any:
    if not holds:
        raise ShapeError(f"{where} must be {wanted}, not {shown(value)}")
    return value


def _require(keys: list[str], value: dict[str, Any], where: str) -> None:
    if absent := [key for key in keys if key not in value]:
        raise ShapeError(f"{where or 'it'} lacks the key {absent[0]!r}")


TEXT = Shape(
    {"type": "string"}, lambda v, at: _expect(type(v) is str and "\0" not in v, at, "a text", v)
)
FLAG = Shape({"type": "boolean"}, lambda v, at: _expect(type(v) is bool, at, "true or false", v))
COUNT = Shape(
    {"type": "integer", "minimum": 0},
    lambda v, at: _expect(type(v) is int and 0 <= v < 1 << 64, at, "a whole number", v),
)


def spelled(pattern: str, wanted: str, parse: Callable[[str], Any] = str) -> Shape:
    def read(value: Any, where: str) -> Any:
        fits = type(value) is str and re.fullmatch(pattern, value)
        return parse(_expect(fits, where, wanted, value))

    return Shape({"type": "string", "pattern": f"^(?:{pattern})$"}, read, str)


def one_of(kind: type[StrEnum], *members: StrEnum) -> Shape:
    words = [each.value for each in members or kind]

    def read(value: Any, where: str) -> StrEnum:
        return kind(_expect(value in words, where, f"one of {', '.join(words)}", value))

    return Shape({"enum": words}, read, str)


def optional(shape: Shape) -> Shape:
    return Shape(
        {"anyOf": [shape.schema, {"type": "null"}]},
        lambda value, where: None if value is None else shape.read(value, where),
        lambda value: None if value is None else shape.write(value),
    )


def omissible(shape: Shape) -> Shape:
    """A record's member that is left out where it is empty."""
    return shape._replace(required=False)


def list_of(shape: Shape, least: int = 0, most: int | None = None) -> Shape:
    def read(value: Any, where: str) -> tuple[Any, ...]:
        _expect(type(value) is list, where, "a list", value)
        if len(value) < least or (most and len(value) > most):
            raise ShapeError(f"{where} has too {'few' if len(value) < least else 'many'} items")
        return tuple(shape.read(each, f"{where}[{at}]") for at, each in enumerate(value))

    bounds = {key: number for key, number in (("minItems", least), ("maxItems", most)) if number}
    schema = {"type": "array", "items": shape.schema, **bounds}
    return Shape(schema, read, lambda values: [shape.write(each) for each in values])


def open_record(**members: Shape) -> Shape:
    """Any object, kept as it is. These keys must be of their shapes."""
    required = [key for key, shape in members.items() if shape.required]

    def read(value: Any, where: str) -> Any:
        for key in members.keys() & _expect(type(value) is dict, where, "an object", value).keys():
            members[key].read(value[key], f"{where}.{key}")
        _require(required, value, where)
        return value

    properties = {key: shape.schema for key, shape in members.items()}
    return Shape({"type": "object", "properties": properties, "required": required}, read, dict)


def record(
    make: Callable[..., Any], renamed: Mapping[str, str] | None = None, /, **members: Shape
) -> Shape:
    """An object with just these keys. `renamed` has the fields that are not named as their key."""
    fields = {key: (renamed or {}).get(key, key) for key in members}
    required = [key for key, shape in members.items() if shape.required]

    def read(value: Any, where: str) -> Any:
        _expect(type(value) is dict, where, "an object", value)
        if unknown := [key for key in value if key not in members]:
            raise ShapeError(f"unknown key {shown(unknown[0])} in {where or 'the requirements'}")
        _require(required, value, where)
        places = {key: f"{where}.{key}".lstrip(".") for key in members if key in value}
        return make(**{fields[key]: members[key].read(value[key], places[key]) for key in places})

    def write(value: Any) -> dict[str, Any]:
        written = {key: shape.write(getattr(value, fields[key])) for key, shape in members.items()}
        return {key: each for key, each in written.items() if each or members[key].required}

    schema = {
        "type": "object",
        "properties": {key: shape.schema for key, shape in members.items()},
        "required": required,
        "additionalProperties": False,
    }
    return Shape(schema, read, write)
