"""How much a file matters to its build."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, StrEnum, auto
from typing import NamedTuple


class Importance(StrEnum):
    """How much a file matters to its build. The greater matters more."""

    REQUIRED = "required"
    ATTEMPTED = "attempted"
    """The import tries it, and survives an exception but not a signal."""
    OPTIONAL = "optional"
    VARIANT = "variant"
    """One of several builds of a thing, of which another loads."""
    SECONDARY = "secondary"
    """GPU code in a supporting library or a plugin, which decides no verdict."""
    UNUSED = "unused"
    """No entry point loads it: a plugin or a test program."""

    @property
    def rank(self) -> int:
        """0 for what matters most."""
        return _RANKS[self]

    def __lt__(self, other: str) -> bool:
        return _RANKS[self] > _RANKS[other]

    def __le__(self, other: str) -> bool:
        return _RANKS[self] >= _RANKS[other]

    def __gt__(self, other: str) -> bool:
        return _RANKS[self] < _RANKS[other]

    def __ge__(self, other: str) -> bool:
        return _RANKS[self] <= _RANKS[other]


_RANKS: dict[str, int] = {each: rank for rank, each in enumerate(Importance)}


class Caveat(NamedTuple):
    """Something that was not read or followed on the way to an answer."""

    path: str
    """The source or folder; empty where it holds for the whole import."""
    reason: str


class Unseen(Enum):
    """What code that was not understood may have done."""

    OPEN = auto()
    """Opened a library, or changed what the loader finds."""
    IMPORT = auto()
    """Imported a module whose name is not known."""
    NAMED_IMPORT = auto()
    TRIED_IMPORT = auto()
    """A named one inside a `try`, which may preload and is not expected to be fatal."""
    CODE = auto()
    """Anything: there is no source to read."""
    NATIVE = auto()
    """Whatever native code does as it is loaded."""
    CATCH = auto()
    RAISE = auto()
    """Raised a caught failure again."""
    SKIP = auto()
    """Not reached the load at all."""


class Doubt(NamedTuple):
    """A place where the tracer lost the thread."""

    kind: Unseen
    path: str
    line: int
    """0 where the file has no source."""
    what: str
    """Completes "the code there ...": "opens a library whose name is computed"."""
    packages: tuple[str, ...] = ()
    """The top-level packages whose files it may be about."""
    names: tuple[str, ...] = ()
    """Where they are known: patterns of the files that it opens, or the modules that it imports."""


class Answer(NamedTuple):
    """How much an entry point matters, with the grounds and the limits of saying so."""

    level: Importance
    chain: tuple[str, ...] = ()
    """What leads to the file: ("import torchvision", "import torch")."""
    lazy: bool = False
    caveats: tuple[Caveat, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    """For a file that fails and is not required: code that may make the import fail with it."""
    excuses: tuple[Doubt, ...] = ()
    """Code that may prevent its failure. In a `Resolution`, only those that really could."""
    undecided: tuple[str, ...] = ()
    """The modules whose real import would settle the doubts."""

    def unproved(self) -> Answer:
        """Nothing but its doubts says that the file is ever loaded."""
        skips = (each._replace(kind=Unseen.SKIP) for each in self.doubts)
        return self._replace(excuses=(*self.excuses, *skips))

    def at_most(self, level: Importance) -> Answer:
        return self._replace(level=min(self.level, level))

    def with_caveats(self, caveats: Iterable[Caveat]) -> Answer:
        return self._replace(caveats=tuple(sorted({*self.caveats, *caveats})))
