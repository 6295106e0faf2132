"""What a walk finds in one file."""

from __future__ import annotations

from typing import NamedTuple

from gpuprobe.cpu.roots import RootKind
from gpuprobe.model.cpu import Basis


class Evidence(NamedTuple):
    """One sign that a file needs some CPU features."""

    basis: Basis
    features: tuple[str, ...]
    holder: int | None = None
    """Where the instruction is in a library that the file calls: its place in the file's scope."""
    address: int | None = None
    root: RootKind | None = None
    raises: bool = False
    remark: str = ""


class WalkResult(NamedTuple):
    """What a walk found in one file, as plain values that can be pickled."""

    evidence: tuple[Evidence, ...] = ()
    partial: bool = False
    """Only part of the code was analysed."""
    met: frozenset[str] = frozenset()
    """The features that the walk met. CPUs that agree in these get the same result."""
    unread: str = ""
    """Why the file could not be walked: "is damaged: ..."."""

    def joined(self, other: WalkResult) -> WalkResult:
        partial = self.partial or other.partial
        return WalkResult(self.evidence + other.evidence, partial, self.met | other.met)
