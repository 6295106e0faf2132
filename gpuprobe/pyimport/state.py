"""All that changes as an import is followed."""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from gpuprobe.loader.process import Process
from gpuprobe.model.importance import Caveat
from gpuprobe.pyimport.budget import Budget
from gpuprobe.pyimport.effects import RTLD_NOW, Effects, Opened
from gpuprobe.pyimport.heap import Heap
from gpuprobe.pyimport.trace import Attempt, Lapse, Place, Trace
from gpuprobe.pyimport.values import Items, Module, Names


class Startup(NamedTuple):
    """The Python process before it imports anything."""

    version: tuple[int, int] | None
    machine: str
    environment: Mapping[str, str]
    sites: Sequence[str]
    readable: Sequence[str]
    """The build's folders: what lies elsewhere is unknown, not looked at."""
    site_packages: Sequence[str] = ()
    """The folders whose `.pth` files are read."""
    prefix: str | None = None
    stdlib: str | None = None
    base_prefix: str | None = None


class Dependency(NamedTuple):
    """What importing a package from outside the build did, for other builds to reuse."""

    modules: dict[str, Module]
    variables: dict[Module, Names]
    attempts: tuple[Attempt, ...]
    caveats: frozenset[Caveat]
    process: Process
    flags: int
    lapses: tuple[Lapse, ...]


@dataclass
class State:
    """The modelled Python process, and the trace of how it came to be so."""

    effects: Effects
    startup: Startup
    dependencies: dict[Hashable, Dependency]
    """A cache that many states share."""
    history: Hashable
    """The steps so far that decide what importing a dependency does."""
    trace: Trace
    path: Items
    environment: Names
    heap: Heap = field(default_factory=Heap)
    modules: dict[str, Module] = field(default_factory=dict)
    replaced: set[str] = field(default_factory=set)
    """Names that the source has put in `sys.modules` itself."""
    flags: int = RTLD_NOW
    broken: dict[str, Opened] = field(default_factory=dict)
    """Files that failed with nothing to catch it. They stay in the process, and fail again."""
    probed: set[str] = field(default_factory=set)
    """The paths whose existence was asked about, and the patterns that were listed."""
    hook: Place | None = None
    """Where a source has last added a way to find modules that is not known."""
    # A fork starts afresh with those below.
    budget: Budget = field(default_factory=Budget, init=False)
    failed_imports: Counter[str] = field(default_factory=Counter, init=False)
    sound_extensions: set[str] = field(default_factory=set, init=False)
    calls: Counter[ast.AST] = field(default_factory=Counter, init=False)
    idle_calls: Counter[ast.AST] = field(default_factory=Counter, init=False)
    """Calls in a row that imported, loaded and returned nothing, as `add_newdoc`'s do."""
    passed_over: set[Hashable] = field(default_factory=set, init=False)
    """The code that already has its lapse."""
    enough: Callable[[Trace], bool] | None = field(default=None, init=False)

    @property
    def sites(self) -> list[str]:
        """What is known of `sys.path`, on which a source may put anything."""
        return [each for each in self.path.values if type(each) is str]

    @property
    def outside_caveats(self) -> frozenset[Caveat]:
        return frozenset(each for each in self.trace.noted if not self.owns(f"{each.path}/"))

    def owns(self, path: str) -> bool:
        return path.startswith(self.effects.own)

    def fork(self) -> State:
        """A state that goes on from this one, with a trace of its own, and never changes it."""
        heap, old = Heap(self.heap), self.trace
        return replace(
            self,
            history=object(),
            trace=Trace(Module(""), old.process, noted=set(old.noted), lapses=list(old.lapses)),
            path=heap.copy(self.path),
            environment=heap.copy(self.environment),
            heap=heap,
            modules=dict(self.modules),
            replaced=set(self.replaced),
            broken=dict(self.broken),
            probed=set(self.probed),
        )
