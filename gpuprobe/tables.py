"""Reads gpuprobe's own data files, each when it is first needed.

A table is named by its package and its file in that package's `data/`: "gpu/nvidia/gpus.toml".
"""

from __future__ import annotations

import os
from functools import cache
from typing import Any

from gpuprobe.fs.local import LOCAL


def text(name: str) -> str:
    package, file = name.rsplit("/", 1)
    return LOCAL.read(f"{os.path.dirname(__file__)}/{package}/data/{file}").decode()


def rows(name: str) -> list[list[str]]:
    """Rows of words, with comments: for what most checks read, as no parser need be imported."""
    return [words for line in text(name).splitlines() if (words := line.partition("#")[0].split())]


@cache
def table(name: str) -> dict[str, Any]:
    """A TOML or JSON file."""
    if name.endswith(".json"):
        import json

        return dict(json.loads(text(name)))
    import tomllib

    return tomllib.loads(text(name))
