"""What builds need of any host, as plain values. Files are named from their build."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from gpuprobe.model.cpu import CpuFacts
from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.finding import Finding, NotChecked
from gpuprobe.model.problems import Use


class LibraryNeed(NamedTuple):
    """A library from outside the build, with the most important file that needs it."""

    name: str
    """A SONAME, a pattern of SONAMEs, or an absolute path."""
    nodes: tuple[str, ...]
    """The version nodes that no more important file needs."""
    use: Use
    folders: tuple[str, ...] = ()
    """The host's folders that the file's own search path names."""
    copy: str | None = None
    """The build has a file of that name, where the search does not look."""
    for_python: bool = False
    """Only the interpreter needs it."""


class TaggedModules(NamedTuple):
    """Extension modules of one package, that only some Pythons import."""

    suffixes: tuple[str, ...]
    """Each module has a file with each: ".cpython-312-x86_64-linux-gnu.so"."""
    use: Use


class Wheel(NamedTuple):
    """The wheel that a build is, by whose tags pip takes or refuses it."""

    name: str
    python_known: bool
    """Its tags have been held against an interpreter already."""


class When(StrEnum):
    """The kind of host that a stored finding holds on."""

    ALWAYS = "always"
    NO_DRIVER = "no-driver"
    DRIVER_ON_PATH = "driver-on-path"
    """The driver is wherever the build looks for it."""
    DRIVER_IN_CACHE = "driver-in-cache"
    DRIVER_ON_NIXOS = "driver-on-nixos"
    DRIVER_ELSEWHERE = "driver-elsewhere"
    DRIVER_LACKS_LIBRARY = "driver-lacks-library"
    """The driver is installed without the library that the finding is about."""
    NO_EXECUTABLE_STACK = "no-executable-stack"
    PAGES_UNKNOWN = "pages-unknown"
    PAGES_16K = "pages-16k"
    PAGES_64K = "pages-64k"


class GlibcAge(StrEnum):
    """A host's glibc, by the alignment that its loader demands of a segment."""

    UNKNOWN = "unknown"
    BEFORE_2_35 = "before-2.35"
    FROM_2_35 = "from-2.35"


class Known(NamedTuple):
    """A finding that is stored as finished text, with the hosts that it holds on."""

    when: When
    finding: Finding
    glibc: GlibcAge | None = None
    """Only where the finding turns on it."""


class BuildNeeds(NamedTuple):
    """One build's needs: all that a check of it takes, without its files."""

    architecture: str | None = None
    """As `uname -m` prints it. None for a build with no native code."""
    first: Use | None = None
    """The entry point that matters most."""
    files: int = 0
    cpu: CpuFacts = CpuFacts()
    libraries: tuple[LibraryNeed, ...] = ()
    cuda: CudaNeeds = CudaNeeds()
    driver_users: tuple[str, ...] = ()
    """The files that load one of the driver's libraries."""
    own_driver: bool = False
    """It brings a libcuda of its own."""
    known: tuple[Known, ...] = ()
    not_checked: tuple[NotChecked, ...] = ()
    modules: tuple[TaggedModules, ...] = ()
    """Only where no interpreter was known."""
    wheel: Wheel | None = None


class Floor(NamedTuple):
    """The lowest level or version of one thing that a host may have."""

    value: str
    file: str
    """The file that sets it."""


class GpuArchitectures(NamedTuple):
    """The GPU targets that one package has code for."""

    package: str
    names: tuple[str, ...]
    file: str


class OutsideLibrary(NamedTuple):
    """A library that the host must supply."""

    name: str
    required: bool
    file: str
    versions: tuple[str, ...] = ()
    """The newest node of each family."""


@dataclass(frozen=True)
class Requirements:
    """The least that a host needs to run all of `builds`. None is no need."""

    architecture: Floor | None = None
    cpu: Floor | None = None
    """A level: "x86-64-v2"."""
    cpu_features: tuple[Floor, ...] = ()
    """Those that belong to no level."""
    cpu_advised: Floor | None = None
    """A higher level, that an optional part needs."""
    glibc: Floor | None = None
    glibc_without_python: Floor | None = None
    """Where the interpreter sets `glibc`: the floor that its packages have with any other."""
    libstdcxx: Floor | None = None
    """A version node: "GLIBCXX_3.4.30"."""
    cxxabi: Floor | None = None
    cuda: Floor | None = None
    rocm: Floor | None = None
    driver: Floor | None = None
    gpu_architectures: tuple[GpuArchitectures, ...] = ()
    libraries: tuple[OutsideLibrary, ...] = ()
    require_gpu: bool = False
    builds: tuple[BuildNeeds, ...] = ()
    page_size: Floor | None = None
    """No floor but a ceiling, in bytes: with larger pages a required file fails."""

    @property
    def not_checked(self) -> tuple[NotChecked, ...]:
        gaps = (gap for each in self.builds for gap in (*each.not_checked, *each.cpu.not_checked))
        return tuple(dict.fromkeys(gaps))

    @property
    def defects(self) -> tuple[Finding, ...]:
        """The errors that no host can mend."""
        known = (each for build in self.builds for each in build.known)
        return tuple(f for when, f, _ in known if when is When.ALWAYS and f.severity.rank == 0)
