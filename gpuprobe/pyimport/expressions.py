"""Follows expressions. Nothing of the source is ever run: only these models of it are."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any

from gpuprobe.pyimport import operators
from gpuprobe.pyimport.budget import Budget
from gpuprobe.pyimport.outline import function_of
from gpuprobe.pyimport.raising import Guard, Kind, Raised
from gpuprobe.pyimport.standard import DLOPEN_FLAGS, Standard
from gpuprobe.pyimport.values import (
    LONGEST_TEXT,
    MOST_ITEMS,
    UNKNOWN,
    Class,
    Frame,
    Function,
    Instance,
    Items,
    Module,
    Outside,
    Partial,
    Unknown,
    Value,
    either,
    is_constant,
    joined,
    made_from,
    truth,
)

_PATH_METHODS = frozenset(
    {"absolute", "as_posix", "exists", "glob", "is_dir", "is_file", "iterdir", "joinpath"}
    | {"resolve", "with_name"}
)
_ON_WINDOWS = frozenset({"OleDLL", "WinDLL", "oledll", "windll"})
_SAFE = ("builtins.", "functools.", "logging.", "os.path.", "pathlib.", "typing.", "warnings.")
_EXITS = frozenset({"sys.exit", "builtins.exit", "os._exit"})


class Expressions(ABC):
    def __init__(self, standard: Standard) -> None:
        self.standard = standard
        self.spend = Budget().spend
        self.reached = True
        """Whether the module being imported surely gets to this point, exceptions aside."""
        self.guarding: list[Guard] = []
        """Each `try` of that module that this point is inside."""
        self._readers: dict[type, Callable[[Any, Frame], Value]] = {
            ast.Constant: lambda node, _: node.value if _is_plain(node.value) else UNKNOWN,
            ast.Name: lambda node, frame: self.lookup(node.id, frame),
            ast.Attribute: lambda node, frame: self.attribute(
                self.value(node.value, frame), node.attr
            ),
            ast.Call: self._call,
            ast.Tuple: self._sequence,
            ast.List: self._sequence,
            ast.Set: self._sequence,
            ast.Dict: self._dict,
            ast.JoinedStr: lambda node, frame: joined([self.value(v, frame) for v in node.values]),
            ast.FormattedValue: lambda node, frame: self.value(node.value, frame),
            ast.BinOp: self._binary,
            ast.BoolOp: self._boolean,
            ast.UnaryOp: self._unary,
            ast.Compare: self._compare,
            ast.IfExp: self._choice,
            ast.Subscript: self._subscript,
            ast.Lambda: _lambda,
            ast.NamedExpr: self._walrus,
            ast.Starred: lambda node, frame: made_from((self.value(node.value, frame),)),
            ast.ListComp: self._comprehension,
            ast.DictComp: self._comprehension,
            ast.SetComp: self._comprehension,
            ast.GeneratorExp: self._comprehension,
        }

    @abstractmethod
    def call(
        self, callee: Value, arguments: list[Value], named: dict[str, Value], frame: Frame
    ) -> Value: ...

    @abstractmethod
    def load(self, name: str, callee: Value, arguments: list[Value], frame: Frame) -> Value:
        """The result of a call that has to do with loading native code; else NotImplemented."""

    @abstractmethod
    def find_spec(self, name: str) -> Value: ...

    @abstractmethod
    def member(self, owner: Module | Class | Instance, name: str) -> Value: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None: ...

    @abstractmethod
    def perhaps(self, frame: Frame, action: Callable[[], Value]) -> Value:
        """Follow something that may or may not happen."""

    @property
    def sure(self) -> bool:
        return self.reached and not (self.guarding and any(g.hides for g in self.guarding))

    def guard_of(self, kind: Kind) -> Guard | None:
        """The `try` of this module that would swallow such an exception."""
        guard = next((each for each in reversed(self.guarding) if kind in each.kinds), None)
        return guard if guard and guard.swallows else None

    def may_raise(self, kind: Kind = Kind.OTHER) -> None:
        """Something that is not followed may fail here."""
        if self.guarding and (guard := self.guard_of(kind)):
            guard.doubts.setdefault(kind, None)

    def value(self, node: ast.expr, frame: Frame) -> Value:
        self.spend(1)
        reader = self._readers.get(type(node))
        return reader(node, frame) if reader else UNKNOWN

    def lookup(self, name: str, frame: Frame | None) -> Value:
        while frame:
            if name in frame.names:
                return frame.names[name]
            frame = frame.parent
        return False if name == "TYPE_CHECKING" else Outside(f"builtins.{name}")

    def attribute(self, owner: Value, name: str) -> Value:
        if name in DLOPEN_FLAGS:
            return DLOPEN_FLAGS[name]
        kind = type(owner)
        if kind is Outside:
            if owner.name == "ctypes" and name in _ON_WINDOWS and self.guard_of(Kind.VAGUE):
                raise Raised(Kind.VAGUE)
            return self.standard.value(f"{owner.name}.{name}")
        if kind in (Module, Class, Instance):
            return self.member(owner, name)
        if kind is tuple and name in ("major", "minor") and len(owner) > 1:
            return owner[name == "minor"]
        return self.standard.path_attribute(owner, name) if kind is str else made_from((owner,))

    def _call(self, node: ast.Call, frame: Frame) -> Value:
        function, owner = node.func, None
        if type(function) is ast.Attribute:
            owner, name = self.value(function.value, frame), function.attr
            callee = self.attribute(owner, name)
        else:
            callee = self.value(function, frame)
            name = _last_name(callee)
        arguments = [self.value(each, frame) for each in node.args]
        named = {each.arg or "": self.value(each.value, frame) for each in node.keywords}
        if type(owner) is str:
            if name in _PATH_METHODS:
                return self.standard.path_method(owner, name, arguments)
            return operators.text_method(owner, name, [*arguments, *named.values()])
        if isinstance(owner, Items | dict):
            given = [*arguments, *named.values()]
            return operators.collection_method(owner, name, given, self.sure)
        return self._apply(name, callee, arguments, named, frame)

    def _apply(
        self,
        name: str,
        callee: Value,
        arguments: list[Value],
        named: dict[str, Value],
        frame: Frame,
    ) -> Value:
        if type(callee) is Partial:
            arguments, named = [*callee.arguments, *arguments], callee.named | named
            callee, name = callee.callee, _last_name(callee.callee)
        if type(callee) is Outside and arguments:
            first, *rest = arguments
            if callee.name == "functools.partial" and type(first) in (Outside, Function):
                return Partial(first, rest, named)
            if callee.name == "builtins.map" and len(rest) == 1 and frame.module.loads:
                for item in operators.items_of(rest[0]).values[:64]:
                    self.perhaps(
                        frame, partial(self._apply, _last_name(first), first, [item], {}, frame)
                    )
            if callee.name == "importlib.util.find_spec" and type(first) is str and not rest:
                return self.find_spec(first)
            if callee.name == "builtins.getattr" and _is_ctypes(first) and rest:
                known = type(rest[0]) is str and rest[0] not in _ON_WINDOWS
                return self.attribute(first, rest[0]) if known else UNKNOWN
            if callee.name in ("builtins.setattr", "builtins.vars") and type(first) is Instance:
                first.changed = True
        if type(callee) is Outside and callee.name in _EXITS:
            raise Raised(Kind.OTHER)
        loaded = self.load(name, callee, [*arguments, *named.values()], frame)
        if loaded is not NotImplemented:
            return loaded
        if type(callee) in (Function, Class):
            return self.call(callee, arguments, named, frame)
        for argument in arguments:
            if type(argument) is Items and type(callee) is not Outside:
                argument.exact = False
        if type(callee) is not Outside:
            self.may_raise()
            return made_from((callee, *arguments, *named.values()))
        result = self.standard.call(callee.name, [*arguments, *named.values()], self.sure)
        if type(result) is Unknown and not callee.name.startswith(_SAFE):
            self.may_raise()
            if callee.name.startswith("subprocess."):
                self.may_raise(Kind.OPEN)
        return result

    def _sequence(self, node: ast.Tuple | ast.List | ast.Set, frame: Frame) -> Value:
        items = Items(self.value(each, frame) for each in node.elts)
        items.exact = items.exact and ast.Starred not in map(type, node.elts)
        return tuple(items.values) if type(node) is ast.Tuple and items.exact else items

    def _dict(self, node: ast.Dict, frame: Frame) -> Value:
        result = {}
        for key, value in zip(node.keys[:MOST_ITEMS], node.values, strict=False):
            known = self.value(key, frame) if key else UNKNOWN
            result[known if is_constant(known) else UNKNOWN] = self.value(value, frame)
        return result

    def _binary(self, node: ast.BinOp, frame: Frame) -> Value:
        left, right = self.value(node.left, frame), self.value(node.right, frame)
        return operators.binary(type(node.op), left, right)

    def _boolean(self, node: ast.BoolOp, frame: Frame) -> Value:
        stops_at = type(node.op) is ast.Or
        undecided: list[Value] = []
        for each in node.values:
            if undecided:
                value = self.perhaps(frame, lambda: self.value(each, frame))  # noqa: B023
            else:
                value = self.value(each, frame)
            known = truth(value)
            if known is stops_at:
                return Unknown(made_from([*undecided, value]).words, known) if undecided else value
            if known is None:
                undecided.append(value)
        return made_from(undecided) if undecided else value

    def _unary(self, node: ast.UnaryOp, frame: Frame) -> Value:
        value = self.value(node.operand, frame)
        if type(node.op) is ast.Not:
            return UNKNOWN if truth(value) is None else not truth(value)
        if type(value) is int and type(node.op) in (ast.USub, ast.Invert):
            return -value if type(node.op) is ast.USub else ~value
        return UNKNOWN

    def _compare(self, node: ast.Compare, frame: Frame) -> Value:
        left, results = self.value(node.left, frame), []
        for test, other in zip(node.ops, node.comparators, strict=True):
            right = self.value(other, frame)
            if type(right) is Outside and right.name == "os.environ":
                results.append(self._in_environment(left, type(test)))
            else:
                results.append(operators.compare(type(test), left, right))
            left = right
        return False if False in results else UNKNOWN if UNKNOWN in results else True

    def _in_environment(self, name: Value, test: type) -> Value:
        if type(name) is not str or test not in (ast.In, ast.NotIn):
            return UNKNOWN
        return (name in self.standard.environment) == (test is ast.In)

    def _choice(self, node: ast.IfExp, frame: Frame) -> Value:
        known = truth(self.value(node.test, frame))
        if known is not None:
            return self.value(node.body if known else node.orelse, frame)
        first = self.perhaps(frame, lambda: self.value(node.body, frame))
        return either(first, self.perhaps(frame, lambda: self.value(node.orelse, frame)))

    def _subscript(self, node: ast.Subscript, frame: Frame) -> Value:
        whole = self.value(node.value, frame)
        if type(whole) in (Class, Function) or whole is UNKNOWN:
            return UNKNOWN
        if type(node.slice) is ast.Slice:
            parts = (node.slice.lower, node.slice.upper, node.slice.step)
            bounds = [self.value(each, frame) if each else None for each in parts]
            known = all(each is None or type(each) is int for each in bounds)
            return operators.subscript(whole, slice(*bounds) if known else UNKNOWN)
        if type(whole) is not Outside:
            return operators.subscript(whole, self.value(node.slice, frame))
        if whole.name in ("ctypes.cdll", "ctypes.pydll"):
            return self.load("LoadLibrary", whole, [self.value(node.slice, frame)], frame)
        key = self.value(node.slice, frame) if whole.name == "os.environ" else None
        if type(key) is str and key not in self.standard.environment:
            self.may_raise()
        return self.standard.environment.get(key, UNKNOWN) if type(key) is str else UNKNOWN

    def _walrus(self, node: ast.NamedExpr, frame: Frame) -> Value:
        value = self.value(node.value, frame)
        self.assign(node.target, value, frame)
        return value

    def _comprehension(
        self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp, frame: Frame
    ) -> Value:
        loop = node.generators[0]
        items = operators.items_of(self.value(loop.iter, frame))
        # Elsewhere only what a function asks of its few arguments is worth the time.
        wanted = frame.module.loads or (frame.parent and items.exact and len(items.values) < 4)
        if len(node.generators) > 1 or not wanted:
            return made_from((items,))
        inner, result = Frame(frame.module, frame, {}), Items((), items.exact)
        element = node.value if isinstance(node, ast.DictComp) else node.elt
        eager = items.exact and type(node) is not ast.GeneratorExp
        for item in items.values[:64]:
            self.assign(loop.target, item, inner)
            tests = [truth(self.value(test, inner)) for test in loop.ifs]
            if False not in tests:
                result.exact = result.exact and None not in tests and len(items.values) <= 64
                read = partial(self.value, element, inner)
                result.values.append(read() if eager and all(tests) else self.perhaps(inner, read))
        return made_from((result,)) if isinstance(node, ast.DictComp) else result


def _lambda(node: ast.Lambda, frame: Frame) -> Value:
    if not frame.module.loads:
        return UNKNOWN
    return Function(function_of("<lambda>", node.args, [ast.Return(node.body)]), frame)


def _last_name(callee: Value) -> str:
    return callee.name.rpartition(".")[2] if type(callee) is Outside else ""


def _is_ctypes(value: Value) -> bool:
    return type(value) is Outside and value.name == "ctypes"


def _is_plain(value: object) -> bool:
    if type(value) is str:
        # One with a lone surrogate can be no path.
        return len(value) <= LONGEST_TEXT and (value.isascii() or value.isprintable())
    return is_constant(value) and not (type(value) is int and abs(value) >> 64)
