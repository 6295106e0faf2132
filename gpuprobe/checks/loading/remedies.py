"""Fixes that several loading rules offer, in the terms of the tool that installed the file."""

from __future__ import annotations

import os
import shlex

from gpuprobe.checks.loading.cases import Library
from gpuprobe.checks.loading.wording import name_of
from gpuprobe.fixes.actions import (
    Action,
    EditLibraryPath,
    Install,
    Manual,
    Reinstall,
    RunCommand,
    SetEnv,
)
from gpuprobe.loader.records import Via
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.problems import Use
from gpuprobe.packages.known import package_rows


def package_name(use: Use) -> str:
    """Quoted, because the words after a command get pasted with it."""
    return shlex.quote(use.origin.name or name_of(use.file))


def otherwise(advice: str) -> Action:
    return Manual(advice, separator="; or ")


def reinstall(
    origin: Origin, unowned: str = "replace it with an intact copy", damaged: bool = False
) -> Action:
    if origin.installer is Installer.NIX:
        repair = ("nix-store", "--verify", "--check-contents", "--repair")
        return RunCommand(repair, before="rebuild it; if the store is damaged, ")
    if not origin.name:
        return Manual(unowned)
    if origin.installer in (Installer.PIP, Installer.CONDA):
        return Reinstall(origin, fresh=damaged, before="reinstall it: ")
    return Manual(f"reinstall the system's {origin.name} package")


def prefer(winner: Library, working: Library) -> list[Action]:
    """Make the loader take the copy that works. The other stays, as other files may need it."""
    losing, folder = os.path.dirname(winner.path), os.path.dirname(working.path)
    if winner.via is Via.LIBRARY_PATH and working.via:
        drop = EditLibraryPath(losing, add=False, words=f"take {losing} out of LD_LIBRARY_PATH")
        return [drop, EditLibraryPath(folder, add=True, words=f"put {folder} first in it")]
    if winner.via is Via.LIBRARY_PATH:
        words = f"in LD_LIBRARY_PATH, put {folder} before {losing}"
        return [EditLibraryPath(folder, add=True, words=words)]
    if winner.via is Via.PRELOAD:
        return [Manual(f"take {winner.path} out of LD_PRELOAD")]
    if winner.via in (Via.RUNPATH, Via.CACHE, Via.DEFAULT):
        return [
            Manual(f"put {folder} first in the RUNPATH and rebuild"),
            SetEnv("LD_LIBRARY_PATH", folder, before="run with "),
        ]
    preload = SetEnv("LD_PRELOAD", working.path, before="run with ")
    if winner.via is Via.RPATH:
        return [Manual(f"put {folder} first in the RPATH and rebuild"), preload]
    return [preload]


def match(use: Use, library: Library, requirement: str | None) -> list[Action]:
    """For two packages that were not built for each other."""
    user, installer, name = package_name(use), use.origin.installer, library.origin.name
    provider = str(library.origin) or name_of(library.path)
    if use.origin.name and use.origin == library.origin:
        return [reinstall(use.origin)]
    if installer is Installer.NIX:
        same = f"build {user} against the same {name or provider} that it loads"
        return [Manual(f"{same}: override that input in one overlay")]
    if requirement:
        return [Install(installer, (requirement,), before="install the version that is required: ")]
    if installer is Installer.CONDA and name:
        pair = (use.origin.name, name) if use.origin.name else (name,)
        words = "let conda pick a pair that fits: "
        return [Install(installer, pair, ("--force-reinstall",), before=words)]
    if any(name.startswith(prefixes) for _, prefixes in package_rows("additive")):
        return [Install(Installer.PIP, (name,), ("--upgrade",), before=f"{provider} is too old: ")]
    if installer is Installer.PIP and name:
        own, (pin,) = use.origin.name, Reinstall(use.origin).install().requirements
        anew = ("--no-cache-dir", "--no-build-isolation", "--no-binary", own)
        flags = ("--force-reinstall", "--no-deps", *anew)
        return [
            Manual(f"install the {user} made for {provider}"),
            Manual(f"the {name} that {use.origin} was built for"),
            Install(installer, (pin,), flags, before="rebuild it: ", separator="; or "),
        ]
    return [
        Manual(f"use the version of {provider} that {user} was built against"),
        Manual(f"rebuild {user} against this one"),
    ]
