"""What a container runtime does to an image as it starts it with a GPU."""

from enum import StrEnum
from typing import NamedTuple

from gpuprobe.model.errors import InputError
from gpuprobe.model.phrases import suggestion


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


class CacheFolder(NamedTuple):
    """A folder that `ldconfig` scans."""

    path: str
    listed_in: str = ""
    """The image's configuration file that names it, if one does."""
    contested: bool = False
    """It comes before the driver's folder only if the guess at that folder is right."""


class Container(NamedTuple):
    """An image as a runtime has started it, with the host's driver put in."""

    runtime: Runtime
    folder: str
    """Where the driver's libraries are."""
    guessed: bool = False
    """`folder` is the host's own, and the host does not say which that is."""
    cache_folders: tuple[CacheFolder, ...] | None = None
    """In order of precedence, where the loader's cache is rebuilt."""
    compat: str = ""
    """The image's folder of compat libraries, where the runtime puts it before the driver."""
    outranking: tuple[tuple[str, str], ...] = ()
    """The image's libraries in `folder` that `ldconfig` prefers to the host's: name and path."""
    hidden: tuple[str, ...] = ()
    """The image's folders that a mount covers."""
    library_path: str = ""
    """What the runtime puts after LD_LIBRARY_PATH."""
    visible: bool = True
    """False where nothing of the driver is put in."""
    capabilities: tuple[str, ...] = ()
    """Those that it was given, where the runtime goes by them."""
    withheld: tuple[tuple[str, str], ...] = ()
    """Each library of the driver that is left out, as "libcuda", with its capability."""
    link_names: tuple[str, ...] | None = None
    """The only names without a version, as "libcuda.so", that are made. None for the host's."""
    bound: tuple[tuple[str, str], ...] = ()
    """Libraries of the host's system that are put into `folder` too, each with its path on this
    machine, or "" where its file is not at hand."""

    def lacking_capability(self, library: str) -> str | None:
        stem = library.partition(".so")[0]
        return next((capability for name, capability in self.withheld if name == stem), None)

    def lacks_link(self, library: str) -> bool:
        made = self.link_names
        return made is not None and library.endswith(".so") and library not in made

    def is_given(self, library: str) -> bool:
        """Of a library of the driver."""
        return self.visible and not (self.lacking_capability(library) or self.lacks_link(library))
