"""What the table of suppliers says of a library, by its name."""

from __future__ import annotations

from typing import Any

from gpuprobe.tables import table


def supplier_row(name: str) -> dict[str, Any] | None:
    stem, rows = name.partition(".so")[0], table("analysis/suppliers.toml").items()
    return next((row for key, row in rows if stem == key or stem in row.get("also", ())), None)


def is_add_on(name: str) -> bool:
    """Whether packages use the GPU without it."""
    return bool((supplier_row(name) or {}).get("add_on"))


def is_back_end(name: str) -> bool:
    return supplier_row(name) is not None and not is_add_on(name)
