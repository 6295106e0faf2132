"""Fixes in the terms of the tool that installed the file."""

from __future__ import annotations

import os
import shlex

from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.problems import Library, Supplier, Use


def pinned(origin: Origin) -> str:
    sign = "=" if origin.installer is Installer.CONDA else "=="
    return shlex.quote(origin.name + (sign + origin.version if origin.version else ""))


def reinstall(origin: Origin, otherwise: str = "replace it with an intact copy") -> str:
    if origin.installer is Installer.NIX:
        return "rebuild it; if the store is damaged, nix-store --verify --check-contents --repair"
    if not origin.name:
        return otherwise
    if origin.installer is Installer.PIP:
        return f"reinstall it: pip install --force-reinstall --no-deps {pinned(origin)}"
    if origin.installer is Installer.CONDA:
        return f"reinstall it: conda install --force-reinstall {pinned(origin)}"
    return f"reinstall the system's {origin.name} package"


def require(origin: Origin, requirement: str) -> str:
    tool = "conda" if origin.installer is Installer.CONDA else "pip"
    return f"{tool} install {shlex.quote(requirement)}"


def install(installer: Installer, supplier: Supplier | None, name: str) -> str:
    if installer is Installer.NIX:
        return (
            f"add {supplier.nix if supplier else f'the package that has {name}'} to buildInputs "
            "and rebuild"
        )
    if installer is Installer.CONDA:
        return (
            f"conda install {shlex.quote(supplier.conda)}"
            if supplier
            else f"conda install the package that has {name}"
        )
    if supplier and supplier.pip and installer is Installer.PIP:
        return (
            f"pip install {shlex.quote(supplier.pip)}, then check again: its folder may need "
            "to be on LD_LIBRARY_PATH"
        )
    if supplier:
        return f"install the CUDA release that has {name}, and put its folder on LD_LIBRARY_PATH"
    return f"install the system package that has {name}, or put its folder on LD_LIBRARY_PATH"


def reach(use: Use, copy: Library) -> str:
    """Put a library that exists on the file's search path."""
    folder = os.path.dirname(copy.path)
    if use.origin.installer is Installer.NIX:
        return (
            f"keep {folder} in its RUNPATH: add that package to buildInputs, or in postFixup run "
            "patchelf --add-rpath"
        )
    relative = os.path.relpath(folder, os.path.dirname(use.file))
    entry = (
        folder
        if relative.count("../") > 4 or folder.startswith(("/usr/", "/opt/"))
        else f"$ORIGIN/{relative}".removesuffix("/.")
    )
    patch = f"patchelf --add-rpath {shlex.quote(entry)} {shlex.quote(use.file)}"
    return (
        f"add its folder to the RUNPATH ({patch}), or run with "
        f"LD_LIBRARY_PATH={shlex.quote(folder)}"
    )


def prefer(winner: Library, working: Library) -> str:
    """Make the loader take the copy that works."""
    losing, folder = os.path.dirname(winner.path), os.path.dirname(working.path)
    if winner.via == "LD_LIBRARY_PATH":
        first = f"put {folder} first in it"
        return (
            f"take {losing} out of LD_LIBRARY_PATH, or {first}"
            if working.via
            else f"in LD_LIBRARY_PATH, put {folder} before {losing}"
        )
    if winner.via == "LD_PRELOAD":
        return f"take {winner.path} out of LD_PRELOAD"
    if winner.via in ("RUNPATH", "ld.so.cache", "default folder"):
        return (
            f"put {folder} first in the RUNPATH and rebuild, or run with "
            f"LD_LIBRARY_PATH={shlex.quote(folder)}"
        )
    return (
        f"replace {winner.path} with the copy that works, or run with "
        f"LD_PRELOAD={shlex.quote(working.path)}"
    )


def match(use: Use, library: Library, requirement: str | None) -> str:
    """Two packages that were not built for each other."""
    user = use.origin.name or os.path.basename(use.file)
    provider = str(library.origin) or os.path.basename(library.path)
    if use.origin.name and use.origin == library.origin:
        return reinstall(use.origin)
    if use.origin.installer is Installer.NIX:
        return (
            f"build {user} against the same {library.origin.name or provider} that it loads: "
            "override that input in one overlay"
        )
    if requirement:
        return f"install the version that is required: {require(use.origin, requirement)}"
    if use.origin.installer is Installer.CONDA and library.origin.name:
        return (
            f"let conda pick a pair that fits: conda install --force-reinstall {user} "
            f"{library.origin.name}"
        )
    if library.origin.name.startswith("nvidia-"):
        # Under one SONAME, NVIDIA's libraries only gain symbols.
        return f"{provider} is too old: pip install --upgrade {library.origin.name}"
    if use.origin.installer is Installer.PIP and library.origin.name:
        source = (
            f"pip install --force-reinstall --no-deps --no-build-isolation --no-binary {user} "
            f"{user}"
        )
        return (
            f"install the {user} made for {provider}, or the {library.origin.name} that "
            f"{use.origin} was built for; or rebuild it: {source}"
        )
    return (
        f"use the version of {provider} that {user} was built against, or rebuild {user} against "
        "this one"
    )
