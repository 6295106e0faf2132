"""Version ranges, as far as the release numbers alone decide them.

That holds for pip's rules and conda's alike, and spares a healthy check the import of `packaging`.
"""

from __future__ import annotations

import re

_VERSION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,12})*)(?![0-9!])(.*)")
_BOUND = re.compile(r"\s*(==|!=|<=|>=|~=|<|>|=|)\s*([0-9]\S*)\s*")
_SIGNS = {"==": (0,), "": (0,), "!=": (-1, 1), "<": (-1,), "<=": (-1, 0), ">": (1,), ">=": (0, 1)}


def within(version: str, bounds: str) -> bool | None:
    """`bounds` are joined by commas, and conda's alternatives by bars. None where in doubt."""
    answers = {_all(version, each) for each in bounds.split("|")}
    return True if True in answers else None if None in answers else False


def _all(version: str, bounds: str) -> bool | None:
    answers = {_meets(version, each) for each in bounds.split(",") if each.strip() not in ("", "*")}
    return False if False in answers else None if None in answers else True


def _meets(version: str, bound: str) -> bool | None:
    parts = _BOUND.fullmatch(bound)
    own, other = _VERSION.fullmatch(version), parts and _VERSION.fullmatch(parts[2])
    if not (parts and own and other):
        return None
    test, suffix = parts[1], other[2]
    has, wants = ([int(part) for part in each[1].split(".")] for each in (own, other))
    size = max(len(has), len(wants))
    has, padded = (each + [0] * (size - len(each)) for each in (has, wants))
    if suffix in (".*", "*") or (test == "=" and not suffix):
        starts = has[: len(wants)] == wants
        return {"==": starts, "=": starts, "": starts, "!=": not starts}.get(test)
    if test == "~=":
        if has[: len(wants) - 1] != wants[:-1]:
            return False
        test = ">="
    if test not in _SIGNS:
        return None
    if has != padded:
        return (1 if has > padded else -1) in _SIGNS[test]
    if own[2][:1] not in ("", "+"):
        return True if test == ">=" and not suffix and own[2].startswith(".post") else None
    sign = {"": 0, "a0": 1, ".0a0": 1}.get(suffix)
    return None if sign is None else sign in _SIGNS[test]
