"""The psABI's levels of x86-64, numbered 1 (baseline) to 4."""

import re
from collections.abc import Iterable, Set

from gpuprobe.cpu.x86_64.features import FEATURES

NAMES = {1: "x86-64", 2: "x86-64-v2", 3: "x86-64-v3", 4: "x86-64-v4"}
_FEATURES = {
    level: frozenset(name for name, each in FEATURES.items() if 0 < each.level <= level)
    for level in NAMES
}


def level_name(level: int) -> str:
    return NAMES[level]


def features_of(level: int) -> frozenset[str]:
    """All that a CPU of this level has above the baseline."""
    return _FEATURES[level]


def level_of(features: Set[str]) -> int:
    """The highest level that a CPU with these features meets."""
    return max(level for level, needed in _FEATURES.items() if needed <= features)


def level_with(features: Iterable[str]) -> int | None:
    """The lowest level that has all these features; None where no level does."""
    wanted = frozenset(features)
    return next((level for level, has in _FEATURES.items() if wanted <= has), None)


def parse_level(text: str) -> int | None:
    """The level that gcc, archspec, Nix or Go spell so: x86-64-v2, x86_64_v2, x86_64-v2-linux."""
    match = re.fullmatch(
        r"(?:gccarch-)?(?:x86-64|amd64)(?:-?v([1-4]))?(?:-linux)?|v([1-4])",
        text.strip().lower().replace("_", "-"),
    )
    return int(match[1] or match[2] or 1) if match else None
