"""The versions of cuDNN, NCCL and TensorRT, read from their code.

A number counts only if it is the one candidate that agrees with the library's SONAME.
"""

import re
from collections.abc import Iterable
from typing import Any

from gpuprobe.elf.file import ElfFile
from gpuprobe.gpu import libraries
from gpuprobe.gpu.nvidia.constants import (
    export,
    immediates,
    read_only_data,
    returned_constant,
    search,
)
from gpuprobe.gpu.nvidia.runtime import decode_cuda
from gpuprobe.model.cuda import CUDNN, NCCL
from gpuprobe.model.version import Version
from gpuprobe.tables import table

_TORCH_NCCL = b"_ZN5torch4cuda4nccl7versionEv"
_TORCH_CUDNN = b"_ZNK2at4cuda6detail9CUDAHooks12versionCuDNNEv"
_SMALL_STRINGS = 4 << 20
# The majors that a number may have, with no SONAME to go by.
_MAJORS = {CUDNN: range(5, 20), NCCL: range(2, 4)}


def is_component(name: str) -> bool:
    return name in table("gpu/libraries.toml")["components"]


def is_library_of(component: str, name: str) -> bool:
    return libraries.stem(name) in _row(component)["libraries"]


def package_version(component: str, package: str, version: str) -> Version | None:
    """9.24.0 for nvidia-cudnn-cu13 9.24.0.43; None for a package of something else."""
    plain = re.sub(r"^cuda[0-9.]+-|-cu[0-9]+$", "", package.lower().replace("_", "-"))
    match = re.match(r"[0-9]{1,4}(?:\.[0-9]{1,4}){1,2}", version)
    return Version(match[0]) if match and plain in _row(component)["packages"] else None


def may_name_package(component: str, requirement: str) -> bool:
    plain = re.sub(r"[-_.]+", "-", requirement.lower())
    return any(each in plain for each in _row(component)["packages"])


def _row(component: str) -> Any:
    return table("gpu/libraries.toml")["components"][component]


def library_version(component: str, elf: ElfFile) -> Version | None:
    """The version of the component that a file is, or that it has linked in and exports."""
    own = libraries.is_listed(elf.soname or elf.path, "nvidia")
    named = libraries.number(elf.soname or elf.path) if own else None
    majors = [named.major] if named else _MAJORS.get(component, range(8, 30))
    function = export(elf, _row(component)["function"].encode())
    version = _only(component, immediates(elf, function), majors) if function else None
    if version is None and own and component == CUDNN:
        version = _only(CUDNN, _cudnn_part_numbers(elf), majors)
    if version is None and own and component == NCCL:
        pattern = rb"NCCL version ([0-9]{1,2}\.[0-9]{1,3}\.[0-9]{1,3})\+cuda"
        match = next(search(elf, pattern, read_only_data(elf)), None)
        version = Version(match[1].decode()) if match else None
    if version is None and own:
        version = libraries.file_version(elf.real_path)
    return version if version and version.major in majors else None


def _cudnn_part_numbers(elf: ElfFile) -> list[int]:
    """Some parts export the number that the others compare with their own."""
    part = libraries.stem(elf.soname or elf.path).removeprefix("lib")
    symbols = (export(elf, f"{part}{end}".encode()) for end in ("_version", "_infer_version"))
    data = (elf.read_at(each.address, 4) for each in symbols if each and each.size == 4)
    return [int.from_bytes(each, "little") for each in data]


def cuda_of_cudnn(elf: ElfFile) -> Version | None:
    """cuDNN has the same SONAME for each CUDA major that it is built for."""
    function = export(elf, b"cudnnGetCudartVersion")
    found = set(filter(None, map(decode_cuda, immediates(elf, function)))) if function else set()
    return found.pop() if len(found) == 1 else None


def compiled_against(component: str, elf: ElfFile, *, thorough: bool) -> Version | None:
    """The version in the headers that PyTorch was compiled with. cuDNN's is only in the full
    symbol table, which has 70 MB in a real build and is read only if `thorough`."""
    if component == NCCL and (function := export(elf, _TORCH_NCCL)):
        values = immediates(elf, function)
        if packed := [value for value in values if value >> 32 in _MAJORS[NCCL]]:
            return Version(f"{packed[0] >> 32}.{packed[0] >> 16 & 0xFFFF}.{packed[0] & 0xFFFF}")
        return _only(NCCL, values, _MAJORS[NCCL])
    if component == CUDNN:
        function = export(elf, _TORCH_CUDNN)
        strings = elf.sections.get(".strtab")
        if not function and strings and (thorough or strings.size <= _SMALL_STRINGS):
            function = elf.full_symbols().named([_TORCH_CUDNN]).get(_TORCH_CUDNN)
        value = returned_constant(elf, function) if function else None
        return _only(CUDNN, [value], _MAJORS[CUDNN]) if value else None
    return None


def nccl_header_version(header: str) -> Version | None:
    parts = [
        re.search(rf"^#\s?define NCCL_{part} +([0-9]{{1,3}})\b", header, re.MULTILINE)
        for part in ("MAJOR", "MINOR", "PATCH")
    ]
    return Version(".".join(part[1] for part in parts if part)) if all(parts) else None


def cudnn_parts(opener: str) -> list[str]:
    """The stems of the libraries that a part of cuDNN opens by name."""
    named = libraries.number(opener)
    listed = table("gpu/libraries.toml")["cudnn"].get(str(named.major) if named else "", {})
    return list(listed.get(libraries.stem(opener), ()))


def mentions(elf: ElfFile, part: str) -> bool:
    """Whether a library knows of a part at all: releases add new ones."""
    return any(search(elf, re.escape(part.encode()) + rb"\.so", read_only_data(elf)))


def _only(component: str, values: Iterable[int], majors: Iterable[int]) -> Version | None:
    decoded = filter(None, (_decode(component, value) for value in values))
    found = {version for version in decoded if version.major in majors}
    return found.pop() if len(found) == 1 else None


def _decode(component: str, value: int) -> Version | None:
    """Major * 10000 + minor * 100 + patch; older releases have major * 1000."""
    if not 1000 <= value < 1_000_000:
        return None
    short = value < 10_000
    major, rest = divmod(value, 1000 if short else 10_000)
    if component == CUDNN and short != (major < 9):
        return None
    return Version(f"{major}.{rest // 100}.{rest % 100}")
