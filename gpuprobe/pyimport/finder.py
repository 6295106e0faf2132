"""Which file an import name leads to, in the order of CPython's `FileFinder`."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Collection, Iterable
from typing import NamedTuple

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.importance import Caveat
from gpuprobe.model.suffixes import STABLE_ABI

ABI_TAG = rf"\.(?:cpython-[^.]+|{STABLE_ABI}|pypy[^.]+|graalpy[^.]+)(?=\.so)"
UNLISTED = "a folder that cannot be read"
_TAGGED = re.compile(rf"[^.]+{ABI_TAG}\.so")


class ModuleFile(NamedTuple):
    """The file that an import name leads to."""

    path: str
    """A source, bytecode, an extension module, or "" for a namespace package."""
    folders: tuple[str, ...] = ()
    """Where a package's modules are."""

    @property
    def native(self) -> bool:
        return self.path.endswith(".so")


def is_tagged(name: str) -> bool:
    """Whether a file name carries a Python ABI tag."""
    return _TAGGED.fullmatch(name) is not None


def is_named_like_a_module(path: str) -> bool:
    """All that can be told of a file that is gone."""
    name = os.path.basename(path)
    return is_tagged(name) or not name.startswith("lib")


def module_name(path: str, site: str) -> str:
    folder, _, name = path[len(site) + 1 :].rpartition("/")
    parts = [*folder.split("/"), name.partition(".")[0]]
    return ".".join(part for part in parts if part not in ("", "__init__"))


def absolute(name: str, package: str) -> str:
    bare = name.lstrip(".")
    level = len(name) - len(bare)
    if not level:
        return name
    base = package.rsplit(".", level - 1)[0]
    return f"{base}.{bare}" if bare else base


class Finder:
    """Finds modules, and the `gone` files too: those should exist, so importing one must fail."""

    def __init__(
        self, fs: FileSystem, suffixes: tuple[str, ...], gone: Collection[str] = ()
    ) -> None:
        self.fs = fs
        self.suffixes = suffixes
        self.gone = gone
        self._gone_from: dict[str, list[str]] = {}
        for folder, name in map(os.path.split, gone):
            self._gone_from.setdefault(folder, []).append(name)
        self.unread: set[str] = set()
        """Folders that an import looked in, and that may not be read."""
        self._listings: dict[str, dict[str, list[str]]] = {}

    def find(
        self, name: str, folders: Iterable[str], caveats: set[Caveat] | None = None
    ) -> ModuleFile | None:
        """One part of a dotted name. Folders that cannot be listed are added to `caveats`."""
        portions, foreign = [], None
        for folder in folders:
            names = self._listing(folder, caveats).get(name, ())
            if name in names and self.fs.is_dir(package := f"{folder}/{name}"):
                if start := self._importable(
                    "__init__", self._listing(package, caveats).get("__init__", ())
                ):
                    return ModuleFile(f"{package}/{start}", (package,))
                portions.append(package)
            if file := self._importable(name, names):
                if f"{folder}/{file}" in self.gone:  # A compiled module may have its source too.
                    file = self._importable(name, [n for n in names if n != file]) or file
                return ModuleFile(f"{folder}/{file}")
            foreign = foreign or next((f"{folder}/{n}" for n in names if is_tagged(n)), None)
        # A module for another Python is not found, and is the reason why.
        if foreign:
            return ModuleFile(foreign)
        return ModuleFile("", tuple(portions)) if portions else self._gone_with(name, folders)

    def _gone_with(self, name: str, folders: Iterable[str]) -> ModuleFile | None:
        """A package whose folder is gone is not found, and a module that it held says why."""
        tops = tuple(f"{folder}/{name}/" for folder in folders) if self.gone else ()
        held = (path for path in self.gone if path.startswith(tops) and path.endswith(".so"))
        return next(map(ModuleFile, filter(is_named_like_a_module, held)), None)

    def is_visible(self, file: ModuleFile) -> bool:
        """Whether Python finds it too, as it does not one that is gone or has another tag."""
        suffix = "." + os.path.basename(file.path).partition(".")[2]
        return not file.native or (suffix in self.suffixes and file.path not in self.gone)

    def exists(self, dotted: str, folders: Iterable[str]) -> bool:
        """Whether some Python would find a module. What is below a plain one is not known."""
        if dotted.partition(".")[0] in sys.stdlib_module_names:
            return True
        for part in dotted.split("."):
            file = self.find(part, folders)
            if file is None or not file.folders:
                return file is not None
            folders = file.folders
        return True

    def _importable(self, stem: str, names: Collection[str]) -> str | None:
        ends = (*self.suffixes, ".py", ".pyc")
        return next((stem + end for end in ends if stem + end in names), None)

    def _listing(self, folder: str, caveats: set[Caveat] | None) -> dict[str, list[str]]:
        if folder not in self._listings:
            names = self.fs.names(folder) + self._gone_from.get(folder, [])
            if not names and self.fs.is_dir(folder) and not self.fs.is_listable(folder):
                self.unread.add(folder)
            listing = self._listings[folder] = {}
            for name in names:
                listing.setdefault(name.partition(".")[0], []).append(name)
        if caveats is not None and folder in self.unread:
            caveats.add(Caveat(folder, UNLISTED))
        return self._listings[folder]
