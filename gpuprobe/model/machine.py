"""This machine in full, as `gpuprobe host` shows it. Builds are held against its `host` alone."""

from typing import NamedTuple

from gpuprobe.model.driver_stack import DriverFile, DriverStack, PciGpu
from gpuprobe.model.host import Host
from gpuprobe.model.version import Version


class Run(NamedTuple):
    """What a program did when it was asked for its version."""

    failure: str | None
    """Completes "the program ...": "exits with status 1"."""
    output: str = ""
    errors: str = ""


class Toolkit(NamedTuple):
    """A CUDA toolkit that is installed on this machine."""

    folder: str
    chosen_by: str
    """`--toolkit`, a variable's name, `PATH`, or "" for one that is merely installed."""
    version: Version | None = None
    nvcc: str | None = None
    nvcc_run: Run | None = None
    """Only the chosen toolkit's nvcc is run."""
    lacks: tuple[str, ...] = ()
    """The parts that are not in `folder`, as with a toolkit that is split into packages."""
    newest_gcc: int | None = None
    newest_clang: int | None = None
    limits_from: str | None = None
    """The header that states the two limits. None where they come from gpuprobe's table."""
    empty: bool = False
    """`folder` holds no part of a toolkit, or is not there."""


class Compiler(NamedTuple):
    """The C++ compiler that nvcc would use."""

    command: str
    chosen_by: str
    """A variable's name, or `PATH`."""
    path: str | None = None
    """None where there is no such program."""
    family: str | None = None
    """gcc or clang."""
    version: Version | None = None
    failure: str | None = None
    unsupported_allowed: bool = False
    """nvcc's flags in the environment hold -allow-unsupported-compiler."""


class Machine(NamedTuple):
    """This machine's hardware, driver and build tools."""

    host: Host
    """With `libraries`, as a profile has it."""
    stack: DriverStack
    link_names: tuple[DriverFile, ...] = ()
    """The copies of plain libcuda.so: the linker's name for it, which some programs open."""
    system: str | None = None
    """The distribution: "Debian GNU/Linux 12 (bookworm)"."""
    kernel: str | None = None
    cores: int | None = None
    memory: int | None = None
    toolkits: tuple[Toolkit, ...] = ()
    compiler: Compiler | None = None
    kvm: bool = False
    idle_amd_gpus: tuple[PciGpu, ...] = ()
    """AMD's accelerators on the PCI bus, where the kernel offers none of them to ROCm."""

    @property
    def toolkit(self) -> Toolkit | None:
        """The one that a build would use."""
        return next((each for each in self.toolkits if each.chosen_by), None)


class Launch(NamedTuple):
    """The smoke test on one GPU, or its start where `gpu` is None."""

    gpu: int | None
    name: str = ""
    failure: str | None = None
    """What went wrong, in words. None where the kernel gave the right result."""
    error: int | None = None
    """The driver's number for it."""
    error_name: str | None = None
    meaning: str | None = None
    fix: str | None = None


class SmokeTest(NamedTuple):
    """The result of running a small kernel on each GPU."""

    library: str | None
    """The libcuda.so.1 that was used."""
    launches: tuple[Launch, ...]
