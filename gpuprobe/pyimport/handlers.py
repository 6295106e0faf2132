"""Follows `try` and `with`: what becomes of an exception."""

from __future__ import annotations

import ast
from collections.abc import Callable

from gpuprobe.pyimport import calls
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context, Flow, WithBody
from gpuprobe.pyimport.expressions import assign
from gpuprobe.pyimport.raising import (
    Guard,
    Kind,
    Thrown,
    caught_by,
    holds,
    may_leave,
    may_suppress,
    raises_again,
)
from gpuprobe.pyimport.values import (
    UNKNOWN,
    External,
    Function,
    Instance,
    Items,
    Value,
    is_external,
    made_from,
)


def run_try(at: Context, node: ast.Try) -> Flow | None:
    try:
        if any(map(may_leave, node.finalbody)):  # Leaving from `finally` drops the exception.
            everything = Guard(at.frame, frozenset(Kind), True)
            flow = _guarded(at, everything, lambda at: _try_except(at, node))
        else:
            flow = _try_except(at, node)
    finally:
        last = at.run(node.finalbody)
    return last or (None if isinstance(flow, Thrown) else flow)


def _try_except(at: Context, node: ast.Try) -> Flow | None:
    handlers = [(caught_by([each.type]), each) for each in node.handlers]
    kinds = frozenset().union(*(each for each, _ in handlers))
    guard = Guard(at.frame, kinds, not all(map(raises_again, node.handlers)))

    def body(at: Context) -> Flow | None:
        # `try: NAME` / `except NameError:` asks whether a name is bound.
        probe = getattr(node.body[0], "value", None) if Kind.NAME in kinds else None
        if isinstance(probe, ast.Name) and type(at.lookup(probe.id)) is External:
            raise Thrown(Kind.NAME)
        return at.run(node.body)

    def handler_of(kind: Kind) -> ast.ExceptHandler:
        return next(each for caught, each in handlers if kind in caught)

    def rest(at: Context) -> Flow | None:
        if isinstance(end, Thrown):
            return _handle(at, handler_of(end.kind), end)
        return end or at.run(node.orelse)

    end = _guarded(at, guard, body)
    taken = handler_of(end.kind) if isinstance(end, Thrown) else None
    doubted = ((handler_of(kind), error) for kind, error in guard.doubts.items())
    others = {h: error for h, error in doubted if h is not taken and not raises_again(h)}
    if not others:
        return rest(at)
    # The body may also have ended earlier, in one of these handlers.
    at.perhaps(rest)
    for handler, error in others.items():
        if error:
            at.perhaps(_handle, handler, error)
        else:
            at.forget(handler)
            at.frame.results += [UNKNOWN] * holds(handler, ast.Return)
    at.reach.certain = at.reach.certain and not may_leave(node)
    return None


def _guarded(
    at: Context, guard: Guard, action: Callable[[Context], Flow | None]
) -> Flow | Thrown | None:
    may_swallow = at.may_swallow or (guard.swallows and bool(guard.kinds))
    guards, caught = (*at.guards, guard), at.caught | guard.kinds
    try:
        return action(at._replace(guards=guards, caught=caught, may_swallow=may_swallow))
    except Thrown as error:
        if error.kind not in guard.kinds:
            raise
        at.execution.swallowed += error.attempts
        return error


def _handle(at: Context, handler: ast.ExceptHandler, error: Thrown) -> Flow | None:
    if handler.name:
        at.locals[handler.name] = Items([UNKNOWN])
    return at._replace(handling=error).run(handler.body)


def run_with(at: Context, node: ast.With) -> Flow | None:
    kinds: frozenset[Kind] = frozenset()

    def run_body(where: Context) -> Flow | Thrown | None:
        """At a `yield`, the generator's handlers hold too."""
        where = where._replace(frame=at.frame, branched=at.branched, with_body=at.with_body)
        return _guarded(where, Guard(at.frame, kinds, True), lambda at: at.run(node.body))

    for item in node.items:
        if isinstance(call := item.context_expr, ast.Call) and _is_suppress(at, call.func):
            kinds |= caught_by(call.args)
        if item.optional_vars:
            assign(at, item.optional_vars, UNKNOWN)
    head = at._replace(with_body=(body := WithBody(run_body)))
    managers = [head.value(item.context_expr) for item in node.items]
    if not body.started:
        entered = [_enter(at, each) for each in managers if type(each) is Instance]
        exits = [each for each in entered if type(each) is Function]
        if any(may_suppress(each.node) for each in exits):
            kinds |= caught_by([None])
        try:
            body.end = run_body(at)
        finally:
            for each in reversed(exits):
                calls.follow(at, Call(each, [UNKNOWN] * 3, {}))
    return None if isinstance(body.end, Thrown) else body.end


def _enter(at: Context, manager: Instance) -> Value:
    """Returns its `__exit__`."""
    if type(enter := calls.member(at, manager, "__enter__")) is Function:
        calls.follow(at, Call(enter, [], {}))
    return calls.member(at, manager, "__exit__")


def _is_suppress(at: Context, callee: ast.expr) -> bool:
    name = getattr(callee, "attr", getattr(callee, "id", ""))
    alias = at.lookup(name) if isinstance(callee, ast.Name) else None
    return name == "suppress" or is_external(alias, "contextlib.suppress")


def run_expression(at: Context, node: ast.Expr) -> Flow | None:
    if not isinstance(node.value, (ast.Yield, ast.YieldFrom)):
        if type(node.value) is not ast.Constant:
            at.value(node.value)
    elif at.with_body and at.awaits_yield:
        at.with_body.started = True
        at.with_body.end = at.with_body.run(at)
    else:
        given = at.value(node.value.value) if node.value.value else UNKNOWN
        at.frame.results.append(made_from((given,)))
        return Flow.RETURN
    return None
