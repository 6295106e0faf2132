"""The standard library, as far as packages ask it which platform this is and where files are."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Mapping, Sequence
from itertools import groupby, islice

from gpuprobe.fs.base import FileSystem
from gpuprobe.pyimport.operators import items_of, join_path
from gpuprobe.pyimport.values import (
    MOST_ITEMS,
    UNKNOWN,
    Items,
    Module,
    Outside,
    Value,
    joined,
    made_from,
    truth,
)

# <bits/dlfcn.h>
RTLD_LAZY, RTLD_NOW, RTLD_GLOBAL = 0x1, 0x2, 0x100
DLOPEN_FLAGS = {
    "RTLD_LAZY": RTLD_LAZY,
    "RTLD_NOW": RTLD_NOW,
    "RTLD_NOLOAD": 0x4,
    "RTLD_DEEPBIND": 0x8,
    "RTLD_GLOBAL": RTLD_GLOBAL,
    "RTLD_LOCAL": 0,
    "RTLD_NODELETE": 0x1000,
}
_ATTRIBUTES = {
    **dict.fromkeys(("getdlopenflags", "setdlopenflags", *DLOPEN_FLAGS), True),
    **dict.fromkeys(("add_dll_directory", "getwindowsversion", "frozen", "_MEIPASS"), False),
}
_SAME = frozenset({"builtins.str", "os.fspath", "os.fsdecode", "os.fsencode", "os.path.expanduser"})
_NORMALISING = frozenset({"abspath", "absolute", "as_posix", "normpath", "realpath", "resolve"})
_TESTS = {
    "exists": "exists",
    **dict.fromkeys(("isfile", "is_file"), "is_file"),
    **dict.fromkeys(("isdir", "is_dir"), "is_dir"),
}


class Standard:
    """`readable` are the build's folders: what lies elsewhere is unknown, not looked at."""

    def __init__(
        self,
        fs: FileSystem,
        version: tuple[int, int] | None,
        machine: str,
        environment: Mapping[str, str],
        sites: Sequence[str],
        readable: Sequence[str],
    ) -> None:
        self.fs = fs
        self.environment: dict[str, Value] = dict(environment)
        self.path = Items(sites, exact=False)
        self.tested: set[str] = set()
        """The paths whose existence was asked about, and the patterns that were listed."""
        self._readable = tuple(folder.rstrip("/") + "/" for folder in readable)
        self._values: dict[str, Value] = {
            "sys.platform": "linux",
            "sys.path": self.path,
            "sys.implementation.name": "cpython",
            "os.name": "posix",
            "os.sep": "/",
            "os.path.sep": "/",
            "os.pardir": "..",
            "os.pathsep": ":",
            "typing.TYPE_CHECKING": False,
        }
        if version:
            self._values["sys.version_info"] = (*version, 99)
            self._values["sys.version_info.major"] = version[0]
            self._values["sys.version_info.minor"] = version[1]
        self._results = {
            "platform.system": "Linux",
            "platform.machine": machine,
            "platform.python_implementation": "CPython",
        }

    def value(self, name: str) -> Value:
        return self._values[name] if name in self._values else Outside(name)

    def call(self, name: str, arguments: list[Value], sure: bool = True) -> Value:
        first = arguments[0] if arguments else UNKNOWN
        family, _, function = name.rpartition(".")
        if name in self._results:
            return self._results[name]
        if name in ("os.getenv", "os.environ.get") and type(first) is str:
            return self.environment.get(first, arguments[1] if len(arguments) > 1 else None)
        if name == "os.environ.setdefault" and type(first) is str:
            return self.environment.setdefault(first, arguments[-1] if sure else UNKNOWN)
        if name == "os.walk" and type(first) is str and self._is_readable(first):
            return _walk(self.fs, first)
        if name == "os.scandir" and type(first) is str:
            return self.path_method(first, "iterdir", [])
        if name == "os.path.join" or (family == "pathlib" and function.endswith("Path")):
            return join_path(arguments)
        if name in _SAME and type(first) is str:
            return first
        if name in ("os.path.dirname", "os.path.basename") and type(first) is str:
            return getattr(os.path, function)(first)
        if type(first) is str and (family == "os.path" or name in ("glob.glob", "os.listdir")):
            return self.path_method(first, function, arguments[1:])
        if name == "ctypes.util.find_library":
            return made_from([joined(("lib", first, ".so*"))])
        return _builtin(function, arguments) if family == "builtins" else made_from(arguments)

    def path_attribute(self, path: str, name: str) -> Value:
        """Of a `pathlib.Path` or an `os.DirEntry`."""
        if name == "parents":
            return tuple(path.rsplit("/", up)[0] for up in range(1, min(path.count("/"), 32)))
        known = {"parent": os.path.dirname(path), "name": os.path.basename(path), "path": path}
        return known.get(name, made_from([path]))

    def path_method(self, path: str, name: str, arguments: list[Value]) -> Value:
        """Of a `pathlib.Path`, or the function of that name in `os.path`."""
        if name in _NORMALISING:
            return os.path.normpath(path)
        if name in ("joinpath", "with_name"):
            return join_path([path if name == "joinpath" else os.path.dirname(path), *arguments])
        pattern = join_path([path, *arguments[:1]]) if name == "glob" else path
        inside = type(pattern) is str and self._is_readable(pattern)
        if inside and name in _TESTS:
            self.tested.add(os.path.normpath(path))
            return getattr(self.fs, _TESTS[name])(path)
        if inside and name in ("glob", "iterdir", "listdir") and "**" not in pattern:
            self.tested.update([pattern] if name == "glob" else ())
            found = _glob(self.fs, pattern if name == "glob" else f"{path}/*")
            return Items(map(os.path.basename, found) if name == "listdir" else found)
        return made_from([pattern, *arguments])

    def _is_readable(self, path: str) -> bool:
        return "\0" not in path and f"{os.path.normpath(path)}/".startswith(self._readable)


def _walk(fs: FileSystem, top: str) -> Items:
    """Only as far as libraries go, so that nothing is decided by it."""
    found = []
    for folder, files in islice(groupby(fs.files_under(top), os.path.dirname), MOST_ITEMS):
        if libraries := [name for name in map(os.path.basename, files) if ".so" in name]:
            found.append((folder, UNKNOWN, Items(libraries, exact=False)))
    return Items(found, exact=False)


def _builtin(name: str, arguments: list[Value]) -> Value:
    first = arguments[0] if arguments else UNKNOWN
    attribute = arguments[1] if len(arguments) > 1 and type(arguments[1]) is str else ""
    if name == "hasattr" and type(first) is Outside:
        return _ATTRIBUTES.get(attribute, UNKNOWN)
    if name == "hasattr" and type(first) is Module and attribute in first.names:
        return True
    if name == "getattr" and attribute in DLOPEN_FLAGS:
        return DLOPEN_FLAGS[attribute]
    if name == "getattr" and type(first) is Outside and _ATTRIBUTES.get(attribute) is False:
        return arguments[-1]
    if name == "bool" and truth(first) is not None:
        return truth(first)
    if name in ("all", "any") and (items := items_of(first)).exact:
        truths, decisive = set(map(truth, items.values)), name == "any"
        return decisive if decisive in truths else UNKNOWN if None in truths else not decisive
    if name == "int" and type(first) is str and first.isascii() and first.isdigit():
        return int(first[:18])
    if name in ("list", "tuple", "sorted", "set", "reversed") and arguments:
        items = items_of(first)
        return Items(items.values[:: -1 if name == "reversed" else 1], items.exact)
    if name == "len" and items_of(first).exact:
        return len(items_of(first).values)
    return made_from(arguments)


def _glob(fs: FileSystem, pattern: str) -> list[str]:
    found = [""]
    for part in pattern.strip("/").split("/")[:64]:
        if any(mark in part for mark in "*?["):
            found = [f"{at}/{n}" for at in found for n in fnmatch.filter(fs.names(at or "/"), part)]
        else:
            found = [f"{at}/{part}" for at in found]
        del found[MOST_ITEMS:]
    return [path for path in found if fs.lexists(path)]
