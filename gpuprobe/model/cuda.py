"""What a build asks of a driver and a GPU, as plain values that hold for any host."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from typing import NamedTuple

from gpuprobe.model.importance import Importance
from gpuprobe.model.rocm import AmdCode
from gpuprobe.model.version import Version

CUDNN, NCCL = "cuDNN", "NCCL"
"""The components whose versions are judged."""


class Flavour(StrEnum):
    """The GPU platform that a package was built for, or none."""

    CUDA = "cuda"
    ROCM = "rocm"
    CPU = "cpu"

    @property
    def label(self) -> str:
        return "ROCm" if self is Flavour.ROCM else self.upper()

    def at(self, version: Version | None) -> str:
        """One release by name: "CUDA 12.8"."""
        return f"{self.label} {version}" if version else self.label


class Arch(NamedTuple):
    """A target of nvcc: machine code (SASS) for one GPU generation, or PTX."""

    number: int
    """Major * 10 + minor."""
    suffix: str = ""
    """`a` for that GPU alone, `f` for its family."""
    ptx: bool = False

    def __str__(self) -> str:
        return f"{'compute' if self.ptx else 'sm'}_{self.number}{self.suffix}"


def arch_names(archs: Iterable[Arch]) -> list[str]:
    """Machine code first, oldest first."""
    return [str(each) for each in sorted(set(archs), key=lambda each: (each.ptx, each))]


class Target(NamedTuple):
    """One form in which a source file's kernels are present."""

    arch: Arch
    isa: Version | None = None
    """The version of PTX, where it is PTX."""
    zstd: bool = False


class Containers(NamedTuple):
    """The containers of a fat binary, one for each source file, that have the same targets."""

    targets: tuple[Target, ...]
    number: int


class GpuCode(NamedTuple):
    """The kernels of one file."""

    file: str
    package: str
    standing: Importance
    containers: tuple[Containers, ...]
    """Without those that hold no kernel."""
    toolkit: Version | None = None
    unlinked: tuple[Arch, ...] = ()
    """Code that has to be linked before it runs: relocatable PTX, and LTO IR."""
    inherited: bool = False
    """It belongs to a Python package that the build depends on, not to the build."""
    feature: str | None = None
    """What it is for, where a framework opens it only once that is used."""

    @property
    def total(self) -> int:
        return sum(each.number for each in self.containers)

    def counts(self) -> Counter[Arch]:
        """How many containers have each architecture."""
        counts: Counter[Arch] = Counter()
        for targets, number in self.containers:
            counts.update(dict.fromkeys((target.arch for target in targets), number))
        return counts

    def common(self) -> set[Arch]:
        """The architectures that every container has."""
        return {arch for arch, count in self.counts().items() if count == self.total}

    def architectures(self) -> list[str]:
        """What it was built for. A few tuned kernels add more, which would overstate it."""
        return arch_names(self.common() or self.counts())


class Cause(StrEnum):
    """What in a file sets its minimum driver."""

    RUNTIME = "runtime"
    """The CUDA runtime, which takes any driver of its major from CUDA 11 on."""
    ZSTD = "zstd"
    PTX = "ptx"
    """The file has no machine code, so that the driver must compile its PTX on any GPU."""
    FUNCTION = "function"
    """It links functions that older drivers do not export."""


class DriverNeed(NamedTuple):
    """The oldest driver that one file works with, and why."""

    file: str
    package: str
    standing: Importance
    cause: Cause
    cuda: Version
    """Spelled "12" where only the major is known."""
    minimum: Version | None
    """None where `cuda`, or a function, is newer than the tables."""
    functions: tuple[str, ...] = ()
    """The driver's functions that came with `cuda`."""
    lazy: bool = False
    """They are bound at their first call, so that the file loads without them."""


class NvidiaLibrary(NamedTuple):
    """A library of NVIDIA's that the build uses, and that does not run on every GPU."""

    name: str
    """The product: cuDNN."""
    version: Version | None
    """Spelled "9" where only the major is known."""
    file: str
    """The library; or what needs it, where it is not at hand."""
    package: str
    """The one that uses it."""
    standing: Importance
    code: GpuCode | None = None
    """Only for a library that distributions compile for their own choice of GPUs."""


class Platform(NamedTuple):
    """What one package was built for."""

    flavour: Flavour
    version: Version | None
    """Of CUDA or ROCm, spelled "12" where only the major is known."""
    file: str
    package: str
    amd_targets: tuple[str, ...] = ()
    inherited: bool = False
    """It is a Python package that the build depends on."""

    def __str__(self) -> str:
        return self.flavour.at(self.version)


class Component(NamedTuple):
    """One of NVIDIA's libraries, as one file uses it."""

    name: str
    """cuDNN or NCCL."""
    user: str
    built: Version | None
    """The version that `user` was built against."""
    loaded: Version | None
    file: str | None
    """The library that would load."""

    @property
    def outdated(self) -> bool:
        """Whether what loads is of an older release. Patch levels are interchangeable."""
        built, loaded = self.built, self.loaded
        return bool(built and loaded and (loaded.major, loaded.minor) < (built.major, built.minor))


class CudaNeeds(NamedTuple):
    """All that a build needs of a driver and a GPU."""

    platforms: tuple[Platform, ...] = ()
    """The build's own packages first, those with the most GPU code first."""
    drivers: tuple[DriverNeed, ...] = ()
    code: tuple[GpuCode, ...] = ()
    """In the same order."""
    components: tuple[Component, ...] = ()
    unread: tuple[tuple[str, str], ...] = ()
    """Files whose GPU code could not be read, each with the reason."""
    libraries: tuple[NvidiaLibrary, ...] = ()
    amd_code: tuple[AmdCode, ...] = ()
    """In the order of `code`, and then that of ROCm's own libraries."""

    @property
    def platform(self) -> Platform | None:
        """The build's main GPU platform. None for a build that uses no GPU."""
        return next((each for each in self.platforms if each.flavour is not Flavour.CPU), None)

    @property
    def flavour(self) -> Flavour:
        return self.platform.flavour if self.platform else Flavour.CPU

    def only_for(self, flavour: Flavour) -> list[Platform]:
        """The packages that are built for one vendor, and have no files for the other."""
        others = {p.package for p in self.platforms if p.flavour not in (flavour, Flavour.CPU)}
        return [p for p in self.platforms if p.flavour is flavour and p.package not in others]

    @property
    def uses_cuda(self) -> bool:
        """In a ROCm build, a package with files for both vendors does not count."""
        return self.flavour is Flavour.CUDA or bool(self.only_for(Flavour.CUDA))

    @property
    def uses_rocm(self) -> bool:
        return self.flavour is Flavour.ROCM or bool(self.only_for(Flavour.ROCM))

    @property
    def main_code(self) -> tuple[GpuCode, ...]:
        """The GPU code of the main libraries and the extensions."""
        return tuple(each for each in self.code if each.standing is not Importance.SECONDARY)

    @property
    def main_amd_code(self) -> tuple[AmdCode, ...]:
        return tuple(each for each in self.amd_code if each.standing is not Importance.SECONDARY)

    @property
    def driver(self) -> DriverNeed | None:
        """The need that sets the oldest driver on which the build works."""
        known = [each for each in self.drivers if each.minimum]
        if required := [each for each in known if each.standing is Importance.REQUIRED]:
            return max(required, key=lambda each: each.minimum or ())
        # Any one of the optional files will do, with all that it needs.
        by_file = {each.file: each for each in sorted(known, key=lambda each: each.minimum or ())}
        return min(by_file.values(), key=lambda each: each.minimum or (), default=None)

    def summary(self, on_amd: bool = False) -> str:
        """What the build is: "CUDA 13.0, sm_75 sm_80, driver 580 or newer", or "CPU only (jax)".

        `on_amd` chooses the ROCm side of one that has files for both vendors.
        """
        cpu = ", ".join(each.package for each in self.platforms if each.flavour is Flavour.CPU)
        cpu = cpu and f"CPU only ({cpu})"
        if self.platform is None:
            return cpu
        platform = self.platform
        if on_amd and not self.only_for(Flavour.CUDA):
            platform = next((p for p in self.platforms if p.flavour is Flavour.ROCM), platform)
        parts = [str(platform), " ".join(platform.amd_targets)]
        if platform.flavour is Flavour.CUDA:
            parts += [" ".join(code.architectures()) for code in self.main_code[:1]]
            parts += [f"driver {self.driver.minimum} or newer"] if self.driver else []
        return "; ".join(filter(None, (", ".join(filter(None, parts)), cpu)))
