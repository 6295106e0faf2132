"""An entry point: a file, as it is really loaded."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load
from gpuprobe.model.build import NativeFile
from gpuprobe.model.importance import Answer, Importance


class EntryKind(StrEnum):
    """How a file comes to be loaded."""

    EXTENSION = "extension module"
    PROGRAM = "program"
    LIBRARY = "library"


@dataclass(frozen=True, eq=False, repr=False)
class EntryPoint:
    """A file that is run, imported or opened with `dlopen`, and the outcome of loading it."""

    path: str
    site: str | None
    kind: EntryKind
    load: Load
    before: Process | None
    """The process that opens it; None for a program."""
    answer: Answer | None = None
    """Its importance, where `resolve` had to decide that, as for every entry point that fails.
    A file that loads in a Python package needs no decision: ask `Resolution.importance`."""
    imports: tuple[str, ...] = ()
    """The modules whose import was traced to find it."""
    given: bool = False
    """It was named on the command line."""
    out_of_order: bool = False
    """It loads alone, and fails after what its package loads first."""
    after: str = ""
    """It fails alone, and loads once this other package of its distribution is imported."""
    feature: str | None = None
    """What it is for, where native code opens it by name."""
    back_end: bool = False
    """It is what makes its package use the GPU."""

    @cached_property
    def package(self) -> str | None:
        return NativeFile(self.path, self.site).package

    @property
    def unused(self) -> bool:
        """True if `resolve` decided that nothing loads it."""
        return self.answer is not None and self.answer.level is Importance.UNUSED
