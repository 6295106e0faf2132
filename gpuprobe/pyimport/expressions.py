"""Evaluates expressions, and assigns to them. Nothing of the source is ever run."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from gpuprobe.pyimport import calls, imports, models, operators, standard
from gpuprobe.pyimport.budget import THOROUGH
from gpuprobe.pyimport.calls import Call
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.outline import function_of
from gpuprobe.pyimport.parsing import original_text
from gpuprobe.pyimport.values import (
    LONGEST_TEXT,
    MOST_ITEMS,
    UNKNOWN,
    Class,
    External,
    Frame,
    Function,
    Instance,
    Items,
    Module,
    Unknown,
    Value,
    either,
    is_constant,
    is_external,
    joined,
    made_from,
    truth,
)

_FEW_ITEMS = 4


def attribute(at: Context, owner: Value, name: str) -> Value:
    if name in standard.DLOPEN_FLAGS:
        return standard.DLOPEN_FLAGS[name]
    if isinstance(owner, External):
        return standard.attribute(at, owner, name)
    if isinstance(owner, Module):
        return imports.attribute(at, owner, name)
    if isinstance(owner, (Class, Instance)):
        return calls.member(at, owner, name)
    if type(owner) is Unknown and owner.caught and name in ("args", "msg"):
        text = operators.message(owner.caught)
        return text if name == "msg" else (text,)
    if isinstance(owner, tuple) and name in ("major", "minor") and len(owner) > 1:
        return owner[name == "minor"]
    return standard.path_attribute(owner, name) if type(owner) is str else made_from((owner,))


def assign(at: Context, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        at.bind(target.id, value)
    elif isinstance(target, ast.Tuple | ast.List):
        items = operators.items_of(value)
        fits = items.exact and len(items.values) == len(target.elts)
        for index, each in enumerate(target.elts):
            assign(at, each, items.values[index] if fits else made_from((value,)))
    elif isinstance(target, ast.Attribute):
        if isinstance(owner := at.value(target.value), (Instance, Module)):
            names = at.state.heap.names(owner) if isinstance(owner, Module) else owner.names
            names[target.attr] = value if at.sure else either(names.get(target.attr, value), value)
    elif isinstance(target, ast.Subscript):
        whole, key = at.value(target.value), at.value(target.slice)
        if type(whole) is Items:
            whole.exact = False
        elif type(key) is str and is_external(whole, "os.environ"):
            at.state.environment[key] = value if at.sure else UNKNOWN
        elif type(key) is str and is_external(whole, "sys.modules"):
            standard.replace_module(at, key, value)
        elif type(key) is str and type(whole) is dict:
            whole[key] = value if at.sure else made_from((whole.get(key), value))


def _constant(_: Context, node: ast.Constant) -> Value:
    value = node.value
    if type(value) is not str:
        return value if value is None or (isinstance(value, int) and not value >> 64) else UNKNOWN
    text = original_text(value) if len(value) <= LONGEST_TEXT else None
    # One with a lone surrogate can be no path.
    return text if text is not None and (text.isascii() or text.isprintable()) else UNKNOWN


def _call(at: Context, node: ast.Call) -> Value:
    owner: Value = None
    if type(node.func) is ast.Attribute:
        owner, name = at.value(node.func.value), node.func.attr
        if owner is standard.SUPER:
            callee = calls.inherited(at, name)
        else:
            callee = UNKNOWN if type(owner) in (str, Items, dict) else attribute(at, owner, name)
    else:
        callee = at.value(node.func)
        name = models.last_name(callee)
    arguments = _unpacked(at, node.args).values if node.args else []
    named = {each.arg or "": at.value(each.value) for each in node.keywords}
    if type(rest := named.get("")) is dict:
        named = {key: value for key, value in rest.items() if type(key) is str} | named
    if isinstance(owner, str) and name in standard.PATH_METHODS:
        return standard.path_method(at.state, owner, name, arguments)
    if isinstance(owner, str):
        return operators.text_method(owner, name, arguments, named)
    if type(owner) is Unknown and owner.caught:
        return operators.message_method(owner.caught, name, arguments)
    if isinstance(owner, (Items, dict)):
        return operators.collection_method(owner, name, [*arguments, *named.values()], at.sure)
    looked_up = type(node.func) is ast.Subscript or (type(node.func) is ast.Call and not arguments)
    if looked_up and type(callee) is Unknown:
        calls.pass_over_uncalled(at)
    return models.apply(at, Call(callee, arguments, named, name))


def _unpacked(at: Context, nodes: list[ast.expr]) -> Items:
    """With the items of each `*value`, or where they are not known, one that stands for them."""
    values: list[Value] = []
    exact = True
    for each in nodes[:MOST_ITEMS]:
        if type(each) is ast.Starred:
            items = operators.items_of(at.value(each.value))
            values += items.values if items.exact else [made_from((items,))]
            exact = exact and items.exact
        else:
            values.append(at.value(each))
    return Items(values, exact)


def _sequence(at: Context, node: ast.Tuple | ast.List | ast.Set) -> Value:
    items = _unpacked(at, node.elts)
    return tuple(items.values) if type(node) is ast.Tuple and items.exact else items


def _dict(at: Context, node: ast.Dict) -> Value:
    result: dict[Value, Value] = {}
    for key, value in zip(node.keys[:MOST_ITEMS], node.values, strict=False):
        known = at.value(key) if key else UNKNOWN
        result[known if is_constant(known) else UNKNOWN] = at.value(value)
    return result


def _binary(at: Context, node: ast.BinOp) -> Value:
    chain = [node]  # A long sum nests to the left.
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    result = at.value(chain[-1].left)
    for each in reversed(chain):
        result = operators.binary(type(each.op), result, at.value(each.right))
    return result


def _boolean(at: Context, node: ast.BoolOp) -> Value:
    stops_at = type(node.op) is ast.Or
    undecided: list[Value] = []
    for each in node.values:
        value = at.perhaps_value(Context.value, each) if undecided else at.value(each)
        known = truth(value)
        if known is stops_at:
            return Unknown(made_from([*undecided, value]).words, known) if undecided else value
        if known is None:
            undecided.append(value)
    return made_from(undecided) if undecided else value


def _unary(at: Context, node: ast.UnaryOp) -> Value:
    value = at.value(node.operand)
    if type(node.op) is ast.Not:
        return UNKNOWN if truth(value) is None else not truth(value)
    if type(value) is int and type(node.op) in (ast.USub, ast.Invert):
        return -value if type(node.op) is ast.USub else ~value
    return UNKNOWN


def _compare(at: Context, node: ast.Compare) -> Value:
    left = at.value(node.left)
    results: list[Value] = []
    for test, other in zip(map(type, node.ops), node.comparators, strict=True):
        right = at.value(other)
        if is_external(right, "os.environ") and type(left) is str and test in (ast.In, ast.NotIn):
            results.append((left in at.state.environment) == (test is ast.In))
        else:
            results.append(operators.compare(test, left, right))
        left = right
    return False if False in results else UNKNOWN if UNKNOWN in results else True


def _choice(at: Context, node: ast.IfExp) -> Value:
    known = truth(at.value(node.test))
    if known is not None:
        return at.value(node.body if known else node.orelse)
    first = at.perhaps_value(Context.value, node.body)
    return either(first, at.perhaps_value(Context.value, node.orelse))


def _subscript(at: Context, node: ast.Subscript) -> Value:
    whole = at.value(node.value)
    if type(whole) in (Class, Function) or whole is UNKNOWN:
        return UNKNOWN
    if type(node.slice) is ast.Slice:
        parts = (node.slice.lower, node.slice.upper, node.slice.step)
        bounds = [at.value(each) if each else None for each in parts]
        known = all(each is None or type(each) is int for each in bounds)
        return operators.subscript(whole, slice(*bounds) if known else UNKNOWN)
    if type(whole) is not External:
        return operators.subscript(whole, at.value(node.slice))
    model = models.SUBSCRIPTS.get(whole.name)
    return model(at, Call(whole, [at.value(node.slice)], {})) if model else UNKNOWN


def _walrus(at: Context, node: ast.NamedExpr) -> Value:
    value = at.value(node.value)
    assign(at, node.target, value)
    return value


def _comprehension(
    at: Context, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
) -> Value:
    loop, frame, most = node.generators[0], at.frame, THOROUGH.loop_rounds
    items = operators.items_of(at.value(loop.iter))
    # Elsewhere only what a function asks of its few arguments is worth the time.
    wanted = frame.module.loads or (frame.parent and items.exact and len(items.values) < _FEW_ITEMS)
    if len(node.generators) > 1 or not wanted or len(items.values) > most:
        at.pass_over(node)
    if len(node.generators) > 1 or not wanted:
        return made_from((items,))
    at, result = at.inside(Frame(frame.module, frame, {})), Items((), items.exact)
    element = node.value if isinstance(node, ast.DictComp) else node.elt
    eager = items.exact and type(node) is not ast.GeneratorExp
    for item in items.values[:most]:
        assign(at, loop.target, item)
        tests = [truth(at.value(test)) for test in loop.ifs]
        if False not in tests:
            result.exact = result.exact and None not in tests and len(items.values) <= most
            sure = eager and all(tests)
            value = at.value(element) if sure else at.perhaps_value(Context.value, element)
            result.values.append(value)
    return made_from((result,)) if isinstance(node, ast.DictComp) else result


def _lambda(at: Context, node: ast.Lambda) -> Value:
    if not at.frame.module.loads:
        at.pass_over(node)
        return UNKNOWN
    return Function(function_of("<lambda>", node.args, [ast.Return(node.body)]), at.frame)


READERS: dict[type, Callable[[Context, Any], Value]] = {
    ast.Constant: _constant,
    ast.Name: lambda at, node: at.lookup(node.id),
    ast.Attribute: lambda at, node: attribute(at, at.value(node.value), node.attr),
    ast.Call: _call,
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), _sequence),
    ast.Dict: _dict,
    ast.JoinedStr: lambda at, node: joined([at.value(each) for each in node.values]),
    ast.FormattedValue: lambda at, node: at.value(node.value),
    ast.BinOp: _binary,
    ast.BoolOp: _boolean,
    ast.UnaryOp: _unary,
    ast.Compare: _compare,
    ast.IfExp: _choice,
    ast.Subscript: _subscript,
    ast.Lambda: _lambda,
    ast.NamedExpr: _walrus,
    **dict.fromkeys((ast.ListComp, ast.DictComp, ast.SetComp, ast.GeneratorExp), _comprehension),
}
