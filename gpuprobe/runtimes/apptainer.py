"""What `apptainer --nv` binds: the driver, and some libraries of the host's system with it."""

from __future__ import annotations

from collections.abc import Iterator

from gpuprobe.model.container import Container, Runtime
from gpuprobe.model.host import Host
from gpuprobe.tables import table

FOLDER = "/.singularity.d/libs"


def container(host: Host) -> Container:
    bound = tuple(_bound(host))
    return Container(Runtime.APPTAINER, FOLDER, hidden=(FOLDER,), library_path=FOLDER, bound=bound)


def system_libraries() -> list[str]:
    """Those that are bound wherever the host has them."""
    return list(table("runtimes/nvidia.toml")["apptainer"]["system"])


def _bound(host: Host) -> Iterator[tuple[str, str]]:
    if not host.live:
        yield from ((name, "") for name in system_libraries() if name in (host.libraries or ()))
        return
    from gpuprobe.host.libraries import SystemLibraries
    from gpuprobe.host.system import LocalSystem

    libraries = SystemLibraries(LocalSystem({}))
    yield from ((name, elf.path) for name in system_libraries() if (elf := libraries.find(name)))
