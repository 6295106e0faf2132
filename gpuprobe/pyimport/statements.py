"""Follows statements: assignments, imports, branches and loops."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

from gpuprobe.pyimport import calls, handlers, imports, operators
from gpuprobe.pyimport.context import Context, Flow, Pending
from gpuprobe.pyimport.expressions import assign, attribute
from gpuprobe.pyimport.finder import absolute
from gpuprobe.pyimport.raising import Kind, Thrown, holds, kind_raised
from gpuprobe.pyimport.values import External, Module, Value, either, truth


def _import_statement(at: Context, node: ast.Import | ast.ImportFrom) -> None:
    """From Python 3.15, a module's `__lazy_modules__` are imported at their first use (PEP 810)."""
    run: Callable[[Context, Any], None] = _import if type(node) is ast.Import else _import_from
    may_wait = (at.state.startup.version or (3, 0)) >= (3, 15) and not (
        at.frame.parent or at.guards
    )
    if not (may_wait and "__lazy_modules__" in at.locals) or node.names[0].name == "*":
        return run(at, node)
    listed = operators.items_of(at.locals["__lazy_modules__"])
    parts: list[tuple[str, ast.stmt]]
    if isinstance(node, ast.ImportFrom):
        parts = [(absolute("." * node.level + (node.module or ""), at.frame.module.package), node)]
    else:
        parts = [(alias.name, ast.Import([alias])) for alias in node.names]
    for name, part in parts:
        if name in listed.values or not listed.exact:
            at.perhaps(run, part)
        else:
            run(at, part)
    return None


def _import(at: Context, node: ast.Import) -> None:
    for alias in node.names:
        module, top = imports.import_name(at, alias.name), alias.name.partition(".")[0]
        if alias.asname:
            at.bind(alias.asname, module)
        else:
            at.bind(top, at.state.modules.get(top) or External(top))


def _import_from(at: Context, node: ast.ImportFrom) -> None:
    name = absolute("." * node.level + (node.module or ""), at.frame.module.package)
    try:
        module = imports.import_name(at, name)
    except Thrown as error:
        if node.names[0].name == "*":
            at.frame.module.failed_star = error.attempts
        raise
    for alias in node.names:
        if alias.name != "*":
            if type(module) is Module and module.folders:
                imports.import_from_package(at, module, alias.name)
            if type(module) is Module and module.failed_star:
                _require_name(at, module, alias.name)
            at.bind(alias.asname or alias.name, attribute(at, module, alias.name))
        elif type(module) is Module:
            exported = at.state.heap.names(module)
            imports.import_listed(at, module, exported.get("__all__"))
            at.locals.update({k: v for k, v in exported.items() if not k.startswith("_")})


def _require_name(at: Context, module: Module, name: str) -> None:
    """The module went on after its `import *` failed, and so lacks those names."""
    bound = name in at.state.heap.names(module) or f"{module.name}.{name}" in at.state.modules
    if not bound and module.outline and module.outline.has_only_by_star(name):
        raise Thrown(Kind.IMPORT, module.failed_star)


def _assignment(at: Context, node: ast.Assign | ast.AnnAssign) -> None:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    # Only a package's `__all__` makes anything be imported, and some are long.
    if node.value and (at.frame.module.folders or getattr(targets[0], "id", "") != "__all__"):
        value = at.value(node.value)
        for target in targets:
            assign(at, target, value)


def _augmented(at: Context, node: ast.AugAssign) -> None:
    old, other = at.value(node.target), at.value(node.value)
    assign(at, node.target, operators.binary(type(node.op), old, other))


def _if(at: Context, node: ast.If) -> Flow | None:
    """Each `elif` nests in the one before, so a loop goes down the chain and another back up."""
    undecided: list[tuple[Context, Flow | None, Pending, Pending]] = []
    body: list[ast.stmt] = [node]
    end: Flow | Thrown | None
    try:
        while len(body) == 1 and type(branch := body[0]) is ast.If:
            known = truth(at.value(branch.test))
            if known is None:
                first: Pending = {}
                second: Pending = {}
                try:
                    flow = at.uncertain(first).run(branch.body)
                except Thrown as error:
                    flow = at.absorb(error)
                undecided.append((at, flow, first, second))
                at = at.uncertain(second)
            body = branch.body if known else branch.orelse
        end = at.run(body)
    except Thrown as error:
        end = error
    for at, flow, first, second in reversed(undecided):
        other = at.absorb(end) if isinstance(end, Thrown) else end
        for key in first.keys() & second.keys():  # What both branches import is imported.
            for mark in (*first[key], *second[key]):
                at.when_sure(key, mark)
        end = _join(at, flow, other)
    if isinstance(end, Thrown):
        raise end
    return end


def _join(at: Context, *ends: Flow | None) -> Flow | Thrown | None:
    # A branch that raises is no way past the code below; one that leaves quietly is.
    flows = set(ends) - {Flow.RAISE}
    if not flows:
        return Thrown(at.handling.kind if at.handling else Kind.OTHER)
    if len(flows) == 1:
        return flows.pop()
    at.reach.certain = False
    return None


def _for(at: Context, node: ast.For) -> Flow | None:
    items = operators.items_of(at.value(node.iter))
    most = at.frame.module.effort.loop_rounds
    reached, decided = at.reach.certain, items.exact and len(items.values) <= most
    flow = None
    if len(items.values) > most:
        at.pass_over(node)
    for item in items.values[:most]:
        if type(node.target) is ast.Name:
            at.locals.pop(node.target.id, None)  # The body sees this item, not the last.
        assign(at, node.target, item)
        flow = at.run(node.body) if decided else _possible_round(at, node.body)
        if decided and flow in (Flow.BREAK, Flow.RETURN):
            break
    if not decided or not at.reach.certain:
        at.perhaps(Context.run, node.orelse)
        at.reach.certain = reached and not holds(node, ast.Return)
        return flow if decided and flow is Flow.RETURN else None
    if flow in (Flow.RETURN, Flow.BREAK):
        return flow if flow is Flow.RETURN else None
    return at.run(node.orelse)


def _possible_round(at: Context, body: list[ast.stmt]) -> Flow | None:
    """The names that it starts by setting hold this round's values, not an earlier round's too."""
    earlier = {name: at.locals.pop(name) for name in _set_first(body) if name in at.locals}
    flow = at.perhaps(Context.run, body)
    for name, value in earlier.items():
        at.locals[name] = either(value, at.locals.get(name, value))
    return flow


def _set_first(body: list[ast.stmt]) -> Iterator[str]:
    read: set[str] = set()
    for each in body:
        if type(each) is not ast.Assign:
            return
        read.update(name.id for name in ast.walk(each.value) if type(name) is ast.Name)
        yield from (to.id for to in each.targets if type(to) is ast.Name and to.id not in read)


def _while(at: Context, node: ast.While) -> Flow | None:
    reached, flow = at.reach.certain, None
    for _ in range(at.frame.module.effort.loop_rounds):
        known = truth(at.value(node.test))
        if not known or at.reach.certain != reached:
            break
        if (flow := at.run(node.body)) in (Flow.RETURN, Flow.BREAK):
            break
    if known is not False and flow not in (Flow.RETURN, Flow.BREAK):
        at.perhaps(Context.run, node.body)
        at.forget(node)
        at.reach.certain = False
    if not at.reach.certain:
        at.reach.certain = reached and not holds(node, ast.Return)
    return flow if flow is Flow.RETURN else None


def _match(at: Context, node: ast.Match) -> Flow | None:
    subject, decided = at.value(node.subject), True
    for case in node.cases:
        fits = _fits(at, subject, case.pattern)
        if fits and decided and not case.guard:
            return at.run(case.body)
        if fits is not False:
            decided = False
            if at.perhaps(Context.run, case.body) not in (None, Flow.RAISE):
                at.reach.certain = False
    return None


def _fits(at: Context, subject: Value, pattern: ast.pattern) -> bool | None:
    if isinstance(pattern, ast.MatchValue):
        return truth(operators.compare(ast.Eq, subject, at.value(pattern.value)))
    if isinstance(pattern, ast.MatchOr):
        fits = {_fits(at, subject, each) for each in pattern.patterns}
        return True if True in fits else None if None in fits else False
    wildcard = isinstance(pattern, ast.MatchAs) and not (pattern.pattern or pattern.name)
    return wildcard or None


def _return(at: Context, node: ast.Return) -> Flow:
    at.frame.results.append(at.value(node.value) if node.value else None)
    return Flow.RETURN


def _raise(at: Context, node: ast.Raise) -> None:
    same = at.handling and type(node.exc) is not ast.Call
    messages = at.handling.messages if at.handling and same else ()
    raise Thrown(kind_raised(node.exc, at.handling), (), messages)


def _assert(at: Context, node: ast.Assert) -> None:
    if not (at.branched or at.depth) or at.guard_of(Kind.OTHER):
        known = truth(at.value(node.test))
        if known is False:
            raise Thrown(Kind.OTHER)
        if known is None:
            at.may_raise()


def _global(at: Context, node: ast.Global) -> None:
    at.frame.globals = tuple({*at.frame.globals, *node.names})


RUNNERS: dict[type, Callable[[Context, Any], Flow | None]] = {
    ast.Import: _import_statement,
    ast.ImportFrom: _import_statement,
    ast.Assign: _assignment,
    ast.AnnAssign: _assignment,
    ast.AugAssign: _augmented,
    ast.If: _if,
    ast.For: _for,
    ast.While: _while,
    ast.Match: _match,
    ast.Return: _return,
    ast.Raise: _raise,
    ast.Assert: _assert,
    ast.Global: _global,
    ast.Break: lambda *_: Flow.BREAK,
    ast.Continue: lambda *_: Flow.CONTINUE,
    ast.Try: handlers.run_try,
    ast.TryStar: handlers.run_try,
    ast.With: handlers.run_with,
    ast.Expr: handlers.run_expression,
    ast.FunctionDef: calls.define_function,
    ast.AsyncFunctionDef: calls.define_function,
    ast.ClassDef: calls.define_class,
}
