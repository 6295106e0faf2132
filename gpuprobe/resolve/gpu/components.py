"""cuDNN, NCCL and their like: the versions that a build was made with, and those that load."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpuprobe.cuda import components, declared, libraries
from gpuprobe.cuda.records import Disagreement, Part
from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.loader.records import Loaded, Undefined, Via
from gpuprobe.model.cuda import CUDNN, NCCL, Component
from gpuprobe.model.nix_store import store_name, store_path
from gpuprobe.model.version import Version
from gpuprobe.resolve.gpu.cudnn import open_part
from gpuprobe.resolve.gpu.users import GpuFile, GpuFiles


def components_of(files: GpuFiles, user: GpuFile, *, complete: bool) -> Iterator[Component]:
    """Without `complete`, only those that a rule judges."""
    for name in components.names() if complete else (CUDNN, NCCL):
        with suppress(BadElfError):  # `bad-elf` reports the file.
            if component := _component(files, user, name, complete=complete):
                yield component


def _component(files: GpuFiles, user: GpuFile, name: str, *, complete: bool) -> Component | None:
    elf = user.traits.elf
    needed = next((each for each in elf.needed if components.is_library_of(name, each)), None)
    if needed is None:
        return _without_library(files, user, name) if complete else None
    library = user.linked().get(needed)
    core = _core(files, user, name, library) if library else None
    loaded = _version(files, name, core.path, core.elf) if core and core.elf else None
    built = (
        components.compiled_against(name, elf, thorough=False)
        or _linked_in_store(name, elf)
        or _pinned(files, user, name)
    )
    # A package manager chose a copy that is in the build; one from outside is worth the cost.
    outside = core and (core.via is Via.LIBRARY_PATH or not files.resolution.owns(core.path))
    if outside and not built:
        built = components.compiled_against(name, elf, thorough=True)
    return Component(name, user.path, built, loaded, core.path if core and core.elf else None)


def _without_library(files: GpuFiles, user: GpuFile, name: str) -> Component | None:
    """Linked statically, or made of headers only, as NVTX 3 is."""
    elf = user.traits.elf
    if components.version_function(name, elf):
        version = components.library_version(name, elf)
        return Component(name, user.path, version, version, user.path)
    if built := components.compiled_against(name, elf, thorough=False):
        imported = any(each.name.startswith(b"nccl") for each in elf.symbols.imports.values())
        static = name == NCCL and not imported
        return Component(name, user.path, built, *((built, user.path) if static else (None, None)))
    first = next(each for each in files.users if each.package == user.package)
    if user is not first or name in (CUDNN, NCCL) or not (built := _pinned(files, user, name)):
        return None
    # Another file of the package may link it, as libtorch_cpu does CUPTI.
    for each in user.entry.load.link_map:
        if each.elf and components.is_library_of(name, each.name):
            loaded = _version(files, name, each.path, each.elf)
            return Component(name, user.path, built, loaded, each.path)
    return Component(name, user.path, built, None, None)


def _core(files: GpuFiles, user: GpuFile, name: str, library: Loaded) -> Loaded:
    """The file that knows the version: cuDNN 9's front and cuBLAS leave that to another."""
    if name == CUDNN and "libcudnn_graph" in components.cudnn_parts(library.name):
        return open_part(files, user, library, "libcudnn_graph") or library
    linked = user.entry.load.edges.get(library, {}) if name == "cuBLAS" else {}
    return next((linked[n] for n in linked if libraries.stem(n) == "libcublasLt"), library)


def _version(files: GpuFiles, name: str, path: str, elf: ElfFile) -> Version | None:
    """The file's own word, else that of the package that installed it."""
    if version := components.library_version(name, elf):
        return version
    origin = files.resolution.origin(path)
    return components.package_version(name, origin.name, origin.version)


def _linked_in_store(name: str, elf: ElfFile) -> Version | None:
    """Nix leaves in the RUNPATH the very copy that the file was linked with."""
    stores = filter(None, map(store_path, elf.own_folders))
    versions = (components.package_version(name, *store_name(store)) for store in stores)
    return next(filter(None, versions), None)


def _pinned(files: GpuFiles, user: GpuFile, name: str) -> Version | None:
    distribution = files.resolution.distribution(user.path)
    if distribution is None:
        return None
    requirements = files.resolution.origins.declared
    pins = list(declared.pins(requirements(distribution)))
    for each in files.resolution.distributions if name not in (CUDNN, NCCL) else ():
        pinned = (each.name, Version.parse(each.version)) in pins
        if pinned and each.name in declared.packages("toolkit"):
            pins += declared.pins(requirements(each))
    versions = (components.package_version(name, package, str(at)) for package, at in pins)
    return min(filter(None, versions), default=None)


def nccl_headers(files: GpuFiles, used: Sequence[Component]) -> Iterator[Disagreement]:
    """Only a shared NCCL has a header beside it: a static one's was used at its build."""
    shared = {each.file: each.loaded for each in used if each.name == NCCL and not each.static}
    for path, version in shared.items():
        if path is None or version is None:
            continue
        # Debian's libraries lie one folder deeper.
        prefix = re.sub(r"/[^/]+(?:/\w+-linux-gnu)?$", "", os.path.dirname(path), count=1)
        header = f"{prefix}/include/nccl.h"
        stated = components.nccl_header_version(files.fs.read_text(header, 16 << 10) or "")
        if stated and stated != version:
            yield Disagreement(Part(path, version), (Part(header, stated),))


def lacking_nccl(files: GpuFiles, used: Sequence[Component]) -> frozenset[str]:
    if not any(each.name == NCCL and each.outdated for each in used):
        return frozenset()
    return frozenset(
        failure.requester.path
        for entry in files.resolution.entries
        for failure in entry.load.failures
        if isinstance(failure, Undefined)
        and any(each.name.startswith(b"nccl") for each in (*failure.immediate, *failure.lazy))
    )
