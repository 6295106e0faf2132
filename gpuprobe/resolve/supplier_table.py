"""What the table of suppliers says of a library, by its name."""

from __future__ import annotations

from functools import cache
from typing import Any

from gpuprobe.elf import soname
from gpuprobe.gpu import libraries
from gpuprobe.model.host import Host, has_only_amd_gpus
from gpuprobe.tables import table


def supplier_row(name: str) -> dict[str, Any] | None:
    return _rows().get(soname.stem(name))


@cache
def _rows() -> dict[str, dict[str, Any]]:
    rows = table("resolve/suppliers.toml").items()
    return {stem: row for key, row in rows for stem in (key, *row.get("also", ()))}


def is_add_on(name: str) -> bool:
    """Whether packages use the GPU without it."""
    return bool((supplier_row(name) or {}).get("add_on"))


def is_back_end(name: str, host: Host) -> bool:
    """Whether a package needs it to use that host's GPUs."""
    if has_only_amd_gpus(host):
        return libraries.is_listed(name, "rocm") and libraries.stem(name) != "librccl"
    return supplier_row(name) is not None and not is_add_on(name)
