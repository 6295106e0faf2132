"""What the loading rules know of particular packages: data/packages.txt."""

from __future__ import annotations

from functools import cache

from gpuprobe.tables import rows


@cache
def package_rows(kind: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each package that has a row of that kind, with the row's values."""
    return [(row[1], tuple(row[2:])) for row in rows("checks/packages.txt") if row[0] == kind]
