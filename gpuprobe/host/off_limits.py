"""Keeps the code of the builds under check out of the processes that probe this machine."""

import os
import re
from collections.abc import Iterable, Mapping


class OffLimits:
    """The paths under check, from which nothing may be loaded or run."""

    def __init__(self, paths: Iterable[str] = ()) -> None:
        self._paths = {form for path in paths for form in _forms(path)}
        # A file that is checked by itself takes its libraries from beside it.
        self._beside = {os.path.dirname(path) for path in self._paths if os.path.isfile(path)}

    def holds(self, path: str) -> bool:
        """Whether `path` lies in a checked path, as it is spelled or through links."""
        return any(
            f"{form}/".startswith(f"{each.rstrip('/')}/")
            for form in _forms(path)
            for each in self._paths
        )

    def safe_folders(self, folders: Iterable[str]) -> list[str]:
        """Those of a search path that belong to no build. A relative one may be anything."""
        return [
            folder
            for folder in folders
            if folder.startswith("/")
            and not self.holds(folder)
            and self._beside.isdisjoint(_forms(folder))
        ]

    def for_tools(self, environment: Mapping[str, str]) -> Mapping[str, str]:
        """Without what would lead to a build's own nvcc, compiler or libraries."""
        if not self._paths:
            return environment
        kept = {
            name: value
            for name, value in environment.items()
            if not any(self.holds(word) for word in re.findall(r"/[^\s:;=]*", value))
        }
        for name in ("PATH", "LD_LIBRARY_PATH"):
            kept.pop(name, None)
            if folders := self.safe_folders(environment.get(name, "").split(":")):
                kept[name] = ":".join(folders)
        return kept


def _forms(path: str) -> set[str]:
    try:
        return {os.path.abspath(path), os.path.realpath(path)}
    except (OSError, ValueError):
        return set()
