"""Follows calls of the package's own functions, and the members of its classes."""

from __future__ import annotations

import ast
from abc import abstractmethod
from collections import Counter
from functools import partial

from gpuprobe.pyimport.handlers import Handlers
from gpuprobe.pyimport.raising import Raised
from gpuprobe.pyimport.standard import Standard
from gpuprobe.pyimport.values import (
    UNKNOWN,
    Class,
    Frame,
    Function,
    Instance,
    Items,
    Module,
    Outside,
    Unknown,
    Value,
    either,
    made_from,
)

# How far calls are followed in modules that speak of loading, and in others.
_DEPTH, _CALLS = (2, 10), (2, 1500)
_MOST_IDLE_CALLS = 64


class Calls(Handlers):
    def __init__(self, standard: Standard) -> None:
        super().__init__(standard)
        self._calls: Counter[ast.AST] = Counter()
        self._idle: Counter[ast.AST] = Counter()
        """Calls in a row that imported, loaded and returned nothing, as `add_newdoc`'s do."""
        self.runners |= {ast.FunctionDef: self._function, ast.ClassDef: self._class}

    @abstractmethod
    def effects(self) -> int:
        """A count that grows with each import and each load."""

    def member(self, owner: Module | Class | Instance, name: str) -> Value:
        if isinstance(owner, Instance) and name == "__dict__":
            owner.changed = True
        found = self._member(owner, name)
        changed = isinstance(owner, Instance) and owner.changed and type(found) is not Function
        return made_from((found,)) if changed else found

    def _member(self, owner: Module | Class | Instance, name: str) -> Value:
        if not isinstance(owner, Class) and name in owner.names:
            return owner.names[name]
        if isinstance(owner, Module):
            return UNKNOWN
        found = self._members(owner.kind if isinstance(owner, Instance) else owner).get(
            name, UNKNOWN
        )
        if type(found) is not Function:
            # Code that is not followed may have set the attribute on the instance.
            return made_from((found,)) if isinstance(owner, Instance) and found is None else found
        decorators = {getattr(each, "id", "") for each in found.node.decorator_list}
        if decorators & {"property", "cached_property"}:
            return self.call(Function(found.node, found.frame, owner), [], {}, found.frame)
        unbound = "staticmethod" in decorators or (
            type(owner) is Class and "classmethod" not in decorators
        )
        return found if unbound else Function(found.node, found.frame, owner, found.certain)

    def call(
        self, callee: Value, arguments: list[Value], named: dict[str, Value], frame: Frame
    ) -> Value:
        follow = partial(self._follow, callee, arguments, named, frame)
        if type(callee) is Function and (not callee.certain or self._is_wrapped(callee)):
            return made_from((self.perhaps(frame, follow),))
        return follow()

    def functions_of(self, value: Function | Class) -> list[Value]:
        """A function, or the methods of a new instance of a class."""
        if isinstance(value, Function):
            return [value]
        instance, members = Instance(value), self._members(value)
        return [
            self.member(instance, name)
            for name in members
            if type(members[name]) is Function and not members[name].node.decorator_list
        ]

    def _is_wrapped(self, function: Function) -> bool:
        """By a decorator of a package's, which may skip the call or swallow its failure."""
        nodes = (e.func if isinstance(e, ast.Call) else e for e in function.node.decorator_list)
        return any(type(self.value(each, function.frame)) in (Function, Class) for each in nodes)

    def _follow(
        self, callee: Value, arguments: list[Value], named: dict[str, Value], frame: Frame
    ) -> Value:
        module = callee.frame.module
        loads = module.loads
        self._calls[callee.node] += 1
        follows = self.depth < _DEPTH[loads] and self._calls[callee.node] <= _CALLS[loads]
        follows = follows and self._idle[callee.node] < _MOST_IDLE_CALLS
        # Inside the head of a `with`, what a class does with a failure matters.
        manages = self.at_yield is not None and type(callee) is Class
        follows = follows and (loads or manages or module.outline.may_matter(callee.node))
        if (
            follows
            and type(callee) is Class
            and (loads or manages or module.outline.imports_to_construct(callee.node))
        ):
            instance = Instance(callee)
            if type(start := self.member(instance, "__init__")) is Function:
                self.call(start, arguments, named, frame)
            elif loads and self._is_library_class(callee):
                self.load("CDLL", UNKNOWN, [*arguments, *named.values()], frame)
            return instance
        node = module.outline.whole(callee.node) if follows and type(callee) is Function else None
        if not isinstance(node, ast.FunctionDef):
            for each in arguments:
                if type(each) is Items:
                    each.exact = False
            self.may_raise()
            return made_from((*arguments, *named.values()))
        inner = Frame(module, callee.frame, self._parameters(node.args, callee, arguments, named))
        reached, effects = self.reached, self.effects()
        self.depth += 1
        try:
            run = partial(self.run, node.body, inner)
            # A generator's body runs only if something asks for its items, as `with` does.
            waits = not self.at_yield and module.outline.is_generator(callee.node)
            if (self.perhaps(frame, run) if waits else run()) is None:
                inner.results.append(None)
        except Raised as error:
            # It may have returned before it got there, and only that is a way past the call.
            if self.reached or not reached or not inner.results or error.kind in self.guards:
                raise
        finally:
            self.depth -= 1
            self.reached = reached
        idle = effects == self.effects() and all(each is None for each in inner.results)
        self._idle[callee.node] = self._idle[callee.node] + 1 if idle else 0
        result = inner.results[0] if inner.results else UNKNOWN
        for other in inner.results[1:]:
            result = either(result, other)
        if type(result) is Unknown:
            return Unknown(made_from((result, *arguments)).words, result.truth)
        return result

    def _is_library_class(self, kind: Class) -> bool:
        outline = kind.frame.module.outline
        bases = getattr(outline.whole(kind.node), "bases", ()) if outline else ()
        values = (self.value(each, kind.frame) for each in bases)
        return any(type(each) is Outside and each.name == "ctypes.CDLL" for each in values)

    def _parameters(
        self,
        parameters: ast.arguments,
        callee: Function,
        arguments: list[Value],
        named: dict[str, Value],
    ) -> dict[str, Value]:
        arguments = arguments if callee.owner is None else [callee.owner, *arguments]
        positional = [*parameters.posonlyargs, *parameters.args]
        rest = made_from((*arguments, *named.values()))
        every = (*positional, *parameters.kwonlyargs, parameters.vararg, parameters.kwarg)
        names: dict[str, Value] = {each.arg: rest for each in every if each}
        defaults = [
            *zip(positional[::-1], parameters.defaults[::-1], strict=False),
            *zip(parameters.kwonlyargs, parameters.kw_defaults, strict=True),
        ]
        if "" not in named:
            names.update((p.arg, self.value(d, callee.frame)) for p, d in defaults if d)
        names.update(zip((each.arg for each in positional), arguments, strict=False))
        if parameters.vararg:
            names[parameters.vararg.arg] = Items(arguments[len(positional) :])
        return names | named

    def _members(self, kind: Class) -> dict[str, Value]:
        if kind.members is None:
            kind.members = {}
            outline = kind.frame.module.outline
            node = outline.whole(kind.node) if outline else None
            if isinstance(node, ast.ClassDef):
                for base in (self.value(each, kind.frame) for each in reversed(node.bases)):
                    kind.members.update(self._members(base) if type(base) is Class else {})
                self.run(node.body, Frame(kind.frame.module, kind.frame, kind.members))
        return kind.members

    def _function(self, node: ast.FunctionDef, frame: Frame) -> None:
        function = Function(node, frame)
        self.bind(node.name, function, frame)
        # A decorator may call what it is given, to preload.
        for each in node.decorator_list if frame.module.loads else ():
            if type(each) is ast.Name and type(decorator := self.value(each, frame)) is Function:
                self.perhaps(frame, partial(self.call, decorator, [function], {}, frame))

    def _class(self, node: ast.ClassDef, frame: Frame) -> None:
        kind = Class(node, frame)
        if frame.module.outline and frame.module.outline.runs_code(node):
            self._members(kind)
        self.bind(node.name, kind, frame)
