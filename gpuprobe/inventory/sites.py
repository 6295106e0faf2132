"""What Python makes of an environment's site-packages: the user site, and links to nothing."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping

from gpuprobe.fs.base import FileSystem
from gpuprobe.inventory.interpreter import path_entries, venv_settings
from gpuprobe.inventory.layout import top_modules
from gpuprobe.model.build import Inventory, Layout
from gpuprobe.model.nix_store import store_path


def with_user_site(build: Inventory, variables: Mapping[str, str], fs: FileSystem) -> Inventory:
    """As in site.py, it comes after a venv's own packages, and before all other installed ones."""
    python, home = build.interpreter, variables.get("HOME")
    base = variables.get("PYTHONUSERBASE") or (home and f"{home}/.local")
    turned_off = variables.get("PYTHONNOUSERSITE", "").strip("0")
    if turned_off or not (base and python and python.version):
        return build
    # Nix's wrappers turn it off.
    if python.assumed or build.layout is Layout.NIX or store_path(python.path):
        return build
    name = f"python3.{python.version[1]}{'t' * python.free_threaded}"
    site = os.path.abspath(f"{base}/lib/{name}/site-packages")
    prefix = os.path.dirname(os.path.dirname(python.path))
    if site in build.sites or not (names := fs.names(site)):
        return build
    venv = venv_settings(fs, prefix)
    if venv and venv.get("include-system-site-packages", "").lower() != "true":
        return build
    # What the user named, short of a whole environment, is what is to be judged.
    whole = build.layout in (Layout.CONDA, Layout.PREFIX)
    later = [
        each
        for each in build.sites[0 if whole else 1 :]
        if each in python.sites and not (venv and each.startswith(f"{prefix}/"))
    ]
    at = build.sites.index(later[0]) if later else len(build.sites)
    sites = (*build.sites[:at], site, *build.sites[at:], *path_entries(fs, site))
    own = [each for each in later if each.startswith(build.inside)]
    hidden = {name.partition(".")[0] for each in own for name in fs.names(each)}
    packages = (each for each in names if fs.is_file(f"{site}/{each}/__init__.py"))
    shadows = [each for each in top_modules(fs, site, packages) if each in hidden]
    return build._replace(
        sites=tuple(dict.fromkeys(sites)), editable=(*build.editable, *shadows), user_site=site
    )


def dangling_modules(fs: FileSystem, sites: Iterable[str]) -> Iterator[str]:
    """The top-level modules, package folders and `__init__.py` files that are links to nothing."""
    for site in sites:
        for name in (each for each in fs.names(site) if each.removesuffix(".py").isidentifier()):
            for path in (f"{site}/{name}", f"{site}/{name}/__init__.py"):
                if fs.is_link(path) and _leads_nowhere(fs, path):
                    yield path


def _leads_nowhere(fs: FileSystem, link: str) -> bool:
    try:
        fs.stat(link)
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False
