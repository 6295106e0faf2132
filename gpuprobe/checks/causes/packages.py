"""What is wrong with how packages were installed, whether or not anything fails to load."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuprobe.elf.file import ElfFile
from gpuprobe.model.build import Distribution, Installer, Layout, Origin
from gpuprobe.model.nix_store import store_path
from gpuprobe.packages.metadata import installer_name
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.model.problems import FileConflict, KeptAlive

_BUILD_TIME = r"cuda_nvcc|-(?:dev|static)$"


def file_conflicts(resolution: Resolution, explained: set[str]) -> Iterator[FileConflict]:
    """`explained` are the gone files that a failed load already tells of."""
    own = resolution.build.inside
    if resolution.build.layout is Layout.FILE:
        return
    if resolution.options.imports:
        # An import may need a file of its packages in a way that their sources do not show.
        used = {f"{entry.site}/{entry.package}/" for entry in resolution.entries}
        used.update(a.path for t in resolution.traces for a in t.attempts)
        own = tuple(each for each in used if each.startswith(own))
    groups: dict[tuple[tuple[Distribution, ...], bool], list[str]] = {}
    for path, claims in resolution.origins.claims_under(resolution.build.inside).items():
        gone = path in resolution.gone
        digests = {digest for _, digest in claims}
        contested = len({each for each, _ in claims}) > 1 and (len(digests) > 1 or digests == {""})
        if path.startswith(own) and path not in explained and (gone or contested):
            groups.setdefault((tuple(each for each, _ in claims), gone), []).append(path)
    for (owners, gone), paths in groups.items():
        from gpuprobe.model.problems import FileConflict

        origin = resolution.origin(paths[0])
        # Nix, conda and distributions move files after the wheel's RECORD is written.
        repackaged = origin.installer is not Installer.PIP or installer_name(owners[0]) == "conda"
        if not (gone and repackaged):
            named = tuple(Origin(origin.installer, each.name, each.version) for each in owners)
            yield FileConflict(tuple(paths), named, gone)


def kept_alive(resolution: Resolution) -> Iterator[KeptAlive]:
    build = resolution.build
    holders: dict[str, list[str]] = {}
    for file in build.files if build.layout is Layout.NIX else ():
        elf = resolution.system.open(file.path)
        folders = (elf.runpath or elf.rpath or "").split(":") if isinstance(elf, ElfFile) else ()
        for store in dict.fromkeys(filter(None, map(store_path, folders))):
            if re.search(_BUILD_TIME, store.rpartition("/")[2]) and not file.path.startswith(
                f"{store}/"
            ):
                holders.setdefault(store, []).append(file.path)
    for store, files in holders.items():
        from gpuprobe.model.problems import KeptAlive

        yield KeptAlive(store, tuple(files))
