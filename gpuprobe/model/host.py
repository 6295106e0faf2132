"""A machine that a build is held against. A fact that is None is not known, and not checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from gpuprobe.model.version import Version

if TYPE_CHECKING:
    from gpuprobe.model.container import Container, Runtime
    from gpuprobe.model.rocm import AmdGpu, ClosedDevice

NIXOS_DRIVER_FOLDER = "/run/opengl-driver/lib"
X86_64, AARCH64 = "x86_64", "aarch64"
PAGE_SIZES = (4096, 16384, 65536)


@dataclass(frozen=True)
class Cpu:
    """A processor."""

    name: str
    features: frozenset[str]
    level: int
    """The highest psABI level that `features` covers: 1 is x86-64, 4 is x86-64-v4. Arm has
    no levels, and gets 0."""
    machine: str = X86_64
    assumed: frozenset[str] = frozenset()
    """Those of `features` of which the host says nothing."""


@dataclass(frozen=True)
class Libc:
    """The system's C library: glibc or musl."""

    name: str
    version: Version | None = None


@dataclass(frozen=True)
class Driver:
    """NVIDIA's driver."""

    version: Version | None = None
    """Of the user-mode libraries. None on WSL and Jetson, whose numbers are not Linux's."""
    kernel_version: Version | None = None
    cuda: Version | None = None
    """The newest CUDA that it supports."""
    folder: str | None = None
    """Where its libcuda.so.1 is. Where unknown, it is wherever the build looks last."""
    cached: bool = True
    """Whether the system's loader finds `folder` by itself. On NixOS it does not."""
    compat: bool = False
    """libcuda is a forward-compatibility build, which is meant to be newer than the kernel's."""
    compat_branches: tuple[int, ...] = ()
    """The kernel modules that such a libcuda says it accepts."""
    nvml_mismatch: bool = False
    """NVML refused to start, since its version is not the kernel module's."""
    libraries: tuple[str, ...] | None = None
    """The names of those of its libraries that are installed. A container gets only some."""

    def lacks(self, library: str) -> bool:
        return self.libraries is not None and library not in self.libraries


@dataclass(frozen=True)
class Gpu:
    """An NVIDIA GPU."""

    name: str
    capability: int | None = None
    """Major * 10 + minor: 86 is sm_86."""
    memory: int | None = None
    """In bytes."""


@dataclass(frozen=True)
class Host:
    """This machine, or a profile of another."""

    name: str = field(default="local", compare=False)
    """No part of equality: equal hosts are judged once."""
    live: bool = False
    """This machine, whose files the loader reads. Otherwise `libraries` stands for them."""
    machine: str | None = None
    """As `uname -m` prints it."""
    cpu: Cpu | None = None
    libc: Libc | None = None
    libraries: Mapping[str, tuple[str, ...]] | None = field(default=None, hash=False)
    """Each SONAME that the system's loader finds by itself, with its version nodes."""
    driver: Driver | None = None
    driver_known: bool = False
    """Whether `driver` being None means that there is none."""
    gpus: tuple[Gpu, ...] | None = None
    """NVIDIA's. With no driver, those on the PCI bus, whose capability is not known."""
    compilers: tuple[tuple[str, Version | None], ...] | None = None
    """Which of gcc, clang and nvcc a profile lists. This machine's are looked for on disk."""
    environment: Mapping[str, str] = field(default_factory=dict, hash=False)
    """The variables that loading sees. A profile has at most LD_LIBRARY_PATH."""
    system: str | None = None
    """A profile's distribution: "Ubuntu 24.04 LTS". This machine's is read from its files."""
    promised: frozenset[str] = frozenset()
    """The real paths of libraries that a plan would install. They may define any symbol."""
    runtime: Runtime | None = None
    """How a node gives containers its driver, where its labels show that."""
    container: Container | None = None
    """Set where this is the host as a started image sees it."""
    page_size: int | None = None
    """In bytes. None too on an architecture that has only one."""
    amd_gpus: tuple[AmdGpu, ...] | None = None
    closed_devices: tuple[ClosedDevice, ...] = ()
    """On this machine: the files that keep ROCm from `amd_gpus`."""


def has_only_amd_gpus(host: Host) -> bool:
    if host.gpus != () or not host.amd_gpus:
        return False
    # `--driver` asks about a machine with NVIDIA's GPUs, whatever this one has.
    return not (host.live and host.driver and host.amd_gpus[0].node is not None)


def has_one_page_size(machine: str | None) -> bool:
    """Linux has only 4K pages there."""
    return machine in (X86_64, "x32", "i386", "i486", "i586", "i686", "s390x", "riscv64")


def refuses_executable_stacks(glibc: Version | None, environment: Mapping[str, str]) -> bool:
    """Whether `dlopen` refuses a file that asks for one."""
    allowed = "glibc.rtld.execstack=2" in environment.get("GLIBC_TUNABLES", "")
    return glibc is not None and glibc >= Version("2.41") and not allowed
