"""Follows statements: assignments, branches and loops."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable, Sequence
from enum import Enum
from functools import partial
from typing import Any

from gpuprobe.pyimport import operators
from gpuprobe.pyimport.expressions import Expressions
from gpuprobe.pyimport.raising import Kind, Raised, holds, kind_raised
from gpuprobe.pyimport.standard import Standard
from gpuprobe.pyimport.values import (
    UNKNOWN,
    Frame,
    Instance,
    Items,
    Module,
    Outside,
    Value,
    either,
    made_from,
    truth,
)

_ROUNDS = (4, 64)
"""Of a loop: in most modules, and in those that speak of loading."""


class Flow(Enum):
    RETURN = 1
    BREAK = 2
    CONTINUE = 3
    RAISE = 4


class Statements(Expressions):
    def __init__(self, standard: Standard) -> None:
        super().__init__(standard)
        self.guards: frozenset[Kind] = frozenset()
        """The kinds of exception that some `try` above would catch."""
        self.may_swallow = False
        """Whether some `try` above has a handler that does not raise again."""
        self.depth = 0
        """Of calls, within the module being imported."""
        self.handling: Raised | None = None
        self.undecided = 0
        """How many undecided conditions the module being imported is inside, over all its calls."""
        self.runners: dict[type, Callable[[Any, Frame], Flow | None]] = {
            ast.Import: self.import_names,
            ast.ImportFrom: self.import_from,
            ast.Assign: self._assignment,
            ast.AnnAssign: self._assignment,
            ast.AugAssign: self._augmented,
            ast.If: self._if,
            ast.For: self._for,
            ast.While: self._while,
            ast.Match: self._match,
            ast.Return: self._return,
            ast.Raise: self._raise,
            ast.Assert: self._assert,
            ast.Global: self._global,
            ast.Break: lambda *_: Flow.BREAK,
            ast.Continue: lambda *_: Flow.CONTINUE,
        }

    @abstractmethod
    def import_names(self, node: ast.Import, frame: Frame) -> None: ...

    @abstractmethod
    def import_from(self, node: ast.ImportFrom, frame: Frame) -> None: ...

    @abstractmethod
    def replace_module(self, name: str) -> None:
        """The source puts something in `sys.modules` under that name."""

    @abstractmethod
    def in_both(self, first: Callable[[], object], second: Callable[[], object]) -> None:
        """Follow two branches, of which one is taken: what both import is imported."""

    def run(self, body: Sequence[ast.stmt], frame: Frame) -> Flow | None:
        self.spend(len(body))
        for statement in body:
            runner = self.runners.get(type(statement))
            if runner and (flow := runner(statement, frame)):
                return flow
        return None

    def perhaps(self, frame: Frame, action: Callable[[], Value]) -> Value:
        self.spend(1)
        reached, self.reached = self.reached, False
        frame.undecided += 1
        self.undecided += 1
        try:
            return action()
        except Raised as error:
            if guard := self.guard_of(error.kind):
                guard.doubts[error.kind] = error
            elif error.kind in self.guards and self.may_swallow and Kind.IMPORT not in self.guards:
                reached = False  # The module that imports this one goes on without it.
            return Flow.RAISE
        finally:
            self.reached = reached
            frame.undecided -= 1
            self.undecided -= 1

    def bind(self, name: str, value: Value, frame: Frame) -> None:
        names = frame.module.names if name in frame.globals else frame.names
        if names is frame.module.names and frame.module.shared:
            return
        doubtful = frame.undecided or (names is not frame.names and not self.sure)
        if self.guarding and not doubtful:
            doubtful = any(each.doubts and each.frame is frame for each in self.guarding)
        names[name] = either(names[name], value) if doubtful and name in names else value

    def forget(self, node: ast.AST, frame: Frame) -> None:
        """It may have run, and was not followed: the names that it sets are in doubt."""
        for each in ast.walk(node):
            self.spend(1)
            if type(each) is ast.Name and type(each.ctx) is ast.Store:
                self.bind(each.id, made_from((self.lookup(each.id, frame),)), frame)

    def assign(self, target: ast.expr, value: Value, frame: Frame) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value, frame)
        elif isinstance(target, ast.Tuple | ast.List):
            items = operators.items_of(value)
            fits = items.exact and len(items.values) == len(target.elts)
            for at, each in enumerate(target.elts):
                self.assign(each, items.values[at] if fits else made_from((value,)), frame)
        elif isinstance(target, ast.Attribute):
            owner = self.value(target.value, frame)
            if type(owner) is Instance or (type(owner) is Module and not owner.shared):
                old = owner.names.get(target.attr, value)
                owner.names[target.attr] = value if self.sure else either(old, value)
        elif isinstance(target, ast.Subscript):
            whole, key = self.value(target.value, frame), self.value(target.slice, frame)
            if type(whole) is Outside and whole.name == "os.environ" and type(key) is str:
                self.standard.environment[key] = value if self.sure else UNKNOWN
            elif type(whole) is Outside and whole.name == "sys.modules" and type(key) is str:
                self.replace_module(key)
            elif type(whole) is dict and type(key) is str:
                whole[key] = value if self.sure else made_from((whole.get(key), value))
            elif type(whole) is Items:
                whole.exact = False

    def _assignment(self, node: ast.Assign | ast.AnnAssign, frame: Frame) -> None:
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        # Only a package's `__all__` makes anything be imported, and some are long.
        if node.value and (frame.module.folders or getattr(targets[0], "id", "") != "__all__"):
            value = self.value(node.value, frame)
            for target in targets:
                self.assign(target, value, frame)

    def _augmented(self, node: ast.AugAssign, frame: Frame) -> None:
        old, other = self.value(node.target, frame), self.value(node.value, frame)
        self.assign(node.target, operators.binary(type(node.op), old, other), frame)

    def _if(self, node: ast.If, frame: Frame) -> Flow | None:
        known = truth(self.value(node.test, frame))
        if known is not None:
            return self.run(node.body if known else node.orelse, frame)
        flows: list[Flow | None] = []

        def branch(body: list[ast.stmt]) -> Callable[[], None]:
            return lambda: flows.append(self.perhaps(frame, lambda: self.run(body, frame)))

        self.in_both(branch(node.body), branch(node.orelse))
        if flows == [Flow.RAISE, Flow.RAISE]:
            raise Raised(self.handling.kind if self.handling else Kind.OTHER)
        # A branch that raises is no way past the code below; one that leaves quietly is.
        flows = [flow for flow in flows if flow is not Flow.RAISE]
        if len(set(flows)) == 1:
            return flows[0]
        self.reached = False
        return None

    def _for(self, node: ast.For, frame: Frame) -> Flow | None:
        items = operators.items_of(self.value(node.iter, frame))
        most = _ROUNDS[frame.module.loads]
        reached, decided = self.reached, items.exact and len(items.values) <= most
        flow = None
        for item in items.values[:most]:
            if type(node.target) is ast.Name:
                frame.names.pop(node.target.id, None)  # The body sees this item, not the last.
            self.assign(node.target, item, frame)
            if decided:
                flow = self.run(node.body, frame)
            else:
                flow = self.perhaps(frame, lambda: self.run(node.body, frame))
            if decided and flow in (Flow.BREAK, Flow.RETURN):
                break
        if not decided or not self.reached:
            self.perhaps(frame, lambda: self.run(node.orelse, frame))
            self.reached = reached and not holds(node, ast.Return)
            return flow if decided and flow is Flow.RETURN else None
        if flow in (Flow.RETURN, Flow.BREAK):
            return flow if flow is Flow.RETURN else None
        return self.run(node.orelse, frame)

    def _while(self, node: ast.While, frame: Frame) -> Flow | None:
        reached, flow = self.reached, None
        for _ in range(_ROUNDS[frame.module.loads]):
            known = truth(self.value(node.test, frame))
            if not known or self.reached != reached:
                break
            if (flow := self.run(node.body, frame)) in (Flow.RETURN, Flow.BREAK):
                break
        if known is not False and flow not in (Flow.RETURN, Flow.BREAK):
            self.perhaps(frame, lambda: self.run(node.body, frame))
            self.forget(node, frame)
            self.reached = False
        if not self.reached:
            self.reached = reached and not holds(node, ast.Return)
        return flow if flow is Flow.RETURN else None

    def _match(self, node: ast.Match, frame: Frame) -> Flow | None:
        subject, decided = self.value(node.subject, frame), True
        for case in node.cases:
            fits = self._fits(subject, case.pattern, frame)
            if fits and decided and not case.guard:
                return self.run(case.body, frame)
            if fits is not False:
                decided = False
                flow = self.perhaps(frame, partial(self.run, case.body, frame))
                self.reached = self.reached and flow in (None, Flow.RAISE)
        return None

    def _fits(self, subject: Value, pattern: ast.pattern, frame: Frame) -> bool | None:
        if isinstance(pattern, ast.MatchValue):
            return truth(operators.compare(ast.Eq, subject, self.value(pattern.value, frame)))
        if isinstance(pattern, ast.MatchOr):
            fits = {self._fits(subject, each, frame) for each in pattern.patterns}
            return True if True in fits else None if None in fits else False
        wildcard = isinstance(pattern, ast.MatchAs) and not (pattern.pattern or pattern.name)
        return wildcard or None

    def _return(self, node: ast.Return, frame: Frame) -> Flow:
        frame.results.append(self.value(node.value, frame) if node.value else None)
        return Flow.RETURN

    def _raise(self, node: ast.Raise, frame: Frame) -> None:
        raise Raised(kind_raised(node.exc, self.handling))

    def _assert(self, node: ast.Assert, frame: Frame) -> None:
        if frame.undecided == self.depth == 0 or self.guard_of(Kind.OTHER):
            known = truth(self.value(node.test, frame))
            if known is False:
                raise Raised(Kind.OTHER)
            if known is None:
                self.may_raise()

    def _global(self, node: ast.Global, frame: Frame) -> None:
        frame.globals = tuple({*frame.globals, *node.names})
