"""What a build needs of a CPU, as plain values that hold for any host."""

from collections.abc import Set
from enum import StrEnum
from typing import NamedTuple

from gpuprobe.model.build import Installer
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.host import AARCH64, X86_64
from gpuprobe.model.importance import Importance


class Basis(StrEnum):
    """How a need is known, the surest first."""

    MUST = "must"
    """Every path through loading meets such an instruction."""
    DECLARED = "declared"
    """The file's ISA note, which glibc enforces."""
    FLOOR = "floor"
    """A maintainer's word: `--min-cpu`, or the floor that a Nix output records."""
    SHARE = "share"
    """Nearly all of the file's code is compiled for it."""
    MAY = "may"
    """Loading can reach such an instruction, and no test of the CPU was seen on the way."""

    @property
    def certain(self) -> bool:
        return self not in (Basis.SHARE, Basis.MAY)


class CpuNeed(NamedTuple):
    """CPU features that one file needs, with the evidence."""

    basis: Basis
    features: tuple[str, ...]
    """All are needed; but one is enough under MUST, where each blocks another path."""
    file: str
    use: Importance = Importance.REQUIRED
    package: str = ""
    """What brings the file, with its version: "numpy 2.4.6"."""
    installer: Installer = Installer.UNKNOWN
    chain: tuple[str, ...] = ()
    """What loads it: ("import torch", "import numpy", "numpy/_core/_multiarray_umath.so")."""
    instruction: str = ""
    function: str = ""
    address: int | None = None
    root: str = ""
    """The kind of function in which the path starts: "constructor"."""
    raises: bool = False
    """It tests the CPU itself, and may fail with an exception rather than a signal."""
    remark: str = ""
    """The figures of a share, who set a floor, or a variant's baseline sibling."""

    @property
    def fatal(self) -> bool:
        """True if the build fails without it. No `try` catches SIGILL, but the loader's refusal
        of a declared level is an exception."""
        signals = self.basis is Basis.MUST and not self.raises
        return self.use is Importance.REQUIRED or (self.use is Importance.ATTEMPTED and signals)

    def unmet(self, has: Set[str]) -> tuple[str, ...]:
        """What a CPU with these features lacks for it; nothing where it is enough."""
        lacks = tuple(each for each in self.features if each not in has)
        return () if self.basis is Basis.MUST and lacks != self.features else lacks


class CpuFacts(NamedTuple):
    """All that the `cpu-level` rule is told of a build."""

    needs: tuple[CpuNeed, ...] = ()
    """Those that the host lacks features for: with a baseline host, all of them."""
    not_checked: tuple[NotChecked, ...] = ()
    openblas: str | None = None
    """A copy of OpenBLAS that the build loads."""
    native: bool = False
    """The build has code of this architecture."""
    arm: bool = False
    """The architecture is AArch64, and not x86-64."""

    @property
    def machine(self) -> str:
        return AARCH64 if self.arm else X86_64
