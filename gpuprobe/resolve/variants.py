"""Families of files that are one thing built several ways: for each CUDA, FFmpeg or Python."""

from __future__ import annotations

import re
from dataclasses import replace

from gpuprobe.loader.records import OtherPython, WrongArchitecture
from gpuprobe.loader.verdict import is_clean, is_refused
from gpuprobe.model.host import Host, has_only_amd_gpus
from gpuprobe.model.importance import Importance
from gpuprobe.pyimport.finder import ABI_TAG
from gpuprobe.resolve.entry import EntryPoint

_FLAVOUR = (
    r"[_-]?(?<![a-z])(?:cuda|cu|gpu|cpu|rocm|hip|xpu|npu|mps|avx|sse|x_?|x__v|generic|baseline"
    r"|nocublaslt|openmpi|mpich|intelmpi|impi)(?![a-z])"
)


def family_of(entry: EntryPoint) -> str:
    """The same for files whose paths differ only in numbers."""
    package = f"{entry.site}/{entry.package}"
    top = package if entry.path.startswith(f"{package}/") else entry.path.rpartition("/")[0]
    return top + re.sub(r"\d[\d.]*(?<!\.)", "", re.sub(ABI_TAG, "", entry.path[len(top) :]))


def is_for_gpus(entry: EntryPoint, host: Host) -> bool:
    """Whether its name says that it is for NVIDIA's, or for AMD's where a host has only those."""
    words = "rocm|hip" if has_only_amd_gpus(host) else "cuda|cu"
    name = entry.path[len(entry.site or "") :].rpartition("/")[2]
    return re.search(rf"(?<![a-z])(?:{words}|gpu)(?![a-z])", name) is not None


def with_variants(entries: list[EntryPoint], host: Host) -> tuple[EntryPoint, ...]:
    """An entry point that fails matters little where another of its family loads."""
    failing = [entry for entry in entries if is_refused(entry.load) and not entry.feature]
    loading = [entry for entry in entries if is_clean(entry.load)] if failing else []
    families = {family_of(entry) for entry in loading}
    wider = {re.sub(_FLAVOUR, "", family) for family in families}
    stems = {re.sub(ABI_TAG, "", entry.path) for entry in loading}
    variants = {}
    for entry in failing:
        answer, family = entry.answer, family_of(entry)
        assert answer
        # The CPU build beside it is no stand-in for a GPU one, which is why it was installed.
        other_loads = family in families or (
            re.sub(_FLAVOUR, "", family) in wider and not is_for_gpus(entry, host)
        )
        other_tag = isinstance(entry.load.failures[0], OtherPython | WrongArchitecture)
        if (other_tag and re.sub(ABI_TAG, "", entry.path) in stems) or (
            other_loads and Importance.UNUSED < answer.level < Importance.REQUIRED
        ):
            variants[entry] = replace(entry, answer=answer._replace(level=Importance.VARIANT))
    return tuple(variants.get(entry, entry) for entry in entries)
