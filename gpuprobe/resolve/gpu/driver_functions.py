"""The functions of libcuda that a file links, where no real libcuda was there to bind them."""

import os
from collections.abc import Iterator

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia import driver_functions, stubs, toolkits
from gpuprobe.loader.binding import DamagedProviderError
from gpuprobe.loader.records import Reference, Undefined
from gpuprobe.model.cuda import Cause, DriverNeed
from gpuprobe.model.importance import Importance
from gpuprobe.model.version import Version
from gpuprobe.resolve.gpu.users import GpuFile, GpuFiles


def function_needs(files: GpuFiles, file: GpuFile, floor: Version | None) -> Iterator[DriverNeed]:
    """Those that ask for more than the driver `floor`, oldest first, each as if required."""
    try:
        linked = _left_to_driver(files, file)
        lazy = _lazily_bound(files, file) if linked else set()
    except (BadElfError, DamagedProviderError):  # `bad-elf` reports the file.
        return
    groups: dict[tuple[Version | None, bool], list[str]] = {}
    for reference in linked:
        name = os.fsdecode(reference.name)
        key = driver_functions.first_release(name), reference in lazy
        groups.setdefault(key, []).append(name)
    known = toolkits.releases()
    for cuda, is_lazy in sorted(groups, key=lambda key: (key[0] or (), key[1])):
        release = toolkits.release(cuda) if cuda else None
        minimum = Version(str(release.driver.major)) if release else None
        if (cuda and cuda < known[0].version) or (minimum and floor and minimum <= floor):
            continue
        yield DriverNeed(
            file.path,
            file.package,
            Importance.REQUIRED,
            Cause.FUNCTION,
            cuda or known[-1].version,
            minimum,
            tuple(sorted(groups[cuda, is_lazy])),
            is_lazy,
        )


def _left_to_driver(files: GpuFiles, file: GpuFile) -> set[Reference]:
    """Less those that the loader has bound for good, or has reported."""
    elf, load, binder = file.traits.elf, file.entry.load, files.resolution.caches.binder
    named = (each for each in binder.wanted(elf) if each[0][:2] == b"cu")
    left = {each for each in named if driver_functions.is_driver_function(each.name)}
    for failure in load.failures if left else ():
        if isinstance(failure, Undefined) and failure.requester is file.loaded:
            left -= {*failure.immediate, *failure.lazy}
    for loaded in load.scope:
        if left and loaded.elf and not _stands_for_driver(files, loaded.elf):
            left -= binder.supplied(loaded.elf, left)
    return left


def _stands_for_driver(files: GpuFiles, elf: ElfFile) -> bool:
    """A stub does, and so does this machine's libcuda for the one that `--driver` names."""
    if libraries.stem(files.traits[elf].name) != "libcuda":
        return False
    resolution = files.resolution
    named = resolution.options.driver is not None and not resolution.owns(resolution.path_of(elf))
    return named or stubs.is_stub(elf)


def _lazily_bound(files: GpuFiles, file: GpuFile) -> set[Reference]:
    elf = file.traits.elf
    if elf.bind_now or not all(entry.load.lazy for entry, _ in files.resolution.files[elf]):
        return set()
    return files.resolution.caches.binder.uses(elf)[1]
