"""What a walk finds in one file."""

from __future__ import annotations

from typing import NamedTuple

from gpuprobe.cpu.roots import RootKind
from gpuprobe.model.cpu import Basis


class Evidence(NamedTuple):
    basis: Basis
    features: tuple[str, ...]
    holder: int | None = None
    """Where the instruction is in a library that the file calls: its place in the file's scope."""
    address: int | None = None
    root: RootKind | None = None
    raises: bool = False
    remark: str = ""


class Walked(NamedTuple):
    """Plain values, so that another process can deliver them."""

    evidence: tuple[Evidence, ...] = ()
    partial: bool = False
    """A cap was hit."""
    met: frozenset[str] = frozenset()
    """The features that it came upon. CPUs that agree in these get the same result."""
    unread: str = ""
    """Why the file could not be walked: "is damaged: ..."."""

    def joined(self, other: Walked) -> Walked:
        partial = self.partial or other.partial
        return Walked(self.evidence + other.evidence, partial, self.met | other.met)
