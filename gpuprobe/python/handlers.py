"""Follows `try` and `with`: what becomes of an exception."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable
from functools import partial

from gpuprobe.python.raising import Raised, caught_by, may_leave, may_suppress, raises_again
from gpuprobe.python.standard import Standard
from gpuprobe.python.statements import Flow, Statements
from gpuprobe.python.values import (
    UNKNOWN,
    Frame,
    Function,
    Instance,
    Items,
    Outside,
    Value,
    made_from,
)


class Handlers(Statements):
    def __init__(self, standard: Standard) -> None:
        super().__init__(standard)
        self.at_yield: Callable[[], object] | None = None
        """The body of the `with` whose head is being followed."""
        self.runners |= {ast.Try: self._try, ast.With: self._with, ast.Expr: self._expression}

    @abstractmethod
    def swallowed(self, error: Raised) -> None: ...

    def _try(self, node: ast.Try, frame: Frame) -> Flow | None:
        try:
            if any(map(may_leave, node.finalbody)):
                # Leaving from `finally` drops the exception.
                flow = self._guarded(partial(self._attempt, node, frame), caught_by([None]), False)
            else:
                flow = self._attempt(node, frame)
        finally:
            last = self.run(node.finalbody, frame)
        return last or (None if isinstance(flow, Raised) else flow)

    def _attempt(self, node: ast.Try, frame: Frame) -> Flow | None:
        handlers = [(caught_by([each.type]), each) for each in node.handlers]
        kinds = frozenset().union(*(each for each, _ in handlers))

        def body() -> Flow | None:
            # `try: NAME` / `except NameError:` asks whether a name is bound.
            probe = getattr(node.body[0], "value", None) if "name" in kinds else None
            if isinstance(probe, ast.Name) and type(self.lookup(probe.id, frame)) is Outside:
                raise Raised("name")
            return self.run(node.body, frame)

        def handle(error: Raised) -> Flow | None:
            handler = next(each for caught, each in handlers if error.kind in caught)
            return self._handle(handler, error, frame)

        sure, known = self.sure, len(self.doubts)
        flow = self._guarded(body, kinds, all(map(raises_again, node.handlers)))
        doubts = {each.kind: each for each in self.doubts[known:] if each.kind in kinds}
        self.doubts[known:] = [each for each in self.doubts[known:] if each.kind not in kinds]
        flow = handle(flow) if isinstance(flow, Raised) else flow or self.run(node.orelse, frame)
        for error in doubts.values():
            self.perhaps(frame, partial(handle, error))
        if doubts and len(self.doubts) == known and not may_leave(node):
            self.sure = sure  # Raised or not, it goes on from here.
        return flow

    def _guarded(
        self, action: Callable[[], Flow | None], kinds: frozenset[str], passes_on: bool
    ) -> Flow | Raised | None:
        outer = self.guards, self.may_swallow
        self.guards |= kinds
        self.may_swallow |= bool(kinds) and not passes_on
        try:
            return action()
        except Raised as error:
            if error.kind not in kinds:
                raise
            self.swallowed(error)
            return error
        finally:
            self.guards, self.may_swallow = outer

    def _handle(self, handler: ast.ExceptHandler, error: Raised, frame: Frame) -> Flow | None:
        if handler.name:
            frame.names[handler.name] = Items([UNKNOWN])
        outer, self.handling = self.handling, error
        try:
            return self.run(handler.body, frame)
        finally:
            self.handling = outer

    def _with(self, node: ast.With, frame: Frame) -> Flow | None:
        flows: list[Flow | Raised | None] = []
        kinds: frozenset[str] = frozenset()

        def body() -> None:
            flows.append(None)  # It has run, even if a manager catches what it raises.
            flows[0] = self._guarded(partial(self.run, node.body, frame), kinds, False)

        for item in node.items:
            call = item.context_expr if isinstance(item.context_expr, ast.Call) else None
            if call and self._is_suppress(call.func, frame):
                kinds |= caught_by(call.args)
            if item.optional_vars:
                self.assign(item.optional_vars, UNKNOWN, frame)
        # A context manager written as a generator runs the body at its `yield`.
        outer, self.at_yield = self.at_yield, body
        try:
            managers = [self.value(item.context_expr, frame) for item in node.items]
        finally:
            self.at_yield = outer
        if not flows:
            leaving = [self._enter(each, frame) for each in managers if type(each) is Instance]
            leaving = [each for each in leaving if type(each) is Function]
            if any(may_suppress(each.node) for each in leaving):
                kinds |= caught_by([None])
            try:
                body()
            finally:
                for each in reversed(leaving):
                    self.call(each, [UNKNOWN] * 3, {}, frame)
        return None if isinstance(flows[0], Raised) else flows[0]

    def _enter(self, manager: Instance, frame: Frame) -> Value:
        """Returns its `__exit__`."""
        if type(enter := self.member(manager, "__enter__")) is Function:
            self.call(enter, [], {}, frame)
        return self.member(manager, "__exit__")

    def _is_suppress(self, callee: ast.expr, frame: Frame) -> bool:
        name = getattr(callee, "attr", getattr(callee, "id", ""))
        alias = self.lookup(name, frame) if isinstance(callee, ast.Name) else None
        return name == "suppress" or (
            type(alias) is Outside and alias.name == "contextlib.suppress"
        )

    def _expression(self, node: ast.Expr, frame: Frame) -> Flow | None:
        if isinstance(node.value, ast.Yield | ast.YieldFrom):
            body, self.at_yield = self.at_yield, None
            if body is None:
                given = self.value(node.value.value, frame) if node.value.value else UNKNOWN
                frame.results.append(made_from((given,)))
                return Flow.RETURN
            body()
        elif type(node.value) is not ast.Constant:
            self.value(node.value, frame)
        return None
