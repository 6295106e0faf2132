"""The libraries of NVIDIA's that a build uses, and that do not run on every GPU."""

from collections.abc import Iterator
from contextlib import suppress

from gpuprobe.elf.errors import BadElfError
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia import architectures, components
from gpuprobe.gpu.nvidia.capabilities import cover
from gpuprobe.model.cuda import GpuCode, NvidiaLibrary
from gpuprobe.model.importance import Importance
from gpuprobe.model.version import Version
from gpuprobe.resolve.gpu.components import loaded_version
from gpuprobe.resolve.gpu.users import Depth, GpuFile, GpuFiles


def gather_libraries(files: GpuFiles, *, complete: bool) -> Iterator[NvidiaLibrary]:
    """Without `complete`, only those that may fail on a GPU of this host."""
    gpus = {gpu.capability for gpu in files.resolution.host.gpus or () if gpu.capability}
    for file, library in _candidates(files) if complete or gpus else ():
        if complete or any(_may_fail(library, gpu) for gpu in gpus):
            level = files.importance(file, Depth.IMPORTS)
            if level is not Importance.SECONDARY:
                yield library._replace(standing=level)


def _candidates(files: GpuFiles) -> Iterator[tuple[GpuFile, NvidiaLibrary]]:
    """Each with the file that is as important as it."""
    for file in files.vendors:
        if name := architectures.product_of(file.traits.name):
            elf = file.traits.elf
            users = (u for u in files.users if any(e.elf is elf for e in u.entry.load.link_map))
            package = next(users, file).package
            code = _code(file, package) if architectures.is_compiled(name) else None
            version = _version(files, name, file)
            yield file, NvidiaLibrary(name, version, file.path, package, Importance.REQUIRED, code)
    # Of a library that a profile stands for, the SONAME still tells the major.
    for file in files.users:
        for soname, linked in file.linked().items():
            if linked.stand_in and (name := architectures.product_of(soname)):
                major = libraries.number(soname)
                yield file, NvidiaLibrary(name, major, file.path, file.package, Importance.REQUIRED)


def _version(files: GpuFiles, name: str, file: GpuFile) -> Version | None:
    with suppress(BadElfError):  # `bad-elf` reports the file.
        if components.is_component(name) and (version := loaded_version(files, name, file)):
            return version
    return libraries.number(file.traits.name)


def _code(file: GpuFile, package: str) -> GpuCode | None:
    kernels = file.traits.kernels
    if kernels is None or not kernels.containers:
        return None
    return GpuCode(file.path, package, Importance.OPTIONAL, kernels.containers, file.traits.toolkit)


def _may_fail(library: NvidiaLibrary, gpu: int) -> bool:
    if library.code:
        return not cover(library.code, gpu, None).running
    limit = architectures.limit(library.name, gpu)
    return limit is not None and limit.excludes(library.version) is not False
