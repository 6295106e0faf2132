"""Lists folders that may be absent, unreadable or no folders at all."""

from __future__ import annotations

import os


def names_in(folder: str) -> list[str]:
    """A folder's entries, sorted; none where it cannot be listed."""
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []
