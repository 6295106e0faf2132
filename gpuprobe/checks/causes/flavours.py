"""A package built for one flavour of a framework, beside another: CUDA torchvision, CPU torch."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from gpuprobe.checks.causes.cases import Case, grouped, use_of
from gpuprobe.inventory.text import read_text
from gpuprobe.loader.records import Missing
from gpuprobe.model.importance import Importance
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.tables import table

if TYPE_CHECKING:
    from gpuprobe.checks.causes.copies import Copies
    from gpuprobe.model.problems import FlavourMismatch


def missing_flavours(
    resolution: Resolution, copies: Copies, cases: list[Case[Missing]]
) -> tuple[list[FlavourMismatch], set[EntryPoint]]:
    """One for each distribution, with the entry points whose failures it explains."""
    from gpuprobe.model.problems import FlavourMismatch

    problems: list[FlavourMismatch] = []
    explained: set[EntryPoint] = set()
    for framework, row in table("resolve/flavours.toml").items():
        flavour_of = {name: kind for kind, names in row["flavours"].items() for name in names}
        suspects = [
            c
            for c in cases
            if c.failure.name in flavour_of
            and c.entry.package != framework
            and c.level > Importance.VARIANT
        ]
        for group in grouped(
            suspects, lambda case: (resolution.origin(case.entry.path), case.entry.package)
        ).values():
            first = group[0]
            loaded = [each.path for each in first.entry.load.link_map if each.name in row["core"]]
            cores = loaded or [
                each.path for name in row["core"] for each in copies.named(name, None)
            ]
            if not cores or os.path.dirname(cores[0]) == os.path.dirname(first.file):
                continue
            installed, wanted = (
                _flavour_in(os.path.dirname(cores[0]), row),
                flavour_of[first.failure.name],
            )
            if installed != wanted:
                names = tuple(dict.fromkeys(case.failure.name for case in group))
                origin = resolution.origin(cores[0])
                origin = origin if origin.name else origin._replace(name=framework)
                problems.append(
                    FlavourMismatch(use_of(resolution, group), origin, wanted, installed, names)
                )
                explained.update(case.entry for case in group)
    return problems, explained


def cpu_builds(resolution: Resolution) -> Iterator[FlavourMismatch]:
    """A CPU build of a companion links cleanly to a GPU framework. Only its version tells."""
    seen = set()
    for entry in resolution.entries:
        root = entry.load.root
        if not root or not root.elf or not entry.package or entry.package in seen:
            continue
        if not any(name.startswith(("libtorch", "libc10")) for name in root.elf.needed):
            continue
        if not _says_cpu(resolution, entry):
            seen.add(entry.package)
            continue
        for framework, row in table("resolve/flavours.toml").items():
            core = next((each for each in entry.load.link_map if each.name in row["core"]), None)
            if core is None or entry.package == framework:
                continue
            seen.add(entry.package)
            installed = _flavour_in(os.path.dirname(core.path), row)
            if installed != "CPU":
                from gpuprobe.model.problems import FlavourMismatch

                use = use_of(resolution, [Case(entry, None, root, Importance.OPTIONAL)])
                yield FlavourMismatch(use, resolution.origin(core.path), "CPU", installed, ())


def _flavour_in(folder: str, row: dict[str, Any]) -> str:
    for kind, names in row["flavours"].items():
        if any(os.path.exists(f"{folder}/{name}") for name in names):
            return str(kind)
    return "CPU"


def _says_cpu(resolution: Resolution, entry: EntryPoint) -> bool:
    distribution = resolution.distribution(entry.path)
    stated = read_text(f"{entry.site}/{entry.package}/version.py", 1 << 16) or ""
    tagged = distribution is not None and "+cpu" in distribution.version
    return tagged or re.search(r"__version__\b.*\+cpu", stated) is not None
