"""The extensions of x86-64 that gpuprobe knows, and how each tool spells them."""

from collections.abc import Iterable
from typing import NamedTuple

from gpuprobe.tables import rows

CORETYPE = "OPENBLAS_CORETYPE"
"""The variable that makes OpenBLAS use one CPU's kernels without asking this one."""


class Feature(NamedTuple):
    """An instruction-set extension: a row of data/x86_64_features.txt."""

    name: str
    level: int
    """The psABI level that brings it; 0 for none."""
    cpuid: str
    state: str
    decoder: str
    gcc: str


FEATURES = {
    row[0]: Feature(row[0], int(row[1]), *row[2:]) for row in rows("cpu/x86_64_features.txt")
}
"""In order of level; those of no level come last."""
ORDINARY = frozenset(name for name, each in FEATURES.items() if each.level)
"""What belongs to no level, such as AES, no compiler flag brings into ordinary code."""

_SYNONYMS = {"pni": "sse3", "abm": "lzcnt", "sha": "sha_ni", "rdrnd": "rdrand"}
_TITLES = {"cx16": "CMPXCHG16B", "lahf_lm": "LAHF", "sha_ni": "SHA", "avx_vnni": "AVX-VNNI"}


def known(flags: Iterable[str]) -> frozenset[str]:
    """The features among flags as Linux, archspec or py-cpuinfo spell them."""
    spelled = {name.replace("_", ""): name for name in FEATURES} | _SYNONYMS
    bare = (flag.lower().replace("_", "").replace(".", "") for flag in flags)
    return frozenset(spelled[flag] for flag in bare if flag in spelled)


def in_order(features: Iterable[str]) -> list[str]:
    wanted = set(features)
    return [name for name in FEATURES if name in wanted]


def title(feature: str) -> str:
    """As the manuals print it: SSE4.1, AVX-512F."""
    if feature.startswith("avx512"):
        return "AVX-512" + feature[6:].upper().replace("_", " ")
    return _TITLES.get(feature) or feature.upper().replace("_", ".")


def forced_features(value: str) -> tuple[str, ...]:
    """Nothing for a value that OpenBLAS does not know, which then asks the CPU."""
    return next((tuple(row[1:]) for row in rows("cpu/openblas.txt") if row[0] == value.lower()), ())
