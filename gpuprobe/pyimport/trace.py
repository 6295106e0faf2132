"""What following an import found: each attempt to load native code, in order."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load
from gpuprobe.model.importance import Answer, Caveat, Importance, Unseen
from gpuprobe.pyimport.values import Frame, Module

EXHAUSTED = Caveat("", "there is more Python source than gpuprobe follows")


Place = tuple[Module, ast.stmt | None]


class Lapse(NamedTuple):
    """Something that the evaluator did not understand. `lapses` makes a `Doubt` of it."""

    kind: Unseen
    place: Place
    importing: Module
    what: str
    words: tuple[str, ...] = ()
    code: tuple[ast.AST, Frame] | None = None
    """Source that was passed over, and its scope. What it holds decides the kind."""


@dataclass(eq=False)
class Attempt:
    """One `dlopen`, or one import of an extension module."""

    path: str
    """The file, or the bare name where no file was found."""
    load: Load
    before: Process
    module: Module
    """The one being imported."""
    importer: Module
    """The one whose statement it is: `module`, unless that is the extension module itself."""
    chain: tuple[str, ...]
    imported: bool
    """By `import`, not by `ctypes`."""
    sure: bool
    """Whether `module` surely makes it."""
    direct: bool
    """Whether it is outside any function and `try` of `importer`."""
    fatal: bool
    """Whether no `try` swallows its failure."""
    place: Place
    earlier: int
    """How many of the trace's lapses come before it."""
    conditional: bool = False
    """Whether it opens a known library in a branch of an undecided `if`."""
    handlers: tuple[Lapse, ...] = ()
    """Those that may catch its failure, or raise it again."""


@dataclass
class Trace:
    """The attempts that an import makes, and the process that they leave."""

    root: Module
    process: Process
    attempts: list[Attempt] = field(default_factory=list)
    absent: set[str] = field(default_factory=set)
    """Top-level packages that are imported, surely and outside any `try`, and are not there."""
    stopped: bool = False
    """It was ended early, as soon as it had shown what was asked."""
    noted: set[Caveat] = field(default_factory=set)
    lapses: list[Lapse] = field(default_factory=list)
    """In order, with those of the trace that it was forked from."""

    @property
    def caveats(self) -> tuple[Caveat, ...]:
        """What this trace, and the one that it was forked from, did not read or follow."""
        return tuple(sorted(self.noted))

    @property
    def packages(self) -> set[str]:
        """The top-level packages that it may import."""
        seen, pending = {self.root}, [self.root]
        while pending:
            new = pending.pop().imports.keys() - seen
            seen |= new
            pending += new
        return {each.top for each in seen}

    def roles(self, attempts: Iterable[Attempt]) -> dict[Attempt, Answer]:
        reached, pending = {self.root}, [self.root]
        while pending:
            for module, surely in pending.pop().imports.items():
                if surely and module not in reached:
                    reached.add(module)
                    pending.append(module)

        def need(attempt: Attempt) -> Importance:
            if not attempt.sure or attempt.module not in reached:
                return Importance.OPTIONAL
            return Importance.REQUIRED if attempt.fatal else Importance.ATTEMPTED

        return {each: Answer(need(each), each.chain) for each in attempts}
