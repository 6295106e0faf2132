"""What is known of particular packages: data/known.txt."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from gpuprobe.fs.base import FileSystem
from gpuprobe.tables import rows


@cache
def package_rows(kind: str) -> list[tuple[str, tuple[str, ...]]]:
    """Each package that has a row of that kind, with the row's values."""
    return [(row[1], tuple(row[2:])) for row in rows("packages/known.txt") if row[0] == kind]


def frameworks_libraries(fs: FileSystem, sites: Sequence[str]) -> frozenset[str]:
    """The libraries of every flavour of the frameworks that have their own in `sites`.

    A distribution's package of one only links to the system's.
    """
    core, installed = dict(package_rows("core")), set()
    for package, (folder,) in package_rows("libraries"):
        paths = (f"{site}/{folder}/{name}" for site in sites for name in core.get(package, ()))
        if any(fs.is_file(each) and not fs.is_link(each) for each in paths):
            installed.add(package)
    flavours = ((package, names[1:]) for package, names in package_rows("flavour"))
    listed = (*core.items(), *flavours)
    return frozenset(name for package, names in listed if package in installed for name in names)
