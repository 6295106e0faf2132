"""Whether a runtime puts the image's forward-compatibility libcuda before the host's.

Sources: cmd/nvidia-cdi-hook/cudacompat of NVIDIA/nvidia-container-toolkit 1.20;
src/cli/compat_mode.c of NVIDIA/libnvidia-container. Neither looks at the GPU.
"""

from __future__ import annotations

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.fs.patterns import matching
from gpuprobe.model.container import Runtime
from gpuprobe.model.host import Driver
from gpuprobe.model.version import Version

FOLDER = "/usr/local/cuda/compat"


def is_preferred(store: ElfCache, runtime: Runtime, driver: Driver) -> bool:
    found = matching(store.fs, FOLDER, "libcuda.so.*.*")
    paths = [each for each in found if not store.fs.is_link(each)]
    own = driver.kernel_version or driver.version
    versions = [Version.parse(each.rpartition("libcuda.so.")[2]) for each in paths]
    newer_branch = any(own and each and each.major > own.major for each in versions)
    if runtime is not Runtime.CDI or not paths:
        return newer_branch
    if len(paths) > 1:
        return False
    from gpuprobe.gpu.nvidia.stubs import forward_compatibility

    elf, version = store.open(paths[0]), versions[0]
    note = forward_compatibility(elf) if isinstance(elf, ElfFile) else None
    if note is None:
        return newer_branch
    if own is None:  # Jetson, whose drivers are told apart by their CUDA level.
        return bool(not note.branches and note.cuda and driver.cuda and note.cuda > driver.cuda)
    return own.major in note.branches and version is not None and is_newer(version, own)


def is_newer(library: Version, driver: Version) -> bool:
    """A bare branch, as in `--driver 580`, stands for its newest release."""
    return library > driver if "." in driver.text else library.major > driver.major
