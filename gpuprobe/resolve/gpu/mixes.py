"""Toolkits that meet: two CUDA majors or both vendors in a process, two releases in a closure."""

from __future__ import annotations

import os
from collections.abc import Iterator
from itertools import permutations

from gpuprobe.elf.errors import BadElfError
from gpuprobe.gpu import declared, libraries
from gpuprobe.gpu.nvidia import components
from gpuprobe.gpu.records import Mix
from gpuprobe.gpu.traits import Traits
from gpuprobe.loader.records import Loaded
from gpuprobe.model.build import Distribution, Layout
from gpuprobe.model.cuda import Flavour, Platform
from gpuprobe.model.importance import Importance
from gpuprobe.model.nix_store import store_name, store_path
from gpuprobe.model.version import Version
from gpuprobe.resolve.gpu.users import Depth, GpuFiles

_Toolkit = tuple[Flavour, Version | None]
_Present = dict[_Toolkit, Loaded]


def gather_mixes(files: GpuFiles) -> tuple[Mix, ...]:
    mixes = {frozenset(each): each for each in _in_processes(files)}
    found = [Mix(_members(files, each), process=True) for each in mixes.values()]
    if files.resolution.build.layout is Layout.NIX:
        reported = {(each.flavour, _major(each.version)) for mix in found for each in mix.members}
        closure = _in_closure(files)
        # One cause: majors that already meet in a process.
        if len(closure) > 1 and (len(closure) > len(reported) or not found):
            found.append(Mix(closure, process=False))
    return tuple(found)


def _major(version: Version | None) -> Version | None:
    return Version(str(version.major)) if version else None


def _in_processes(files: GpuFiles) -> Iterator[_Present]:
    every = (each.traits for each in (*files.vendors, *files.users))
    toolkits = {each.elf: found for each in every if (found := _toolkit(each))}
    if len(set(toolkits.values())) < 2:
        return
    by_distribution: dict[Distribution, list[_Present]] = {}
    for entry in files.resolution.entries:
        present: _Present = {}
        for loaded in (*entry.load.scope, *entry.load.link_map):
            if loaded.elf in toolkits:
                present.setdefault(toolkits[loaded.elf], loaded)
        if not present or files.importance_among([entry], Depth.USE) is Importance.SECONDARY:
            continue
        owner = files.resolution.distribution(entry.path)
        if len(present) > 1:
            yield present
        elif owner and not libraries.is_nvidia_package(entry.package):
            by_distribution.setdefault(owner, []).append(present)
    # A package that requires another imports it, though it may not link it.
    for (owner, own), (needed, other) in permutations(by_distribution.items(), 2):
        if {key for each in own for key in each}.isdisjoint(key for each in other for key in each):
            required = files.resolution.origins.declared(owner)
            if any(each.name == needed.name and not each.extras for each in required):
                yield {**other[0], **own[0]}


def _toolkit(traits: Traits) -> _Toolkit | None:
    """With CUDA's major. A file that only links a runtime is none itself."""
    if traits.amd:
        return Flavour.ROCM, None
    version = libraries.cuda_of_name(traits.name) if traits.nvidia else traits.runtime_version
    if traits.nvidia and libraries.stem(traits.name) == "libcudnn_graph":
        try:
            version = components.cuda_of_cudnn(traits.elf)
        except BadElfError:
            return None
    return (Flavour.CUDA, _major(version)) if version else None


def _members(files: GpuFiles, present: _Present) -> tuple[Platform, ...]:
    return tuple(
        Platform(flavour, version, loaded.path, _requesting_package(files, loaded))
        for (flavour, version), loaded in present.items()
    )


def _requesting_package(files: GpuFiles, loaded: Loaded) -> str:
    """The nearest of what loads a file that is not the vendor's own."""
    for each in loaded.lineage():
        if each.elf and not files.traits[each.elf].is_vendor_library:
            break
    name, origin = os.path.basename(each.path), files.resolution.origin(each.path)
    return f"{origin} ({name})" if origin.name else name


def _in_closure(files: GpuFiles) -> tuple[Platform, ...]:
    """By the names of the store paths that the build loads, searches or propagates."""
    found: dict[_Toolkit, Platform] = {}

    def add(path: str, by: Loaded | str) -> None:
        version = declared.of_store_path(path)
        store = store_path(path)
        rocm = store is not None and store_name(store)[0] in declared.packages("rocm_runtime")
        key = (Flavour.CUDA, version) if version else (Flavour.ROCM, None)
        if store and (version or rocm) and key not in found:
            name = by if isinstance(by, str) else _requesting_package(files, by)
            found[key] = Platform(key[0], version, store, name)

    for elf, loads in files.resolution.files.items():
        loaded = loads[0][1]
        nvidia = files.traits[elf].nvidia
        add(files.fs.real(loaded.path) if nvidia else loaded.path, loaded)
        for folder in elf.own_folders:
            add(folder, loaded)
    for output in (*files.resolution.build.outputs, *files.resolution.build.inputs):
        listed = files.fs.read_text(f"{output}/nix-support/propagated-build-inputs") or ""
        for path in (output, *listed.split()):
            add(path, " ".join(store_name(output)).strip())
    return tuple(found.values())
