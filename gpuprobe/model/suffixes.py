"""The file endings that CPython imports as extension modules."""

from __future__ import annotations

import re

NEWEST_PYTHON = (3, 15)
"""The last release whose ways of finding and starting a module are known here."""
STABLE_ABI = r"abi\d+[a-z]*(?:-[^./]+)?"
_OWN = re.compile(r"\.cpython-3(\d{1,3})(t?)[a-z]*(-[^.]+)?\.so")


def stable_suffixes(own: str) -> tuple[str, ...]:
    """What follows an interpreter's `own` suffix in its `EXTENSION_SUFFIXES`."""
    found = _OWN.fullmatch(own)
    if not found or int(found[1]) < 15:
        return (".abi3.so", ".so")
    # PEP 803: every build takes abi3t, and a free-threaded one no longer takes abi3.
    abis = ("abi3t",) if found[2] else ("abi3", "abi3t")
    platforms = dict.fromkeys((found[3] or "", ""))
    return (*(f".{abi}{platform}.so" for abi in abis for platform in platforms), ".so")
