"""Which of a build's frameworks were built without GPU support."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from gpuprobe.fs.patterns import matching
from gpuprobe.model.build import NativeFile
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.tables import rows

if TYPE_CHECKING:
    from gpuprobe.model.cuda import CudaNeeds

_TEXT_BYTES = 64 << 10


def cpu_frameworks(resolution: Resolution) -> dict[str, str]:
    """Each that the build holds or loads, with the file that shows it to be a CPU build."""
    found = {}
    for name in dict.fromkeys(row[0] for row in _marks()):
        mark = next(_fitting(resolution, name, "cpu"), None)
        if mark and _is_part(resolution, name, mark) and not any(_fitting(resolution, name, "gpu")):
            found[name] = mark.path
    return found


def with_cpu_frameworks(needs: CudaNeeds, resolution: Resolution) -> CudaNeeds:
    from gpuprobe.model.cuda import Flavour, Platform

    found, told = cpu_frameworks(resolution), {each.package for each in needs.platforms}
    names = {row[0] for row in _marks()}
    if found and not needs.platform and any(any(_fitting(resolution, n, "gpu")) for n in names):
        # Another framework can use a GPU: one of Intel's, or by an import that was not followed.
        found = {name: file for name, file in found.items() if _is_named(resolution, name)}
    added = (
        Platform(
            Flavour.CPU, None, file, name, inherited=not file.startswith(resolution.build.inside)
        )
        for name, file in found.items()
        if name not in told
    )
    return needs._replace(platforms=(*needs.platforms, *added))


def _is_named(resolution: Resolution, name: str) -> bool:
    return any(each.partition(".")[0] == name for each in resolution.options.imports)


def _is_part(resolution: Resolution, name: str, mark: NativeFile) -> bool:
    if _is_named(resolution, name) or any(e.package == mark.package for e in resolution.entries):
        return True
    return not resolution.options.imports and mark.path.startswith(resolution.build.inside)


def _fitting(resolution: Resolution, name: str, kind: str) -> Iterator[NativeFile]:
    fs, sites = resolution.fs, resolution.build.sites
    for pattern, *words in (row[2:] for row in _marks() if row[:2] == [name, kind]):
        top = pattern.partition("/")[0]
        for site in sites:
            for path in matching(fs, site, pattern):
                if not words or re.search(words[0], fs.read_text(path, _TEXT_BYTES) or ""):
                    yield NativeFile(path, site)
            if fs.is_file(f"{site}/{top}/__init__.py"):
                break  # It hides the copies that come later on the path.


@cache
def _marks() -> list[list[str]]:
    return rows("resolve/frameworks.txt")
