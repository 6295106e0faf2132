"""What kind of thing a path is."""

from __future__ import annotations

import os
from collections.abc import Iterable

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.build import Layout
from gpuprobe.model.nix_store import store_path


def layout_of(fs: FileSystem, path: str) -> Layout:
    if not fs.is_dir(path):
        return Layout.FILE
    names = set(fs.names(path))
    if "pyvenv.cfg" in names:
        return Layout.VENV
    if "conda-meta" in names:
        return Layout.CONDA
    if path.endswith("-packages") or any(n.endswith((".dist-info", ".egg-info")) for n in names):
        return Layout.SITE_PACKAGES
    python = enclosing_site(fs, path) or any(_is_module(fs, path, name) for name in names)
    if store_path(path) == path or "nix-support" in names:
        return Layout.FOLDER if python else Layout.NIX
    return Layout.PREFIX if names & {"bin", "lib", "lib64"} and not python else Layout.FOLDER


def enclosing_site(fs: FileSystem, folder: str) -> str | None:
    """The folder on Python's path that `folder` is a package of."""
    head, found, _ = f"{folder}/".rpartition("-packages/")
    if found and head.endswith(("/site", "/dist")):
        return f"{head}-packages"
    site = None
    # A package's `lib/` has no `__init__.py` of its own.
    for _ in range(3):
        while folder != "/" and fs.is_file(f"{folder}/__init__.py"):
            site = folder = os.path.dirname(folder)
        if site or os.path.basename(folder) not in ("lib", "libs", "lib64", "bin", ".libs"):
            break
        folder = os.path.dirname(folder)
    return site


def enclosing_prefix(folder: str) -> str | None:
    """The prefix whose `lib/python3.x` holds `folder`."""
    for lib in ("/lib/python3", "/lib64/python3"):
        if lib in folder:
            return folder.rpartition(lib)[0].removesuffix(
                "/local" if "dist-packages" in folder else ""
            )
    return None


def top_modules(fs: FileSystem, site: str, folders: Iterable[str]) -> list[str]:
    """Those folders of a site and its lone modules, as far as they are meant to be imported."""
    names = {*folders, *(name[:-3] for name in fs.names(site) if name.endswith(".py"))}
    return sorted(name for name in names - {"setup", "conftest"} if name.isidentifier())


def _is_module(fs: FileSystem, folder: str, name: str) -> bool:
    return ".cpython-" in name or fs.is_file(f"{folder}/{name}/__init__.py")
