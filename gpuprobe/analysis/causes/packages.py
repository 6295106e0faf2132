"""What is wrong with how packages were installed, whether or not anything fails to load."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuprobe.analysis.loading import Loading
from gpuprobe.elf.file import ElfFile
from gpuprobe.model.build import Distribution, Installer, Layout, Origin
from gpuprobe.model.store import store_path
from gpuprobe.scan.metadata import installer_name

if TYPE_CHECKING:
    from gpuprobe.model.problems import FileConflict, KeptAlive

_BUILD_TIME = r"cuda_nvcc|-(?:dev|static)$"


def file_conflicts(loading: Loading, explained: set[str]) -> Iterator[FileConflict]:
    """`explained` are the gone files that a failed load already tells of."""
    own = loading.build.inside
    if loading.build.layout is Layout.FILE:
        return
    if loading.options.imports:
        # An import may need a file of its packages in a way that their sources do not show.
        used = {f"{entry.site}/{entry.package}/" for entry in loading.entries}
        used.update(a.path for t in loading.entry_points.follower.traces for a in t.attempts)
        own = tuple(each for each in used if each.startswith(own))
    groups: dict[tuple[tuple[Distribution, ...], bool], list[str]] = {}
    for path, claims in loading.origins.claims_under(loading.build.inside).items():
        gone = path in loading.gone
        digests = {digest for _, digest in claims}
        contested = len({each for each, _ in claims}) > 1 and (len(digests) > 1 or digests == {""})
        if path.startswith(own) and path not in explained and (gone or contested):
            groups.setdefault((tuple(each for each, _ in claims), gone), []).append(path)
    for (owners, gone), paths in groups.items():
        from gpuprobe.model.problems import FileConflict

        origin = loading.origin(paths[0])
        # Nix, conda and distributions move files after the wheel's RECORD is written.
        repackaged = origin.installer is not Installer.PIP or installer_name(owners[0]) == "conda"
        if not (gone and repackaged):
            named = tuple(Origin(origin.installer, each.name, each.version) for each in owners)
            yield FileConflict(tuple(paths), named, gone)


def kept_alive(loading: Loading) -> Iterator[KeptAlive]:
    build = loading.build
    holders: dict[str, list[str]] = {}
    for file in build.files if build.layout is Layout.NIX else ():
        elf = loading.system.open(file.path)
        folders = (elf.runpath or elf.rpath or "").split(":") if isinstance(elf, ElfFile) else ()
        for store in dict.fromkeys(filter(None, map(store_path, folders))):
            if re.search(_BUILD_TIME, store.rpartition("/")[2]) and not file.path.startswith(
                f"{store}/"
            ):
                holders.setdefault(store, []).append(file.path)
    for store, files in holders.items():
        from gpuprobe.model.problems import KeptAlive

        yield KeptAlive(store, tuple(files))
