"""Phrases and details that the loading rules share."""

from __future__ import annotations

import os
from typing import Any

from gpuprobe.checks.loading.cases import Library
from gpuprobe.model.build import Origin
from gpuprobe.model.finding import Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import Use

Evidence = list[tuple[str, str]]
_SHOWN = 3


def name_of(path: str) -> str:
    return os.path.basename(path)


def with_origin(text: str, origin: Origin) -> str:
    return f"{text} ({origin})" if origin.name else text


def described(library: Library) -> str:
    return with_origin(name_of(library.path), library.origin)


def how_found(library: Library) -> str:
    return f"loaded earlier by {library.loaded_by}" if library.loaded_by else str(library.via or "")


def chosen(library: Library) -> str:
    """A copy, with what led to it."""
    how = f"found through {library.via}" if library.via else how_found(library)
    return f"{library}, {how}" if how else str(library)


def listing(lines: list[str], start: int = 0) -> Evidence:
    """The first few, without labels, and how many more there are."""
    more = [f"and {len(lines) - _SHOWN} more"] if len(lines) > _SHOWN else []
    return [("", line) for line in (*lines[start:_SHOWN], *more)]


def severity_of(use: Use, require_gpu: bool = False) -> Severity:
    """For a file that cannot be had: it matters as much as what loads it."""
    if use.required or (use.back_end and require_gpu):
        return Severity.ERROR
    return Severity.NOTE if use.spare else Severity.WARNING


def load_chain(use: Use, how: str = "") -> Evidence:
    """The chain that loads the file, and who else is affected."""
    chain = " → ".join(use.chain) + how
    if use.feature:
        chain += f"; opened by name, for {use.feature}"
    elif not use.required:
        chain += "; another variant loads" if use.spare else "; optional"
    others = [name_of(path) for path in use.files if name_of(path) not in map(name_of, use.chain)]
    return [("loaded", chain), *([("also", some(others))] if others else [])]


def use_details(use: Use) -> dict[str, Any]:
    return {
        "files": list(use.files),
        "chain": list(use.chain),
        "required": use.required,
        **({"package": origin_details(use.origin)} if use.origin.name else {}),
        **({"feature": use.feature} if use.feature else {}),
    }


def origin_details(origin: Origin) -> dict[str, str]:
    return {"name": origin.name, "version": origin.version, "installer": origin.installer.value}


def library_details(library: Library | None) -> dict[str, Any] | None:
    if library is None:
        return None
    package = origin_details(library.origin) if library.origin.name else None
    return {"path": library.path, "via": how_found(library) or None, "package": package}
