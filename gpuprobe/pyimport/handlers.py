"""Follows `try` and `with`: what becomes of an exception."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable

from gpuprobe.model.importance import Unseen
from gpuprobe.pyimport import calls, imports
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context, Flow, WithBody
from gpuprobe.pyimport.expressions import assign
from gpuprobe.pyimport.lapses import dotted_name
from gpuprobe.pyimport.raising import (
    Guard,
    Kind,
    Thrown,
    caught_by,
    caught_by_name,
    holds,
    may_leave,
    may_suppress,
    raises_again,
)
from gpuprobe.pyimport.values import (
    UNKNOWN,
    Caught,
    Class,
    External,
    Function,
    Instance,
    Module,
    Unknown,
    Value,
    is_external,
    made_from,
)

# The standard library's managers that may suppress whatever they are given to.
_MAY_SUPPRESS = ("contextlib.ExitStack", "unittest.")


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
    handlers = [(_caught(at, each.type), each) for each in node.handlers]
    attempts = at.state.trace.attempts
    start = len(attempts)
    kinds = frozenset().union(*(each for each, _ in handlers))
    guard = Guard(at.frame, kinds, not all(map(raises_again, node.handlers)))

    def body(at: Context) -> Flow | None:
        # `try: NAME` / `except NameError:` asks whether a name is bound.
        probe = getattr(node.body[0], "value", None) if Kind.NAME in kinds else None
        name = probe.id if isinstance(probe, ast.Name) else ""
        if (
            name
            and not hasattr(builtins, name)
            and is_external(at.lookup(name), f"builtins.{name}")
        ):
            raise Thrown(Kind.NAME)
        return at.run(node.body)

    def handler_of(kind: Kind) -> ast.ExceptHandler:
        return next(each for caught, each in handlers if kind in caught)

    def rest(at: Context) -> Flow | None:
        if isinstance(end, Thrown):
            return _handle(at, handler_of(end.kind), end)
        return end or at.run(node.orelse)

    try:
        end = _guarded(at, guard, body)
    finally:
        for each in node.handlers if len(attempts) > start else ():
            types = each.type.elts if type(each.type) is ast.Tuple else [each.type]
            unknown = any(t and type(_peek(at, t)) is Unknown for t in types)
            if unknown and not raises_again(each):
                what = "catches a class of exception that gpuprobe cannot work out"
                at.doubt_handler(attempts[start:], Unseen.CATCH, what, node)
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
            at.pass_over(handler)
            at.frame.results += [UNKNOWN] * holds(handler, ast.Return)
    at.reach.certain = at.reach.certain and not may_leave(node)
    return None


def _caught(at: Context, node: ast.expr | None) -> frozenset[Kind]:
    """By what a name stands for where that is known, and else by how it is spelled."""
    if type(node) is ast.Tuple:
        return frozenset().union(*(_caught(at, each) for each in node.elts))
    value = _peek(at, node) if node else UNKNOWN
    kinds: set[Kind] = set()
    for each in value if type(value) is tuple else [value]:
        if type(each) is Class:
            kinds |= {Kind.VAGUE, Kind.OTHER}
        elif type(each) is External and hasattr(builtins, name := each.name.rpartition(".")[2]):
            kinds |= caught_by_name(name)
        else:
            return caught_by([node])
    return frozenset(kinds)


def _peek(at: Context, node: ast.expr) -> Value:
    """The value of a dotted name, with none of the effects of evaluating it."""
    first, *rest = dotted_name(node).split(".")
    value = at.lookup(first) if first else UNKNOWN
    for name in rest:
        if type(value) is External:
            value = External(f"{value.name}.{name}")
        elif type(value) is Module:
            part = at.state.modules.get(f"{value.name}.{name}", UNKNOWN)
            value = at.state.heap.names(value).get(name, part)
        else:
            return UNKNOWN
    return value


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
        at.locals[handler.name] = Unknown(truth=True, caught=Caught(error.kind, error.messages))
    return at._replace(handling=error).run(handler.body)


def run_with(at: Context, node: ast.With) -> Flow | None:
    kinds: frozenset[Kind] = frozenset()
    attempts = at.state.trace.attempts

    def run_body(where: Context) -> Flow | Thrown | None:
        """At a `yield`, the generator's handlers hold too."""
        where = where._replace(frame=at.frame, branched=at.branched, with_body=at.with_body)
        return _guarded(where, Guard(at.frame, kinds, True), lambda at: at.run(node.body))

    for item in node.items:
        if isinstance(call := item.context_expr, ast.Call) and _is_suppress(at, call.func):
            kinds |= _caught(at, ast.Tuple(call.args))
        if item.optional_vars:
            assign(at, item.optional_vars, UNKNOWN)
    head = at._replace(with_body=(body := WithBody(run_body)))
    managers = [head.value(item.context_expr) for item in node.items]
    if not body.started:
        heads, start = list(zip(node.items, managers, strict=True)), len(attempts)
        for item, manager in heads:
            if item.optional_vars and type(manager) is str:  # As `resources.as_file` gives.
                assign(at, item.optional_vars, manager)
        entered = [_enter(at, each) for each in managers if type(each) is Instance]
        exits = [each for each in entered if type(each) is Function]
        if any(may_suppress(each.node) for each in exits):
            kinds |= caught_by([None])
        try:
            body.end = run_body(at)
        finally:
            if len(attempts) > start and not all(
                _is_known(at, i.context_expr, m) for i, m in heads
            ):
                what = "enters a context manager that gpuprobe does not know, which may catch it"
                at.doubt_handler(attempts[start:], Unseen.CATCH, what, node)
            for each in reversed(exits):
                calls.follow(at, Call(each, [UNKNOWN] * 3, {}))
    return None if isinstance(body.end, Thrown) else body.end


def _is_known(at: Context, head: ast.expr, manager: Value) -> bool:
    """Whether it is known what the manager does with an exception."""
    if type(manager) is Instance:
        return type(calls.member(at, manager, "__exit__")) is Function
    maker = _peek(at, head.func) if type(head) is ast.Call and type(manager) is Unknown else manager
    if type(maker) is External:
        standard = maker.name.partition(".")[0] in imports.STANDARD
        return standard and not maker.name.startswith(_MAY_SUPPRESS)
    return type(manager) is str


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
