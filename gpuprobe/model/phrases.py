"""Phrases that every layer words alike."""

from collections.abc import Iterable, Sequence


def some(names: Sequence[str], shown: int = 3) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of an error message that offers the nearest known name, or ""."""
    import difflib

    near = difflib.get_close_matches(word[:100].lower(), list(known), n=1, cutoff=0.7)
    return f"; did you mean {near[0]}?" if near else ""
