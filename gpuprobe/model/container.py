"""What a container runtime does to an image as it starts it with a GPU."""

from enum import StrEnum
from typing import NamedTuple

from gpuprobe.model.errors import InputError
from gpuprobe.model.phrases import suggestion
from gpuprobe.model.version import Version


class Runtime(StrEnum):
    """A way to give a container the host's NVIDIA driver."""

    CDI = "cdi"
    LEGACY = "legacy"
    """The hook of NVIDIA's container toolkit."""
    GKE = "gke"
    APPTAINER = "apptainer"
    ENROOT = "enroot"

    @classmethod
    def parse(cls, text: str) -> "Runtime":
        name = text.strip().lower().replace("singularity", "apptainer")
        if name not in list(cls):
            hint = suggestion(name, cls) or f"; give one of {', '.join(cls)}"
            raise InputError(f"--runtime: unknown runtime {text[:80]!r}{hint}")
        return cls(name)

    @property
    def obeys_variables(self) -> bool:
        """Whether it goes by NVIDIA_DRIVER_CAPABILITIES and NVIDIA_REQUIRE_*."""
        return self in (Runtime.LEGACY, Runtime.ENROOT)


class BoundLibrary(NamedTuple):
    """A library of the host's system, and not of its driver, that is put into the container."""

    name: str
    needs_glibc: Version | None = None
    """With what it loads of the others. None where its file is not at hand."""


class Container(NamedTuple):
    """A started container. Its host's `driver` says where the driver's libraries were put."""

    runtime: Runtime
    cache_folders: tuple[str, ...] | None = None
    """What `ldconfig` scans, in order, where the loader's cache is rebuilt."""
    capabilities: tuple[str, ...] = ()
    """Those that it was given, where the runtime goes by them."""
    withheld: tuple[tuple[str, str], ...] = ()
    """Each library of the driver that is left out, as "libcuda", with its capability."""
    visible: bool = True
    """False where nothing of the driver is put in."""
    replaced: frozenset[str] = frozenset()
    """The names in the driver's folder under which the image's own files are no longer found."""
    bound: tuple[BoundLibrary, ...] | None = ()
    """None where it is not known which of them the host has."""
    host_glibc: Version | None = None

    def lacking_capability(self, library: str) -> str | None:
        stem = library.partition(".so")[0]
        return next((capability for name, capability in self.withheld if name == stem), None)

    def is_given(self, library: str) -> bool:
        """Of a library of the driver."""
        return self.visible and not self.lacking_capability(library)
