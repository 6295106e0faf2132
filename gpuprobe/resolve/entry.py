"""An entry point: a file, as it is really loaded."""

from __future__ import annotations

from enum import StrEnum

from gpuprobe.loader.process import Process
from gpuprobe.loader.records import Load
from gpuprobe.model.build import NativeFile
from gpuprobe.model.importance import Answer


class EntryKind(StrEnum):
    """How a file comes to be loaded."""

    EXTENSION = "extension module"
    PROGRAM = "program"
    LIBRARY = "library"


class EntryPoint:
    def __init__(
        self,
        file: NativeFile,
        kind: EntryKind,
        load: Load,
        before: Process | None,
        role: Answer | None = None,
    ) -> None:
        self.path, self.site, self.package = file.path, file.site, file.package
        self.kind = kind
        self.load = load
        self.before = before
        """The process that opens it; None for a program."""
        self.role = role
        """None until its package's sources have been followed: ask `Resolution.role`."""
        self.given = False
        """It was named on the command line."""
        self.out_of_order = False
        """It loads alone, and fails after what its package loads first."""
        self.feature: str | None = None
        """What it is for, where native code opens it by name."""
        self.back_end = False
        """It is what makes its package use the GPU."""

    def __repr__(self) -> str:
        return f"Entry({self.path!r})"
