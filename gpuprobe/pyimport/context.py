"""Where the evaluator is: in which scope, under which handlers, and how surely."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal, NamedTuple, TypeVar, TypeVarTuple

from gpuprobe.model.importance import Caveat, Unseen
from gpuprobe.pyimport.outline import Definition
from gpuprobe.pyimport.raising import Guard, Kind, Thrown
from gpuprobe.pyimport.state import State
from gpuprobe.pyimport.trace import Attempt, Lapse, Place
from gpuprobe.pyimport.values import (
    UNKNOWN,
    External,
    Frame,
    Module,
    Names,
    Value,
    either,
    made_from,
)

_T = TypeVar("_T")
_Ts = TypeVarTuple("_Ts")

Pending = dict[Hashable, list[Callable[[], None]]]
"""What a branch imports or loads, with the steps that mark each as sure."""


class Flow(Enum):
    """How a block was left, other than at its end."""

    RETURN = 1
    BREAK = 2
    CONTINUE = 3
    RAISE = 4


@dataclass(slots=True)
class Reach:
    """Whether the module being imported surely gets to this point, exceptions aside."""

    certain: bool


@dataclass(slots=True)
class Execution:
    """A module that is being imported."""

    module: Module
    importer: Module
    chain: tuple[str, ...] = ()
    """The module that was asked for, and each other package on the way."""
    nesting: int = 0
    direct: bool = False
    """Whether its import is outside any function and `try` of `importer`."""
    caught_outside: frozenset[Kind] = frozenset()
    swallowed: list[Attempt] = field(default_factory=list)
    """The failed loads that its own handlers have caught."""
    unfound: list[str] = field(default_factory=list)
    """The libraries that it has asked `find_library` for in vain."""
    place: Place | None = None
    """Of the statement that imports it."""


@dataclass(slots=True)
class WithBody:
    """The body of a `with`, which a context manager written as a generator runs at its `yield`."""

    run: Callable[[Context], Flow | Thrown | None]
    started: bool = False
    end: Flow | Thrown | None = None


class Context(NamedTuple):
    """A point in the source. An inner point gets a new one, so nothing has to be restored."""

    readers: Mapping[type, Callable[[Context, Any], Value]]
    """For each type of expression, its evaluator. Other types are unknown."""
    runners: Mapping[type, Callable[[Context, Any], Flow | None]]
    """The same for statements. Other types do nothing."""
    state: State
    execution: Execution
    frame: Frame
    reach: Reach
    depth: int = 0
    """Of calls, within the module being imported."""
    undecided: bool = False
    """Inside an undecided condition of that module, in this call or an outer one."""
    branched: bool = False
    """Inside an undecided condition of this frame."""
    pending: Pending | None = None
    """Of the innermost branch of an undecided `if`."""
    guards: tuple[Guard, ...] = ()
    """Each `try` of the module being imported that this point is inside."""
    caught: frozenset[Kind] = frozenset()
    """What some `try` above would catch, in any module."""
    may_swallow: bool = False
    """Whether some such `try` has a handler that does not raise again."""
    handling: Thrown | None = None
    with_body: WithBody | None = None
    """Of the `with` whose head is being followed."""

    def value(self, node: ast.expr) -> Value:
        self.state.budget.spend(1)
        reader = self.readers.get(type(node))
        return reader(self, node) if reader else UNKNOWN

    def run(self, body: Sequence[ast.stmt]) -> Flow | None:
        self.state.budget.spend(len(body))
        frame = self.frame
        for statement in body:
            frame.statement = statement
            runner = self.runners.get(type(statement))
            if runner and (flow := runner(self, statement)):
                return flow
        return None

    def inside(self, frame: Frame) -> Context:
        return self._replace(frame=frame, branched=False)

    @property
    def sure(self) -> bool:
        return self.reach.certain and not (self.guards and any(g.hides for g in self.guards))

    @property
    def direct(self) -> bool:
        """Surely reached, and outside any function and `try` of the module being imported."""
        return self.sure and not self.depth and self.caught == self.execution.caught_outside

    @property
    def awaits_yield(self) -> bool:
        return self.with_body is not None and not self.with_body.started

    def uncertain(self, pending: Pending | None) -> Context:
        self.state.budget.spend(1)
        return self._replace(reach=Reach(False), undecided=True, branched=True, pending=pending)

    def perhaps(
        self, action: Callable[[Context, *_Ts], _T], *arguments: *_Ts
    ) -> _T | Literal[Flow.RAISE]:
        """Follow something that may or may not happen."""
        try:
            return action(self.uncertain(self.pending), *arguments)
        except Thrown as error:
            return self.absorb(error)

    def perhaps_value(self, action: Callable[[Context, *_Ts], Value], *arguments: *_Ts) -> Value:
        result = self.perhaps(action, *arguments)
        return UNKNOWN if result is Flow.RAISE else result

    def absorb(self, error: Thrown) -> Literal[Flow.RAISE]:
        """Go on past an exception that may not have been raised."""
        if self.handling and not self.guard_of(error.kind):
            what = "raises the failure again under a condition that gpuprobe cannot decide"
            self.doubt_handler(self.handling.attempts, Unseen.RAISE, what)
        elif error.kind not in self.caught and not error.attempts:
            what = "may give up on finding it, under a condition that gpuprobe cannot decide"
            self.doubt_handler(self._sought_in_vain(), Unseen.RAISE, what)
        if guard := self.guard_of(error.kind):
            guard.doubts[error.kind] = error
        elif error.kind in self.caught and self.may_swallow and Kind.IMPORT not in self.caught:
            self.reach.certain = False  # The module that imports this one goes on without it.
        return Flow.RAISE

    def _sought_in_vain(self) -> list[Attempt]:
        """This call's first try to open a library, if it was surely made and all have failed."""
        start = self.frame.loads_before
        tried = [] if start is None else self.state.trace.attempts[start:]
        failed = all(each in self.execution.swallowed and not each.imported for each in tried)
        return [each for each in tried[:1] if failed and each.sure]

    def when_sure(self, key: Hashable, mark: Callable[[], None]) -> None:
        """Call `mark` now, or once the other branch of an `if` has shown the same `key`."""
        if self.sure:
            mark()
        elif self.pending is not None:
            self.pending.setdefault(key, []).append(mark)

    def guard_of(self, kind: Kind) -> Guard | None:
        """The `try` of this module that would swallow such an exception."""
        guard = next((each for each in reversed(self.guards) if kind in each.kinds), None)
        return guard if guard and guard.swallows else None

    def may_raise(self, kind: Kind = Kind.OTHER) -> None:
        """Something that is not followed may fail here."""
        if self.guards and (guard := self.guard_of(kind)):
            guard.doubts.setdefault(kind, None)

    @property
    def place(self) -> Place:
        """An extension module has no statements, so its place is where it is imported."""
        frame = self.frame
        inherited = None if frame.module.outline else self.execution.place
        return inherited or (frame.module, frame.statement)

    def lapse(
        self, kind: Unseen, what: str, words: tuple[str, ...] = (), place: Place | None = None
    ) -> None:
        """The thread is lost here."""
        lapse = Lapse(kind, place or self.place, self.execution.module, what, words)
        if (key := (kind, lapse.place, words)) not in self.state.passed_over:
            self.state.passed_over.add(key)
            self.state.trace.lapses.append(lapse)

    def pass_over(self, node: ast.AST, frame: Frame | None = None) -> None:
        """This code may run, and is not followed. Most such code turns out to be harmless."""
        if node not in self.state.passed_over:
            self.state.passed_over.add(node)
            what, code = "runs code that gpuprobe did not follow", (node, frame or self.frame)
            lapse = Lapse(Unseen.CODE, self.place, self.execution.module, what, (), code)
            self.state.trace.lapses.append(lapse)

    def doubt_handler(
        self, attempts: Sequence[Attempt], kind: Unseen, what: str, node: ast.stmt | None = None
    ) -> None:
        place = (self.frame.module, node) if node else self.place
        for attempt in attempts:
            attempt.handlers += (Lapse(kind, place, self.execution.module, what),)

    @property
    def locals(self) -> Names:
        frame = self.frame
        return frame.names if frame.parent else self.state.heap.names(frame.module)

    def lookup(self, name: str) -> Value:
        frame = self.frame
        while frame.parent:
            if name in frame.names:
                return frame.names[name]
            frame = frame.parent
        if name in (names := self.state.heap.names(frame.module)):
            return names[name]
        return False if name == "TYPE_CHECKING" else External(f"builtins.{name}")

    def bind(self, name: str, value: Value) -> None:
        frame = self.frame
        outer = frame.parent is not None and name in frame.globals
        names = self.state.heap.names(frame.module) if outer or not frame.parent else frame.names
        if name in names:
            skippable = any(each.doubts and each.frame is frame for each in self.guards)
            if self.branched or skippable or (outer and not self.sure):
                value = either(names[name], value)
        names[name] = value

    def forget(self, node: ast.AST) -> None:
        """It may have run, and was not followed: the names that it sets are in doubt."""
        for each in ast.walk(node):
            self.state.budget.spend(1)
            if type(each) is ast.Name and type(each.ctx) is ast.Store:
                self.bind(each.id, made_from((self.lookup(each.id),)))

    def definition(self, module: Module, node: Definition) -> Definition | None:
        """A function or class with its body."""
        whole = module.outline.whole(node) if module.outline else None
        self.note_unparsed(module, node)
        return whole

    def note_unparsed(self, module: Module, node: Definition | None = None) -> None:
        if module.outline and (doubt := module.outline.doubts.get(node)):
            self.state.trace.noted.add(Caveat(module.path, f"the source {doubt}"))
            self.lapse(Unseen.CODE, doubt, place=(module, node))
