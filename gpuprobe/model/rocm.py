"""AMD's GPUs, and the code that a build has for them.

A target is a processor with the features that are stated of it: "gfx90a:sramecc+:xnack-".
"""

from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from gpuprobe.model.importance import Importance

PROCESSOR = r"gfx[0-9]{1,3}[0-9a-f]{2}"
GENERIC = r"gfx[0-9]{1,2}(?:-[0-9]{1,2})?-generic"
FEATURES = r"(?::sramecc[+-])?(?::xnack[+-])?"
SPIRV = "amdgcnspirv"
"""Code that the runtime compiles for whichever GPU it finds."""
TARGET = rf"(?:{GENERIC}|{PROCESSOR}|{SPIRV}){FEATURES}"
KFD = "/dev/kfd"


class AmdGpu(NamedTuple):
    """An AMD GPU."""

    name: str
    target: str | None = None
    memory: int | None = None
    """In bytes."""
    node: int | None = None
    """Its number in the kernel's topology. None for a GPU that was named and not probed."""


class ClosedDevice(NamedTuple):
    """A device file that ROCm needs, and that this process cannot open."""

    path: str
    error: int
    """The errno."""
    group: str = ""
    """The name of the group that may open it, where that has one."""
    group_id: int | None = None
    """None where joining its group would not help."""


class Store(StrEnum):
    """Where a library's kernels are kept."""

    BUNDLES = "bundles"
    KPACK = "kpack"
    TENSILE = "tensile"
    """rocBLAS's and hipBLASLt's files for each processor."""


class Bundles(NamedTuple):
    """The offload bundles of a library, one for each source file, that have the same targets."""

    targets: tuple[str, ...]
    number: int


class AmdCode(NamedTuple):
    """The kernels of one file, in one store."""

    file: str
    package: str
    standing: Importance
    bundles: tuple[Bundles, ...]
    """The commonest first."""
    store: Store = Store.BUNDLES
    place: str = ""
    """Where kernels that are not in the file are looked for."""
    archives: tuple[str, ...] = ()
    """The targets that some kpack archive claims, whether or not it has this file's kernels."""
    library: str = ""
    """The stem of its name, for one of ROCm's own: librocblas."""
    distribution: bool = False
    """It runs with a ROCm that nixpkgs or a Linux distribution has built."""
    feature: str | None = None
    """What it is for, where a framework opens it only once that is used."""

    @property
    def total(self) -> int:
        return sum(each.number for each in self.bundles)

    def architectures(self) -> list[str]:
        """What most of it was built for. A few tuned kernels have lists of their own."""
        return target_names(self.bundles[0].targets)

    def all_architectures(self) -> list[str]:
        return target_names(target for each in self.bundles for target in each.targets)


def processor(target: str) -> str:
    return target.partition(":")[0]


def target_names(targets: Iterable[str]) -> list[str]:
    """Oldest first, and then the generic ones."""
    return sorted(set(targets), key=lambda each: (len(processor(each)), each))
