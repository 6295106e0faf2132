"""Which file of a new build stands for which of the old."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from gpuprobe.model.suffixes import STABLE_ABI

_STORE_HASH = re.compile(r"(?<=/)[0-9a-z]{32}-")
# A store path's name, a Python's folder or tag, auditwheel's hash, and a library's version.
_INCIDENTAL = re.compile(
    r"^/.*/[0-9a-z]{32}-[^/]+/|python3\.\d+"
    rf"|\.(?:cpython-[^./]+|{STABLE_ABI})(?=\.so$)"
    r"|(?:-r0)?(?:-[0-9a-f]{8})+(?:\.[^/]*?)?(?=\.so)|(?<=\.so)[.\d]+$"
)


def without_hashes(text: str) -> str:
    return _STORE_HASH.sub("", text)


def pair_up(old: Iterable[str], new: Iterable[str]) -> dict[str, str]:
    """By name; then by name without what a new version changes; then wherever they lie."""
    waiting, free = dict.fromkeys(sorted(old)), dict.fromkeys(sorted(new))
    pairs = {}
    keys: tuple[Callable[[str], str], ...] = (
        without_hashes,
        lambda name: _INCIDENTAL.sub("", name),
        lambda name: os.path.basename(_INCIDENTAL.sub("", name)),
    )
    if len(waiting) == len(free) == 1:
        keys = (lambda _: "",)
    for key in keys:
        candidates: dict[str, list[str]] = {}
        for name in reversed(free):
            candidates.setdefault(key(name), []).append(name)
        for name in list(waiting):
            if alike := candidates.get(key(name)):
                pairs[name] = alike.pop()
                del waiting[name], free[pairs[name]]
    return dict(sorted(pairs.items()))
