"""Which folder holds a path."""

from collections.abc import Iterable


def innermost(folders: Iterable[str], path: str) -> str | None:
    """The deepest of the folders that hold the path."""
    return max((each for each in folders if path.startswith(f"{each}/")), key=len, default=None)
