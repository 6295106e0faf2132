"""What belongs to a Nix output: its sibling outputs and what it propagates."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.nix_store import store_path, without_hash

_OUTPUT = re.compile(r"-(?:bin|cxxdev|dev|include|lib|out|python|static)$")


def sibling_outputs(fs: FileSystem, given: str, output: str) -> list[str]:
    """Other outputs of the same package: `result-lib` beside `result`, and those it propagates."""
    folder, name = os.path.split(given)
    stem = _OUTPUT.sub("", name)
    links = (
        [f"{folder}/{each}" for each in fs.names(folder) if each.startswith(stem)]
        if fs.is_link(given)
        else []
    )
    linked = [path for link in links if (path := fs.real(link)) == store_path(path)]
    linked = [path for path in linked if _package(path) == _package(output)]
    # Only a name with an output's suffix is a sibling: another build has the same plain name.
    found = [*linked, *propagated(fs, [output, *linked])]
    names = {without_hash(output)}
    siblings = []
    for path in found:
        name = without_hash(path)
        if _package(path) == _package(output) and name not in names and fs.is_dir(path):
            names.add(name)
            siblings.append(path)
    return siblings


def propagated(fs: FileSystem, outputs: Iterable[str]) -> list[str]:
    """Every store path that these propagate, at any depth, nearest first."""
    paths = list(outputs)
    own, seen = len(paths), set(paths)
    for path in paths:
        listed = fs.read_text(f"{path}/nix-support/propagated-build-inputs") or ""
        for each in listed.split():
            if each.startswith("/") and "\0" not in each and each not in seen:
                seen.add(each)
                paths.append(each)
    return paths[own:]


def _package(path: str) -> str:
    return _OUTPUT.sub("", without_hash(path))
