"""The way into the evaluator."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from gpuprobe.loader.process import Process
from gpuprobe.pyimport import calls, expressions, imports, native, statements
from gpuprobe.pyimport import startup as site
from gpuprobe.pyimport.budget import ExhaustedError, with_one_stack_block
from gpuprobe.pyimport.context import Context, Execution, Reach
from gpuprobe.pyimport.effects import Effects
from gpuprobe.pyimport.lapses import Lapses
from gpuprobe.pyimport.state import Dependency, Startup, State
from gpuprobe.pyimport.trace import EXHAUSTED, Trace
from gpuprobe.pyimport.values import UNKNOWN, Class, Frame, Function, Items, Module

if TYPE_CHECKING:
    from gpuprobe.pyimport.version_guards import VersionGuard


class Importer:
    """Follows imports in one modelled Python process. `dependencies` is a cache to share."""

    def __init__(
        self,
        effects: Effects,
        startup: Startup,
        process: Process,
        dependencies: dict[Hashable, Dependency],
    ) -> None:
        outside = tuple(site for site in startup.sites if not f"{site}/".startswith(effects.own))
        trace, path = Trace(Module(""), process), Items(startup.sites, exact=False)
        environment = startup.environment
        self._state = State(effects, startup, dependencies, outside, trace, path, {**environment})
        self._forked = False
        with self._evaluating(trace.root) as at:
            site.run(at)

    @cached_property
    def lapses(self) -> Lapses:
        """For when it has followed all that it will."""
        return Lapses(self._state)

    @property
    def trace(self) -> Trace:
        return self._state.trace

    @with_one_stack_block
    def follow(self, names: Iterable[str], enough: Callable[[Trace], bool] | None = None) -> Trace:
        """Import these in order. `enough` is asked after each load, and may end it early."""
        self._state.enough = enough
        with self._evaluating(self.trace.root) as at:
            for name in names:
                found, (parent, _, last) = imports.import_name(at, name), name.rpartition(".")
                if type(found) is not Module and parent in self._state.modules:
                    imports.attribute(at, self._state.modules[parent], last)
        return self.trace

    @with_one_stack_block
    def version_guard(self, name: str, versions: Mapping[str, str]) -> VersionGuard | None:
        """Import a package, until it refuses one of these installed versions."""
        from gpuprobe.pyimport.version_guards import find_guard

        self._state.dependencies = {}  # What is followed this closely is not for sharing.
        with self._evaluating(self.trace.root) as at:
            return next(find_guard(at, name, versions), None)
        return None

    @with_one_stack_block
    def follow_functions(self, name: str, word: str) -> None:
        """Call those of an imported module's functions and methods that mention `word`."""
        module = self._state.modules.get(name)
        if module is None or (outline := module.outline) is None:
            return
        with self._evaluating(module) as at:
            for value in list(at.locals.values()):
                if isinstance(value, Function | Class) and outline.mentions(value.node, word):
                    for function in calls.methods(at, value) if type(value) is Class else [value]:
                        at.perhaps(calls.follow, calls.Call(function, [], {"": UNKNOWN}))

    def before(self, package: str) -> Importer:
        """A fork in which a package is still to be imported, and what it imports mostly is. The
        modules that may hand it a version are also to come, for `version_guard` to follow."""
        fork = self.fork()
        state = fork._state
        pending = [each for each in state.modules.values() if each.top == package]
        seen = set(pending)
        while pending:
            module = pending.pop()
            if module.top == package or (module.outline and module.outline.may_give_version):
                state.modules.pop(module.name, None)
                pending += module.imports.keys() - seen
                seen.update(module.imports)
        own = [each for each in self.trace.attempts if each.module.top == package]
        state.trace.process, state.broken = own[0].before if own else self.trace.process, {}
        return fork

    def fork(self) -> Importer:
        """One that goes on from here and leaves this one as it is. This one can only fork again."""
        fork = object.__new__(Importer)
        fork._state, fork._forked, self._forked = self._state.fork(), False, True
        return fork

    @contextmanager
    def _evaluating(self, module: Module) -> Iterator[Context]:
        assert not self._forked, "its forks rely on its variables"
        state, trace = self._state, self.trace
        start = Execution(trace.root, trace.root), Frame(module, None, {}), Reach(True)
        try:
            yield Context(expressions.READERS, statements.RUNNERS, state, *start)
        except native.Stopped:
            trace.stopped = True
        except (ExhaustedError, RecursionError):
            trace.noted.add(EXHAUSTED)
        except KeyboardInterrupt:
            state.budget.cancel()  # The evaluator may be on another thread's stack.
            raise
