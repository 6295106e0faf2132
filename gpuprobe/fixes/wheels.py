"""Installs wheels on an overlay, as an installer would on disk."""

from __future__ import annotations

import csv
import os
from collections.abc import Iterable

from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.overlay import OverlayFS
from gpuprobe.model.build import Distribution
from gpuprobe.packages.metadata import distributions_in


def install_wheel(
    fs: OverlayFS, wheel: FileSystem, site: str, replaces: Iterable[str] = ()
) -> None:
    """The installed versions of its distributions go first, and those that it `replaces`."""
    names = {*replaces, *(each.name for each in distributions_in("", wheel))}
    for old in list(distributions_in(site, fs)):
        if old.name in names:
            _uninstall(fs, old)
    prefix = site.rpartition("/lib")[0]
    for name in wheel.names("/"):
        if not name.endswith(".data"):
            _merge(fs, wheel, f"/{name}", f"{site}/{name}")
            continue
        for scheme, folder in (("purelib", site), ("platlib", site), ("data", prefix)):
            if folder and wheel.is_dir(f"/{name}/{scheme}"):
                _merge(fs, wheel, f"/{name}/{scheme}", folder)


def _merge(fs: OverlayFS, wheel: FileSystem, source: str, target: str) -> None:
    if not (fs.is_dir(target) and wheel.is_dir(source)):
        fs.mount(target, wheel, source)
        return
    for name in wheel.names(source):
        _merge(fs, wheel, f"{source}/{name}", f"{target}/{name}")


def _uninstall(fs: OverlayFS, distribution: Distribution) -> None:
    lines = (fs.read_text(f"{distribution.metadata}/RECORD") or "").splitlines()
    names = [row[0] for row in csv.reader(line[:4096] for line in lines) if row]
    files = {os.path.normpath(f"{distribution.site}/{name}") for name in names}
    for top in {name.partition("/")[0] for name in names} - {"", ".", ".."}:
        _remove(fs, f"{distribution.site}/{top}", files)
    if fs.lexists(distribution.metadata):
        fs.remove(distribution.metadata)


def _remove(fs: OverlayFS, path: str, files: set[str]) -> None:
    """A folder goes whole unless another distribution has files in it."""
    if path in files or all(f in files or f.endswith(".pyc") for f in fs.files_under(path)):
        if (path in files and fs.lexists(path)) or fs.is_dir(path):
            fs.remove(path)
        return
    for name in fs.names(path):
        _remove(fs, f"{path}/{name}", files)
