"""What a file's fat binary amounts to: the targets of its kernels, and their toolkit."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from gpuprobe.elf.file import ElfFile
from gpuprobe.gpu.nvidia.fatbin import LINKED, LTO, PTX, RELOCATABLE, SASS, Entry, read_containers
from gpuprobe.model.cuda import Arch, Containers, Target
from gpuprobe.model.version import Version

_SURELY_KERNELS = 128 << 10
"""Code of this size is not opened to look for kernels. Without any it has 1 to 3 kB."""
_MOST_OPENED = 256
_RELEASE = rb"Cuda compilation tools, release ([0-9]{1,2}\.[0-9]{1,2})"


class Kernels(NamedTuple):
    """The GPU code in one file's fat binary."""

    containers: tuple[Containers, ...]
    unlinked: tuple[Arch, ...]
    sample: Entry | None
    """The cubin that is cheapest to read."""


def read_kernels(elf: ElfFile) -> Kernels:
    """Leaves out containers with no kernels, such as the one that linking with nvcc adds: its
    architecture is the linker's default, whatever the kernels were compiled for."""
    with elf.source:
        linked = read_containers(elf, LINKED)
        alike: dict[tuple[tuple[int, ...], ...], list[list[Entry]]] = {}
        for container in linked:
            if runnable := [entry for entry in container if entry.kind in (PTX, SASS)]:
                alike.setdefault(tuple(entry[:5] for entry in runnable), []).append(runnable)
        counts: dict[tuple[Target, ...], int] = {}
        for containers, count in _with_kernels(elf, list(alike.values())):
            targets = tuple(sorted(set(map(_target, containers[0]))))
            counts[targets] = counts.get(targets, 0) + count
        relocatable = [entry for each in read_containers(elf, RELOCATABLE) for entry in each]
    entries = [entry for container in linked for entry in container]
    unlinked = {entry.arch for entry in entries if entry.kind == LTO}
    unlinked.update(entry.arch for entry in relocatable if entry.kind in (PTX, LTO))
    cubins = (entry for entry in entries if entry.kind == SASS)
    return Kernels(
        tuple(Containers(*each) for each in sorted(counts.items(), key=lambda each: -each[1])),
        tuple(sorted(unlinked)),
        min(cubins, key=lambda entry: (entry.zstd, entry.size), default=None),
    )


def toolkit_of(elf: ElfFile, kernels: Kernels) -> Version | None:
    """The release whose compiler made the kernels, where they say so."""
    cubin = kernels.sample
    if cubin is None or max(cubin.size, cubin.stored) > 8 * _SURELY_KERNELS:
        return None
    match = re.search(_RELEASE, cubin.content(elf.source))
    return Version(match[1].decode()) if match else None


def _with_kernels(
    elf: ElfFile, groups: list[list[list[Entry]]]
) -> Iterator[tuple[list[list[Entry]], int]]:
    """Each group of like containers that has kernels, with how many of them may have some.

    One container with kernels settles a group, so most are never opened.
    """
    opened = 0
    for containers in groups:
        samples = [min(each, key=lambda e: (e.kind != SASS, e.size)) for each in containers]
        samples.sort(key=lambda entry: -entry.size)
        for index, sample in enumerate(samples):
            large = max(sample.size, sample.stored) >= _SURELY_KERNELS
            opened += not large
            if large or opened > _MOST_OPENED or _has_kernels(elf, sample):
                yield containers, len(containers) - index
                break


def _has_kernels(elf: ElfFile, entry: Entry) -> bool:
    """True where the entry cannot be read, since its header is then all that is known."""
    content = entry.content(elf.source)
    if entry.kind == SASS:
        whole = content.startswith(b"\x7fELF") and len(content) == entry.size
        return not whole or b".text." in content
    return b".target" not in content or b".entry" in content


def _target(entry: Entry) -> Target:
    isa = Version(f"{entry.major}.{entry.minor}") if entry.kind == PTX else None
    return Target(entry.arch, isa, entry.zstd)
