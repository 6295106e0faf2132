"""Follows `try` and `with`: what becomes of an exception."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections.abc import Callable
from functools import partial

from gpuprobe.pyimport.raising import (
    Guard,
    Kind,
    Raised,
    caught_by,
    holds,
    may_leave,
    may_suppress,
    raises_again,
)
from gpuprobe.pyimport.standard import Standard
from gpuprobe.pyimport.statements import Flow, Statements
from gpuprobe.pyimport.values import (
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
        attempt = partial(self._attempt, node, frame)
        try:
            # Leaving from `finally` drops the exception.
            drops = any(map(may_leave, node.finalbody))
            flow = (
                self._guarded(attempt, Guard(frame, frozenset(Kind), True)) if drops else attempt()
            )
        finally:
            last = self.run(node.finalbody, frame)
        return last or (None if isinstance(flow, Raised) else flow)

    def _attempt(self, node: ast.Try, frame: Frame) -> Flow | None:
        handlers = [(caught_by([each.type]), each) for each in node.handlers]
        kinds = frozenset().union(*(each for each, _ in handlers))
        guard = Guard(frame, kinds, not all(map(raises_again, node.handlers)))

        def body() -> Flow | None:
            # `try: NAME` / `except NameError:` asks whether a name is bound.
            probe = getattr(node.body[0], "value", None) if Kind.NAME in kinds else None
            if isinstance(probe, ast.Name) and type(self.lookup(probe.id, frame)) is Outside:
                raise Raised(Kind.NAME)
            return self.run(node.body, frame)

        def handler_of(kind: Kind) -> ast.ExceptHandler:
            return next(each for caught, each in handlers if kind in caught)

        def rest() -> Flow | None:
            if isinstance(end, Raised):
                return self._handle(handler_of(end.kind), end, frame)
            return end or self.run(node.orelse, frame)

        end = self._guarded(body, guard)
        taken = handler_of(end.kind) if isinstance(end, Raised) else None
        doubted = ((handler_of(kind), error) for kind, error in guard.doubts.items())
        others = {h: error for h, error in doubted if h is not taken and not raises_again(h)}
        if not others:
            return rest()
        # The body may also have ended earlier, in one of these handlers.
        self.perhaps(frame, rest)
        for handler, error in others.items():
            if error:
                self.perhaps(frame, partial(self._handle, handler, error, frame))
            else:
                self.forget(handler, frame)
                frame.results += [UNKNOWN] * holds(handler, ast.Return)
        self.reached = self.reached and not may_leave(node)
        return None

    def _guarded(self, action: Callable[[], Flow | None], guard: Guard) -> Flow | Raised | None:
        outer = self.guards, self.may_swallow
        self.guards |= guard.kinds
        self.may_swallow |= guard.swallows and bool(guard.kinds)
        self.guarding.append(guard)
        try:
            return action()
        except Raised as error:
            if error.kind not in guard.kinds:
                raise
            self.swallowed(error)
            return error
        finally:
            self.guarding.pop()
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
        kinds: frozenset[Kind] = frozenset()

        def body() -> None:
            flows.append(None)  # It has run, even if a manager catches what it raises.
            flows[0] = self._guarded(partial(self.run, node.body, frame), Guard(frame, kinds, True))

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
