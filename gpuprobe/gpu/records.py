"""What loading a build on one host shows of the driver and the toolkit."""

from enum import Enum, auto
from typing import NamedTuple

from gpuprobe.loader.records import Place, Via
from gpuprobe.model.build import Origin
from gpuprobe.model.container import Container
from gpuprobe.model.cuda import CudaNeeds, DriverNeed, Platform
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.version import Version


class Compatibility(NamedTuple):
    """What a libcuda that can run over an older kernel module says of itself."""

    cuda: Version | None
    branches: tuple[int, ...]
    """The kernel modules that it accepts: 535, 570. Jetson's lists none."""


class Reached(Enum):
    """What a search for one of the driver's libraries ends at."""

    DRIVER = auto()
    """The host's own."""
    COPY = auto()
    """A real library, but not the one that the host's driver installed."""
    STUB = auto()
    PLACEHOLDER = auto()
    """A file that the loader refuses, such as an empty mount point."""
    NOTHING = auto()


class DriverConsumer(NamedTuple):
    """A file that needs a library of the driver, or opens it by name."""

    file: str
    """Empty for Python code, which `chain` names."""
    by_name: bool
    secondary: bool = False
    """Nothing in use needs it, so that it decides no verdict."""
    chain: tuple[str, ...] = ()
    nix: bool = False
    loaded_by_other: bool = False
    """Another file in its process finds the driver, which serves it too if that comes first."""
    tried: bool = False
    """Python code that is not shown to fail without it."""


class DriverSearch(NamedTuple):
    """Where the loader's search for a library of the driver ends, and for which files."""

    name: str
    reached: Reached
    consumers: tuple[DriverConsumer, ...]
    """The one that matters most first."""
    path: str = ""
    via: Via | None = None
    built_in: bool = False
    """The build itself leads there, by a search path in its files or its wrappers."""
    searched: tuple[Place, ...] = ()
    reason: str = ""
    """Why a placeholder is refused, or what the driver lacks; completes "it ..."."""
    version: Version | None = None
    compatibility: Compatibility | None = None
    container: Container | None = None
    """The one in which the search is made."""


class Mix(NamedTuple):
    """Toolkits that meet in one process or closure."""

    members: tuple[Platform, ...]
    """One for each toolkit, the first found first, with the package that brings it."""
    process: bool
    """They meet in one process, and not only in a Nix closure."""


class Part(NamedTuple):
    """One file of a component, such as a sub-library of cuDNN."""

    file: str
    version: Version | None
    via: Via | None = None


class Disagreement(NamedTuple):
    """Files of one component that are not from one release."""

    core: Part
    others: tuple[Part, ...]


class CudaFacts(NamedTuple):
    """All that the GPU rules know of one build on one host."""

    needs: CudaNeeds
    searches: tuple[DriverSearch, ...] = ()
    without_driver_path: tuple[DriverConsumer, ...] = ()
    """Files of a Nix output that would not find the driver on NixOS."""
    mixes: tuple[Mix, ...] = ()
    cudnn_parts: tuple[Disagreement, ...] = ()
    nccl_headers: tuple[Disagreement, ...] = ()
    lacking_nccl: frozenset[str] = frozenset()
    """Files with NCCL symbols that nothing defines, which `undefined-symbol` reports."""
    origins: tuple[tuple[str, Origin], ...] = ()
    """Of the components that are older than the build's."""
    opened_from_python: tuple[str, ...] = ()
    """The driver's libraries that Python code opens itself."""
    not_checked: tuple[NotChecked, ...] = ()
    """The caveats of the answers that these facts rest on, beyond the resolution's own."""
    weighed: tuple[DriverNeed, ...] | None = None
    """The needs that were held against the driver, to learn how much of the build to read."""
