"""Folders, which may be absent, unreadable or no folders at all."""

from __future__ import annotations

import os
from collections.abc import Iterable


def names_in(folder: str) -> list[str]:
    """A folder's entries, sorted; none where it cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def innermost(folders: Iterable[str], path: str) -> str | None:
    """Of those that hold the path."""
    return max((each for each in folders if path.startswith(f"{each}/")), key=len, default=None)
