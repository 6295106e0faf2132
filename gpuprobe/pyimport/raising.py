"""Exceptions in followed source, by the few kinds that decide whether a failed load is caught."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gpuprobe.pyimport.trace import Attempt
    from gpuprobe.pyimport.values import Frame


class Kind(Enum):
    """A kind of exception."""

    IMPORT = auto()
    ABSENT = auto()
    """ModuleNotFoundError."""
    OPEN = auto()
    """OSError, which `ctypes` raises."""
    NAME = auto()
    OTHER = auto()
    VAGUE = auto()
    """Of a class that is not known well enough: any handler may catch it."""


_CAUGHT = {
    "Exception": frozenset(Kind),
    "BaseException": frozenset(Kind),
    "ImportError": frozenset({Kind.IMPORT, Kind.ABSENT}),
    "ModuleNotFoundError": frozenset({Kind.ABSENT}),
    "OSError": frozenset({Kind.OPEN}),
    "IOError": frozenset({Kind.OPEN}),
    "EnvironmentError": frozenset({Kind.OPEN}),
    "NameError": frozenset({Kind.NAME}),
}
_RAISED = {"ImportError": Kind.IMPORT, "ModuleNotFoundError": Kind.ABSENT, "OSError": Kind.OPEN}


class Thrown(Exception):
    """An exception in the source, with the failed loads that it comes from."""

    def __init__(
        self, kind: Kind, attempts: Sequence[Attempt] = (), messages: tuple[str, ...] = ()
    ) -> None:
        self.kind, self.attempts = kind, attempts
        self.messages = messages
        """Where it is known, its text is one of these."""


class Guard:
    """A `try` whose body is being followed."""

    def __init__(self, frame: Frame, kinds: frozenset[Kind], swallows: bool) -> None:
        self.frame, self.kinds, self.swallows = frame, kinds, swallows
        self.doubts: dict[Kind, Thrown | None] = {}
        """What the body may have raised so far; None where that was in code that is not seen."""

    @property
    def hides(self) -> bool:
        """Whether the rest of the body may be skipped in a way that a failed import is not."""
        return bool(self.doubts) and Kind.IMPORT not in self.kinds


def caught_by(types: Iterable[ast.expr | None]) -> frozenset[Kind]:
    kinds: frozenset[Kind] = frozenset()
    for each in types:
        if isinstance(each, ast.Tuple):
            kinds |= caught_by(each.elts)
        else:
            kinds |= caught_by_name(_name(each))
    return kinds


def caught_by_name(name: str) -> frozenset[Kind]:
    if name.endswith(("Error", "Exception", "Warning", "Interrupt")):
        return frozenset({Kind.VAGUE, *_CAUGHT.get(name, [Kind.OTHER])})
    return frozenset(Kind)  # A bare `except`, or a variable that may hold any type.


def kind_raised(exception: ast.expr | None, handling: Thrown | None) -> Kind:
    made = isinstance(exception, ast.Call)
    name = _name(exception.func if isinstance(exception, ast.Call) else exception)
    if name in _RAISED:
        return _RAISED[name]
    if isinstance(standard := getattr(builtins, name, None), type):
        return Kind.VAGUE if issubclass(standard, OSError) else Kind.OTHER
    return handling.kind if handling and not made else Kind.VAGUE


def holds(node: ast.AST, *kinds: type) -> bool:
    """Whether it has such a statement of its own, and not in a function that it defines."""
    pending = [(node, set(kinds))]
    while pending:
        node, wanted = pending.pop()
        if type(node) in wanted:
            return True
        if isinstance(node, ast.For | ast.While):
            wanted = wanted - {ast.Break, ast.Continue}
        inner = ast.iter_child_nodes(node)
        pending += [(e, wanted) for e in inner if not isinstance(e, ast.FunctionDef | ast.expr)]
    return False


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
