"""Whether a build has anything to do with GPUs. Every check asks, so this imports little."""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuprobe.cuda.traits import Traits
from gpuprobe.loader.driver import is_driver_library

if TYPE_CHECKING:
    from gpuprobe.resolve.resolution import Resolution


def has_gpu_files(resolution: Resolution) -> bool:
    traits = resolution.caches.traits
    return bool(driver_entries(resolution)) or any(
        traits[elf].vendors
        or any(map(is_driver_library, elf.needed))
        or uses_gpu(resolution, traits[elf], loads[0][1].path)
        for elf, loads in resolution.files.items()
    )


def driver_entries(resolution: Resolution) -> tuple[str, ...]:
    """The driver's libraries that Python code opens itself."""
    opened = (entry for entry in resolution.entries if entry.role and entry.role.chain)
    return tuple(e.path for e in opened if is_driver_library(e.path.rpartition("/")[2]))


def uses_gpu(resolution: Resolution, traits: Traits, path: str) -> bool:
    """A library of the system counts only for kernels of its own."""
    return (traits.uses_cuda or traits.uses_rocm) and bool(
        traits.code_size or resolution.owns(path)
    )
