"""What belongs to a Nix output: its sibling outputs and what it propagates."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable

from gpuprobe.elf.root import Root
from gpuprobe.folders import names_in
from gpuprobe.inventory.text import read_text
from gpuprobe.model.nix_store import store_path, without_hash

_OUTPUT = re.compile(r"-(?:bin|cxxdev|dev|include|lib|out|python|static)$")


def sibling_outputs(given: str, output: str, root: Root) -> list[str]:
    """Other outputs of the same package: `result-lib` beside `result`, and those it propagates."""
    folder, name = os.path.split(given)
    stem = _OUTPUT.sub("", name)
    links = (
        [f"{folder}/{each}" for each in names_in(folder) if each.startswith(stem)]
        if os.path.islink(given)
        else []
    )
    linked = [path for link in links if (path := root.real(link)) == store_path(path)]
    linked = [path for path in linked if _package(path) == _package(output)]
    # Only a name with an output's suffix is a sibling: another build has the same plain name.
    found = [*linked, *propagated([output, *linked], root)]
    names = {without_hash(output)}
    siblings = []
    for path in found:
        name = without_hash(path)
        if _package(path) == _package(output) and name not in names and os.path.isdir(path):
            names.add(name)
            siblings.append(path)
    return siblings


def propagated(outputs: Iterable[str], root: Root) -> list[str]:
    """Every store path that these propagate, at any depth, nearest first."""
    paths = list(outputs)
    own, seen = len(paths), set(paths)
    for path in paths:
        listed = read_text(f"{path}/nix-support/propagated-build-inputs") or ""
        for each in listed.split():
            if each.startswith("/") and "\0" not in each and (each := root.enter(each)) not in seen:
                seen.add(each)
                paths.append(each)
    return paths[own:]


def _package(path: str) -> str:
    return _OUTPUT.sub("", without_hash(path))
