"""Nix store paths, known by their shape so that a store may lie anywhere."""

import re

_STORE_PATH = re.compile(r".*/[0-9a-z]{32}-[^/]+")
_NAME = re.compile(r"(.*?)(?:-([0-9][^/]*))?", re.DOTALL)


def store_path(path: str) -> str | None:
    """The store path that `path` lies in."""
    found = _STORE_PATH.match(path)
    return found[0] if found else None


def without_hash(path: str) -> str:
    """What a store path is called."""
    return path.rpartition("/")[2][33:]


def store_name(path: str) -> tuple[str, str]:
    """A store path's name and version: ("python3.12-torch", "2.9.1-lib")."""
    found = _NAME.fullmatch(without_hash(path))
    assert found
    return found[1], found[2] or ""
