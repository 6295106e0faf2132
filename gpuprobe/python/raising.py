"""Exceptions in followed source, by the few kinds that decide whether a failed load is caught."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import Any

_ALL = frozenset({"import", "absent", "open", "name", "other"})
_CAUGHT = {
    "Exception": _ALL,
    "BaseException": _ALL,
    "ImportError": frozenset({"import", "absent"}),
    "ModuleNotFoundError": frozenset({"absent"}),
    "OSError": frozenset({"open"}),
    "IOError": frozenset({"open"}),
    "EnvironmentError": frozenset({"open"}),
    "NameError": frozenset({"name"}),
}
_RAISED = {"ImportError": "import", "ModuleNotFoundError": "absent", "OSError": "open"}


class Raised(Exception):
    """`attempts` are the failed loads that it comes from."""

    def __init__(self, kind: str, attempts: Sequence[Any] = ()) -> None:
        self.kind, self.attempts = kind, attempts


def caught_by(types: Iterable[ast.expr | None]) -> frozenset[str]:
    kinds: frozenset[str] = frozenset()
    for each in types:
        if isinstance(each, ast.Tuple):
            kinds |= caught_by(each.elts)
        elif (name := _name(each)).endswith(("Error", "Exception", "Warning", "Interrupt")):
            kinds |= _CAUGHT.get(name, frozenset({"other"}))
        else:
            # A bare `except`, or a variable that may hold any type.
            kinds |= _ALL
    return kinds


def kind_raised(exception: ast.expr | None, handling: Raised | None) -> str:
    if isinstance(exception, ast.Call):
        return _RAISED.get(_name(exception.func), "other")
    return _RAISED.get(_name(exception)) or (handling.kind if handling else "other")


def holds(node: ast.AST, *kinds: type) -> bool:
    return any(type(each) in kinds for each in ast.walk(node))


def may_leave(node: ast.AST) -> bool:
    """Whether it may skip what follows it, other than by raising."""
    return holds(node, ast.Return, ast.Break, ast.Continue)


def raises_again(handler: ast.ExceptHandler) -> bool:
    return isinstance(handler.body[-1], ast.Raise) and not may_leave(handler)


def may_suppress(leave: ast.FunctionDef) -> bool:
    """Whether an `__exit__` method can return something true."""
    results = (each.value for each in ast.walk(leave) if isinstance(each, ast.Return))
    return any(each and not (isinstance(each, ast.Constant) and not each.value) for each in results)


def _name(node: ast.expr | None) -> str:
    return str(getattr(node, "attr", getattr(node, "id", "")))
