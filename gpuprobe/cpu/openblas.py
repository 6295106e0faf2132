"""OPENBLAS_CORETYPE, which makes OpenBLAS use one CPU's kernels without asking this one."""

from __future__ import annotations

from gpuprobe.tables import rows

VARIABLE = "OPENBLAS_CORETYPE"


def forced_features(value: str) -> tuple[str, ...]:
    """Nothing for a value that OpenBLAS does not know, which then asks the CPU."""
    return next((tuple(row[1:]) for row in rows("cpu/openblas.txt") if row[0] == value.lower()), ())
