"""What the loader did: link maps, searches and failures."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from gpuprobe.elf.errors import Defect
from gpuprobe.elf.file import ElfFile


class Via(StrEnum):
    """The rule that led to a file."""

    PATH = "path"
    INTERPRETER = "PT_INTERP"
    PRELOAD = "LD_PRELOAD"
    RPATH = "RPATH"
    LIBRARY_PATH = "LD_LIBRARY_PATH"
    RUNPATH = "RUNPATH"
    CACHE = "ld.so.cache"
    DEFAULT = "default folder"
    LOADED = "already loaded"
    PROFILE = "host profile"
    DRIVER = "driver"


class Place(NamedTuple):
    """Somewhere that a search looked."""

    folder: str
    via: Via


class Assumed(NamedTuple):
    """A library that a host is said to have, with no file to read."""

    name: str
    nodes: frozenset[str] | None
    """Its version nodes; None where they are not known."""
    driver: bool = False
    """It comes with the host's driver."""
    guessed: bool = False
    """Nothing says whether the host has it: it is not checked."""


class Loaded:
    """A library or program in a link map. Equal only to itself."""

    __slots__ = ("content", "elf", "name", "origin", "parent", "path", "rpaths", "stand_in", "via")

    def __init__(
        self,
        name: str,
        path: str,
        content: ElfFile | Assumed,
        via: Via,
        parent: Loaded | None,
        origin: str | None = None,
    ) -> None:
        self.name = name
        """What was asked for: a DT_NEEDED entry or the argument of `dlopen`."""
        self.path = path
        """As opened."""
        self.content = content
        self.elf = elf = content if isinstance(content, ElfFile) else None
        self.stand_in = content if isinstance(content, Assumed) else None
        self.via = via
        self.parent = parent
        """What first asked for it."""
        self.origin = origin or sys.intern(path.rpartition("/")[0]) or "/"
        """What `$ORIGIN` means in it."""
        self.rpaths: tuple[str, ...] = parent.rpaths if parent else ()
        """Equal for files that inherit the same folders: each RPATH, and then its origin."""
        if (
            elf
            and elf.rpath
            and elf.runpath is None
            and self.rpaths[:2] != (elf.rpath, self.origin)
        ):
            self.rpaths = (elf.rpath, self.origin, *self.rpaths)

    def lineage(self) -> Iterator[Loaded]:
        """Itself, what loaded it, and so on up to the file that was opened."""
        loaded: Loaded | None = self
        while loaded:
            yield loaded
            loaded = loaded.parent

    def __repr__(self) -> str:
        return f"Loaded({self.path!r}, via {self.via})"


class Found(NamedTuple):
    """The library that a search ended at."""

    path: str
    content: ElfFile | Assumed
    via: Via


class Missing(NamedTuple):
    """No search found the library."""

    requester: Loaded | None
    name: str
    searched: tuple[Place, ...]
    passed_over: tuple[tuple[str, str], ...] = ()
    """Files of that name for another architecture, each with its architecture."""
    driver: bool = False
    """The library comes with the host's driver."""


class Refused(NamedTuple):
    """The search ended at a file that the loader does not accept."""

    requester: Loaded | None
    name: str
    path: str
    defect: Defect
    reason: str
    via: Via = Via.PATH


class WrongArchitecture(NamedTuple):
    """The file that was opened is for another machine."""

    requester: Loaded | None
    path: str
    found: str
    wanted: str


class OtherPython(NamedTuple):
    """The interpreter never hands the file to the loader: its name is for another Python."""

    requester: None
    path: str
    suffixes: tuple[str, ...]


class ExecutableStack(NamedTuple):
    """The library asks for an executable stack, which this glibc's `dlopen` refuses."""

    requester: Loaded


class MissingVersion(NamedTuple):
    """Version nodes that a file needs and its library lacks."""

    requester: Loaded
    library: Loaded
    nodes: tuple[str, ...]


class Reference(NamedTuple):
    """A symbol that a file needs, with its version node."""

    name: bytes
    node: str | None


class Undefined(NamedTuple):
    """Symbols of one file that nothing in its scope defines."""

    requester: Loaded
    immediate: tuple[Reference, ...]
    lazy: tuple[Reference, ...]
    """Functions that fail only when they are called."""


Failure = (
    Missing
    | Refused
    | WrongArchitecture
    | OtherPython
    | ExecutableStack
    | MissingVersion
    | Undefined
)


class Load(NamedTuple):
    """The start of a program, or one `dlopen`."""

    root: Loaded | None
    """None where the file itself was refused."""
    link_map: tuple[Loaded, ...]
    """The root and all that it needs, breadth first, with those that were loaded before."""
    scope: tuple[Loaded, ...]
    """Where its symbols are looked up, in order: the global scope, then `link_map`."""
    edges: dict[Loaded, dict[str, Loaded]]
    """For each file in the process, what each of its DT_NEEDED names led to."""
    failures: tuple[Failure, ...]
    lazy: bool = False

    @property
    def fails(self) -> bool:
        """Whether the real loader would refuse, which it does not for a lazily bound call."""
        return any(not isinstance(each, Undefined) or each.immediate for each in self.failures)
