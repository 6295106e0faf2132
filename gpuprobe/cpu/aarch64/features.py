"""The extensions of AArch64 that gpuprobe knows. They form sets: no list of levels orders cores."""

from collections.abc import Iterable
from typing import NamedTuple

from gpuprobe.tables import rows

BASELINE = ("fp", "asimd")
"""What Linux lists for every core, and so the mark of a whole list of flags."""


class Feature(NamedTuple):
    """An instruction-set extension: a row of data/aarch64_features.txt."""

    name: str
    hwcap: str
    gcc: str
    used: str
    title: str


FEATURES = {
    name: Feature(name, hwcap, gcc, used, " ".join(words))
    for name, hwcap, gcc, used, *words in rows("cpu/aarch64_features.txt")
}
ORDINARY = frozenset(name for name, each in FEATURES.items() if each.used == "freely")


def known(flags: Iterable[str]) -> frozenset[str]:
    """The features among flags as Linux spells them."""
    return frozenset(flag.lower() for flag in flags).intersection(FEATURES)


def of_hwcaps(first: int, second: int) -> frozenset[str]:
    """The features that AT_HWCAP and AT_HWCAP2 announce."""
    words = {"1": first, "2": second}
    return frozenset(
        name for name, each in FEATURES.items() if words[each.hwcap[0]] >> int(each.hwcap[2:]) & 1
    )


def in_order(features: Iterable[str]) -> list[str]:
    wanted = set(features)
    return [name for name in FEATURES if name in wanted]


def title(feature: str) -> str:
    return FEATURES[feature].title
