"""cuDNN, NCCL and their like: the versions that a build was made with, and those that load."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpuprobe.elf.errors import BadElfError
from gpuprobe.elf.file import ElfFile
from gpuprobe.gpu import declared
from gpuprobe.gpu.nvidia import components
from gpuprobe.gpu.records import Disagreement, Part
from gpuprobe.loader.records import Loaded, Undefined, Via
from gpuprobe.model.cuda import CUDNN, NCCL, Component
from gpuprobe.model.nix_store import store_name, store_path
from gpuprobe.model.version import Version
from gpuprobe.packages import metadata
from gpuprobe.resolve.gpu.cudnn import open_part
from gpuprobe.resolve.gpu.users import GpuFile, GpuFiles


def components_of(files: GpuFiles, user: GpuFile) -> Iterator[Component]:
    for name in (CUDNN, NCCL):
        with suppress(BadElfError):  # `bad-elf` reports the file.
            if component := _component(files, user, name):
                yield component


def loaded_version(files: GpuFiles, name: str, library: GpuFile) -> Version | None:
    """Of a component's own library."""
    core = _core(files, library, name, library.loaded)
    return _version(files, name, core.path, core.elf) if core.elf else None


def _component(files: GpuFiles, user: GpuFile, name: str) -> Component | None:
    elf = user.traits.elf
    needed = next((each for each in elf.needed if components.is_library_of(name, each)), None)
    if needed is None:
        return None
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


def _core(files: GpuFiles, user: GpuFile, name: str, library: Loaded) -> Loaded:
    """The file that knows the version: cuDNN 9's front leaves that to another."""
    if name == CUDNN and "libcudnn_graph" in components.cudnn_parts(library.name):
        return open_part(files, user, library, "libcudnn_graph") or library
    return library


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
    lines = metadata.requirements(distribution, files.fs)
    pins = declared.pins_among(e for e in lines if components.may_name_package(name, e))
    versions = (components.package_version(name, package, str(at)) for package, at in pins)
    return min(filter(None, versions), default=None)


def nccl_headers(files: GpuFiles, used: Sequence[Component]) -> Iterator[Disagreement]:
    shared = {each.file: each.loaded for each in used if each.name == NCCL}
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
