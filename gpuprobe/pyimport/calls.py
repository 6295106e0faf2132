"""Follows calls of the source's own functions, and the members of its classes."""

from __future__ import annotations

import ast
from functools import reduce
from typing import NamedTuple

from gpuprobe.model.importance import Unseen
from gpuprobe.pyimport import native
from gpuprobe.pyimport.budget import with_stack_room
from gpuprobe.pyimport.context import Context, Reach
from gpuprobe.pyimport.raising import Thrown
from gpuprobe.pyimport.values import (
    UNKNOWN,
    Class,
    External,
    Frame,
    Function,
    Instance,
    Items,
    Names,
    Unknown,
    Value,
    either,
    is_external,
    made_from,
    may_load,
)

_MOST_IDLE_CALLS = 64
_UNSEEN_LOADER = "calls something that gpuprobe has lost track of, and that can open a library"


class Call(NamedTuple):
    """A call, with its arguments evaluated."""

    callee: Value
    arguments: list[Value]
    named: Names
    """`**rest` is under the empty name."""
    name: str = ""
    """The last part of the callee's dotted name."""

    @property
    def given(self) -> list[Value]:
        return [*self.arguments, *self.named.values()]

    def argument(self, index: int, default: Value = UNKNOWN) -> Value:
        """Keyword arguments count as if they followed the others."""
        return given[index] if index < len(given := self.given) else default

    def parameter(self, index: int, keyword: str, default: Value = UNKNOWN) -> Value:
        """By position or by its keyword."""
        if index < len(self.arguments):
            return self.arguments[index]
        return self.named.get(keyword, self.named.get("", default))


def define_function(at: Context, node: ast.FunctionDef) -> None:
    function = Function(node, at.frame)
    at.bind(node.name, function)
    # A decorator may call what it is given, to preload.
    for each in _decorators(function) if at.frame.module.loads else ():
        if type(each) is ast.Name and type(decorator := at.value(each)) is Function:
            at.perhaps(follow, Call(decorator, [function], {}))
        elif may_load(function):
            _decorate_loader(at, each, function)


def _decorate_loader(at: Context, node: ast.expr, function: Function) -> None:
    maker = at.value(getattr(node, "func", node))
    decorator = at.perhaps_value(Context.value, node) if type(maker) is Function else maker
    if type(decorator) is Function:
        at.perhaps(follow, Call(decorator, [function], {}))
    elif type(maker) is not External:
        at.lapse(Unseen.OPEN, "gives a function that opens a library to an unknown decorator")


def _decorators(function: Function) -> list[ast.expr]:
    outline = function.frame.module.outline
    return outline.decorators(function.node) if outline else function.node.decorator_list


def define_class(at: Context, node: ast.ClassDef) -> None:
    kind = Class(node, at.frame)
    if (outline := at.frame.module.outline) and outline.runs_code(node):
        _members(at, kind)
    if outline and outline.has_class_hook(node):
        at.pass_over(node)
    at.bind(node.name, kind)


def member(at: Context, owner: Class | Instance, name: str) -> Value:
    if isinstance(owner, Class):
        return _bound(at, owner, _members(at, owner).get(name, UNKNOWN))
    owner.changed |= name == "__dict__"
    if name in owner.names:
        found = owner.names[name]
    else:
        found = _members(at, owner.kind).get(name, UNKNOWN)
        # Code that is not followed may have set the attribute on the instance.
        found = UNKNOWN if found is None else _bound(at, owner, found)
    return made_from((found,)) if owner.changed and type(found) is not Function else found


def inherited(at: Context, name: str) -> Value:
    """`super().name`, in a method."""
    frame = at.frame
    owner = next((each for each in frame.names.values() if type(each) is Instance), None)
    pending = [owner.kind] if type(owner) is Instance and frame.parent else []
    for kind in pending:
        bases = _bases(at, kind)
        if frame.parent and kind.members is frame.parent.names and type(owner) is Instance:
            for base in bases:
                if type(base) is External:
                    return External(f"{base.name}.{name}")
                if type(base) is Class and name in _members(at, base):
                    return _bound(at, owner, _members(at, base)[name])
            break
        pending += [each for each in bases if type(each) is Class and each not in pending]
    return UNKNOWN


def _bases(at: Context, kind: Class) -> list[Value]:
    bases = getattr(at.definition(kind.frame.module, kind.node), "bases", ())
    return [at.inside(kind.frame).value(each) for each in bases]


def methods(at: Context, kind: Class) -> list[Value]:
    """Those without a decorator, of a new instance."""
    instance, members = Instance(kind), _members(at, kind).items()
    plain = [name for name, v in members if type(v) is Function and not _decorators(v)]
    return [member(at, instance, name) for name in plain]


def _bound(at: Context, owner: Class | Instance, found: Value) -> Value:
    if type(found) is not Function:
        return found
    decorators = {getattr(each, "id", "") for each in _decorators(found)}
    if decorators & {"property", "cached_property"}:
        return follow(at, Call(Function(found.node, found.frame, owner), [], {}))
    if "staticmethod" in decorators or (type(owner) is Class and "classmethod" not in decorators):
        return found
    return Function(found.node, found.frame, owner, found.certain)


def _members(at: Context, kind: Class) -> Names:
    if kind.members is None:
        kind.members = {}
        if isinstance(node := at.definition(kind.frame.module, kind.node), ast.ClassDef):
            for base in map(at.inside(kind.frame).value, reversed(node.bases)):
                kind.members.update(_members(at, base) if type(base) is Class else {})
            at.inside(Frame(kind.frame.module, kind.frame, kind.members)).run(node.body)
    return kind.members


def follow(at: Context, call: Call) -> Value:
    """Call something that no model stands for."""
    callee = call.callee
    if isinstance(callee, Class):
        return _construct(at, callee, call)
    if type(callee) is Instance and callee.kind.frame.module.loads:
        callee = found if type(found := member(at, callee, "__call__")) is Function else callee
    if not isinstance(callee, Function):
        return lose_track(at, call)
    if not callee.certain or _is_wrapped(at, callee):
        return made_from((at.perhaps_value(_run_function, callee, call),))
    return _run_function(at, callee, call)


def lose_track(at: Context, call: Call) -> Value:
    """Code that is not followed may raise, change its arguments and return anything."""
    for each in call.arguments:
        if type(each) is Items:
            each.exact = False
    at.may_raise()
    return let_go(at, [call.callee, *call.given])


def pass_over_uncalled(at: Context) -> None:
    """A callee that was looked up, and is not known, may be any function of the scope."""
    for each in at.locals.values():
        if type(each) is Function and each.frame is at.frame and each.node not in at.state.calls:
            at.pass_over(each.node, each.frame)


def let_go(at: Context, values: list[Value]) -> Unknown:
    """Code that is not followed has these, and may call them."""
    for each in values:
        if type(each) is Function:
            at.pass_over(each.node, each.frame)
    result = made_from(values)
    if result is not UNKNOWN and may_load(result):
        at.lapse(Unseen.OPEN, _UNSEEN_LOADER)
    return result


def _is_wrapped(at: Context, function: Function) -> bool:
    """By a decorator of a package's, which may skip the call or swallow its failure."""
    nodes = (e.func if isinstance(e, ast.Call) else e for e in _decorators(function))
    values = (at.inside(function.frame).value(each) for each in nodes)
    return any(type(each) is not External for each in values)


def _is_affordable(at: Context, callee: Function | Class) -> bool:
    """Counts the call."""
    effort, state = callee.frame.module.effort, at.state
    state.calls[callee.node] += 1
    within = at.depth < effort.call_depth and state.calls[callee.node] <= effort.calls_per_function
    return within and state.idle_calls[callee.node] < _MOST_IDLE_CALLS


def _construct(at: Context, kind: Class, call: Call) -> Value:
    module, outline = kind.frame.module, kind.frame.module.outline
    assert outline
    # Inside the head of a `with`, what a class does with a failure matters.
    wanted = module.loads or at.awaits_yield or outline.imports_to_construct(kind.node)
    at.pass_over(kind.node, kind.frame)
    if not (_is_affordable(at, kind) and wanted):
        return lose_track(at, call)
    instance = Instance(kind)
    if type(start := member(at, instance, "__init__")) is Function:
        follow(at, call._replace(callee=start))
    elif module.loads and any(is_external(each, "ctypes.CDLL") for each in _bases(at, kind)):
        native.open_library(at, call.parameter(0, "name"), call.parameter(1, "mode", 0))
    elif module.loads:  # A dataclass, perhaps.
        let_go(at, call.given)
    return instance


def _run_function(at: Context, function: Function, call: Call) -> Value:
    state, module, outline = at.state, function.frame.module, function.frame.module.outline
    assert outline
    manages = at.awaits_yield and outline.is_generator(function.node)
    matters = module.loads or manages or outline.may_matter(function.node)
    wanted = _is_affordable(at, function) and matters
    node = at.definition(module, function.node) if wanted else None
    if not isinstance(node, ast.FunctionDef):
        return lose_track(at, call)
    frame = Frame(module, function.frame, _parameters(at, node.args, function, call))
    frame.loads_before = len(state.trace.attempts)
    reach, body = Reach(at.reach.certain), node.body
    inner = at._replace(frame=frame, branched=False, reach=reach, depth=at.depth + 1)
    progress = len(state.modules) + len(state.trace.attempts)
    # A generator's body runs only if something asks for its items, as `with` does.
    waits = not at.awaits_yield and outline.is_generator(function.node)
    if waits:  # It is followed only as far as its first `yield`.
        at.pass_over(function.node, function.frame)
    try:
        flow = with_stack_room(
            lambda: inner.perhaps(Context.run, body) if waits else inner.run(body)
        )
        frame.results += [None] * (flow is None)
    except Thrown as error:
        # It may have returned before it got there, and only that is a way past the call.
        if reach.certain or not at.reach.certain or not frame.results or error.kind in at.caught:
            raise
    idle = progress == len(state.modules) + len(state.trace.attempts)
    idle = idle and all(each is None for each in frame.results)
    state.idle_calls[function.node] = state.idle_calls[function.node] + 1 if idle else 0
    result = reduce(either, frame.results) if frame.results else UNKNOWN
    if type(result) is Unknown:
        return Unknown(made_from((result, *call.arguments)).words, result.truth, result.caught)
    return result


def _parameters(at: Context, parameters: ast.arguments, function: Function, call: Call) -> Names:
    arguments = call.arguments if function.owner is None else [function.owner, *call.arguments]
    positional = [*parameters.posonlyargs, *parameters.args]
    rest = made_from(call.given)
    every = (*positional, *parameters.kwonlyargs, parameters.vararg, parameters.kwarg)
    names: Names = {each.arg: rest for each in every if each}
    defaults = [
        *zip(positional[::-1], parameters.defaults[::-1], strict=False),
        *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True),
    ]
    if defaults and "" not in call.named:
        at = at.inside(function.frame)
        names.update((each.arg, at.value(default)) for each, default in defaults if default)
    names.update(zip((each.arg for each in positional), arguments, strict=False))
    if parameters.vararg:
        names[parameters.vararg.arg] = Items(arguments[len(positional) :])
    return names | call.named
