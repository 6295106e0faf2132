"""Which CUDA or ROCm each package was built for."""

from __future__ import annotations

from collections.abc import Iterator

from gpuprobe.gpu import declared, libraries
from gpuprobe.model.cuda import Flavour, Platform
from gpuprobe.model.version import Version
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.gpu.frameworks import cpu_frameworks
from gpuprobe.resolve.gpu.users import GpuFile, GpuFiles

_VERSION_FILE_BYTES = 64 << 10


def platform_of(files: GpuFiles, file: GpuFile) -> Platform:
    traits = file.traits
    rocm = traits.amd or (traits.uses_rocm and not traits.uses_cuda)
    return Platform(
        Flavour.ROCM if rocm else Flavour.CUDA,
        next(filter(None, _rocm_claims(files, file)), None) if rocm else _cuda_version(files, file),
        file.path,
        file.package,
        inherited=files.is_inherited(file.package),
    )


def runtime_version(files: GpuFiles, file: GpuFile) -> Version | None:
    """Of the CUDA runtime that a file would run with; at least its major, if any name has it."""
    if file.traits.runtime_version:
        return file.traits.runtime_version
    for loaded in file.linked().values():
        if loaded.elf and files.traits[loaded.elf].shared_runtime:
            return files.traits[loaded.elf].runtime_version
    named = map(libraries.cuda_of_name, (*file.traits.elf.needed, file.traits.name))
    return max(filter(None, named), default=None)


def cpu_platforms(files: GpuFiles) -> Iterator[Platform]:
    """Packages that could have been built for a GPU, and were not: a framework that says so, and
    the build's own extensions of a framework that was."""
    with_gpu = {file.package for file in files.users}
    inherited = {file.traits.elf for file in files.users if files.is_inherited(file.package)}
    found: dict[str, Platform] = {}
    for entry in files.resolution.entries:
        package = entry.package or ""
        if not package or package in with_gpu or package in found:
            continue
        own = not files.is_inherited(package)
        states, path = package in declared.packages("stating_flavour"), _version_file(entry)
        if states and package in cpu_frameworks(files.resolution):
            found[package] = Platform(Flavour.CPU, None, path, package, inherited=not own)
        elif own and inherited and any(each.elf in inherited for each in entry.load.link_map):
            found[package] = Platform(Flavour.CPU, None, entry.path, package)
    yield from found.values()


def _cuda_version(files: GpuFiles, file: GpuFile) -> Version | None:
    """The runtime that loads may be of a later release than the build's, but not of another
    major: words that disagree with it are out of date. A build that names just a major takes any
    runtime of it, so that the one that loads does not tell its release."""
    running = runtime_version(files, file)
    claims = filter(None, _cuda_claims(files, file))
    major = None
    for claim in (each for each in claims if not running or each.major == running.major):
        if libraries.knows_minor(claim):
            return claim
        major = claim
    return major or running


def _cuda_claims(files: GpuFiles, file: GpuFile) -> Iterator[Version | None]:
    """The best evidence first; each is read only if those before say nothing."""
    yield _claimed(_declared(files, file.entry), Flavour.CUDA)
    if (name := declared.build_info_file(file.package)) and file.entry.site:
        source = files.fs.read_text(f"{file.entry.site}/{name}", _VERSION_FILE_BYTES)
        yield declared.of_build_info(source or "")
    yield None if file.traits.nvidia else file.traits.toolkit
    yield file.traits.runtime_version
    elf = file.traits.elf
    for path in (file.path, *elf.own_folders):
        yield declared.of_store_path(path)
    if distribution := files.resolution.distribution(file.path):
        yield _claimed(declared.of_local_version(distribution.version), Flavour.CUDA)
        yield declared.of_requirements(files.resolution.origins.declared(distribution))


def _rocm_claims(files: GpuFiles, file: GpuFile) -> Iterator[Version | None]:
    """The best evidence first: what it was built with, and then what it loads."""
    from gpuprobe.gpu.amd import release

    elf = file.traits.elf
    yield _claimed(_declared(files, file.entry), Flavour.ROCM)
    yield release.of_compiler(elf)
    yield release.of_folders(elf.own_folders)
    if distribution := files.resolution.distribution(file.path):
        yield _claimed(declared.of_local_version(distribution.version), Flavour.ROCM)
    for loaded in (file.loaded, *file.linked().values()):
        yield release.of_runtime_file(files.fs.real(loaded.path))
    yield release.of_sonames((file.traits.name, *elf.needed))


def _claimed(claim: tuple[Flavour, Version | None] | None, flavour: Flavour) -> Version | None:
    return claim[1] if claim and claim[0] is flavour else None


def _declared(files: GpuFiles, entry: EntryPoint) -> tuple[Flavour, Version | None] | None:
    path = _version_file(entry)
    source = path and files.fs.read_text(path, _VERSION_FILE_BYTES)
    return declared.of_version_file(source) if source else None


def _version_file(entry: EntryPoint) -> str:
    site, found, _ = entry.path.rpartition(f"/{entry.package}/")
    return f"{site}{found}version.py" if entry.package and found else ""
