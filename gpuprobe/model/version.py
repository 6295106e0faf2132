"""Dotted versions, as drivers, toolkits and glibc number themselves."""

from __future__ import annotations

import re
from collections.abc import Iterable

DOTTED = r"[0-9]{1,9}(?:\.[0-9]{1,9}){0,5}"
_DOTTED = re.compile(DOTTED)


class Version(tuple[int, ...]):
    """Compares by number (570.26 < 570.124.06, 12 == 12.0) and prints as it was spelled."""

    text: str

    def __new__(cls, text: str) -> Version:
        if not _DOTTED.fullmatch(text):
            raise ValueError(f"not a version: {text!r}")
        parts = [int(part) for part in text.split(".")]
        while len(parts) > 1 and parts[-1] == 0:
            parts.pop()
        version = super().__new__(cls, parts)
        version.text = text
        return version

    @classmethod
    def parse(cls, text: str) -> Version | None:
        """The version that `text` is, or None."""
        return cls(text) if _DOTTED.fullmatch(text) else None

    @property
    def major(self) -> int:
        return self[0]

    @property
    def minor(self) -> int:
        return self[1] if len(self) > 1 else 0

    def __getnewargs__(self) -> tuple[str]:
        return (self.text,)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Version({self.text!r})"


PAGE_ALIGNMENT_SINCE = Version("2.35")
"""From this glibc a segment has to suit the page, and no longer its own stated alignment."""
RELR_NODE, RELR_SINCE = "GLIBC_ABI_DT_RELR", Version("2.36")
BACKPORTED_NODES = ("GLIBC_ABI_GNU_TLS", "GLIBC_ABI_GNU2_TLS", "GLIBC_ABI_DT_X86_64_PLT")
"""They mark bug fixes of 2025 that older branches took too, so no release number tells of them."""


def split_node(node: str) -> tuple[str, Version | None]:
    """A symbol version's family and number: `GLIBCXX_3.4.30` is ("GLIBCXX", 3.4.30)."""
    family, _, number = node.rpartition("_")
    version = Version.parse(number)
    return (family, version) if version else (node, None)


def glibc_release(node: str) -> Version | None:
    """The first glibc that has a node. None for another library's, and for `BACKPORTED_NODES`."""
    family, number = split_node(node)
    return RELR_SINCE if node == RELR_NODE else number if family == "GLIBC" else None


def node_age(node: str) -> tuple[bool, Version]:
    """Orders nodes by number. libstdc++'s GLIBCXX says more to people than its CXXABI."""
    family, number = split_node(node)
    return not family.startswith("CXXABI"), number or Version("0")


def newest_like(node: str, offered: Iterable[str]) -> str | None:
    """The newest of its family."""
    family = split_node(node)[0]
    kin = (each for each in offered if split_node(each)[0] == family)
    return max(kin, key=node_age, default=None)


def led_by_newest(own: Iterable[str], every: Iterable[str]) -> tuple[str, ...]:
    """The newest of one file's nodes, and then those of all files, newest first."""
    return tuple(
        dict.fromkeys((max(own, key=node_age), *sorted(every, key=node_age, reverse=True)))
    )
