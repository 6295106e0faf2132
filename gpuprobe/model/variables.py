"""What a wrapper does to the environment of its program."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import NamedTuple


class Edit(StrEnum):
    """Named as makeWrapper's flags are."""

    SET = "set"
    DEFAULT = "set-default"
    UNSET = "unset"
    PREFIX = "prefix"
    SUFFIX = "suffix"


class Setting(NamedTuple):
    """One edit of one variable."""

    edit: Edit
    name: str
    value: str


def edited(environment: Mapping[str, str], settings: Iterable[Setting]) -> dict[str, str]:
    variables = dict(environment)
    for edit, name, value in settings:
        if edit is Edit.UNSET:
            variables.pop(name, None)
        elif edit is Edit.DEFAULT:
            variables.setdefault(name, value)
        elif edit is Edit.SET:
            variables[name] = value
        else:
            old = variables.get(name, "")
            parts = (value, old) if edit is Edit.PREFIX else (old, value)
            variables[name] = ":".join(dict.fromkeys(":".join(filter(None, parts)).split(":")))
    return variables
