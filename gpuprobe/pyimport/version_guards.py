"""Follows an import to the `raise` with which a package refuses the version of another.

It is the usual evaluator, with what such guards need besides: versions as tuples of numbers.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from gpuprobe.pyimport import imports, native, operators
from gpuprobe.pyimport.budget import THOROUGH
from gpuprobe.pyimport.context import Context, Flow
from gpuprobe.pyimport.needs import needed_modules
from gpuprobe.pyimport.values import (
    External,
    Function,
    Items,
    Partial,
    Value,
    is_constant,
    is_external,
    record,
)

_RELEASE = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9}){0,5})(?:\+[\w.]+)?")
_DOTTED = re.compile(r"\^?\(\\d\+\)(?:\\?\.\(\\d\+\)){0,5}")
_PARSER = re.compile(r"_?(?:(?:Loose|Strict|Numpy)?Version|parse|parse_version|version_parse)")


class VersionGuard(NamedTuple):
    """A `raise` that an import surely reaches, right after comparing a package's version."""

    module: str
    """The one whose import fails."""
    path: str
    refused: str
    """The top-level package whose version it is."""


def find_guard(at: Context, name: str, versions: Mapping[str, str]) -> Iterator[VersionGuard]:
    """`versions` has the installed version of `name`, and of each package that it may refuse."""
    guards = _Guards(at, name, versions)
    readers = {**at.readers, ast.Call: guards.call, ast.Compare: guards.compare}
    runners = {**at.runners, ast.Raise: guards.run_raise}
    runners |= dict.fromkeys((ast.Import, ast.ImportFrom), guards.run_import)
    try:
        imports.import_name(at._replace(readers=readers, runners=runners), name)
    except native.Stopped:
        yield from guards.found


class _Guards:
    """Readers and runners around the usual ones."""

    def __init__(self, at: Context, name: str, versions: Mapping[str, str]) -> None:
        self._readers, self._runners = at.readers, at.runners
        self._name, self._versions = name, versions
        self._compared: tuple[object, str] = (None, "")
        """The scope of the last comparison, and the package whose version decided it."""
        self.found: list[VersionGuard] = []

    def run_import(self, at: Context, node: ast.Import | ast.ImportFrom) -> Flow | None:
        """Many a `__version__` is computed in ways that are not followed."""
        self._runners[type(node)](at, node)
        changed = False
        for top, version in self._versions.items():
            for module in filter(None, map(at.state.modules.get, (top, f"{top}.version"))):
                names = at.state.heap.names(module)
                if type(names.get("__version__", "")) is not str:
                    names["__version__"], changed = version, True
        if changed and any(alias.name == "__version__" for alias in node.names):
            self._runners[type(node)](at, node)
        return None

    def call(self, at: Context, node: ast.Call) -> Value:
        name = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        callee = at.lookup(name) if type(node.func) is ast.Name else None
        if type(callee) is Function and "version" in name.lower():
            module = callee.frame.module
            if module.top == self._name:
                module.loads, module.effort = True, THOROUGH
        maps = is_external(callee, "builtins.map") and len(node.args) == 2
        if maps and getattr(node.args[0], "id", "") == "int":
            parts = operators.items_of(at.value(node.args[1]))
            numbers = [_release(each) for each in parts.values]
            if parts.exact and all(each and len(each) == 1 for each in numbers):
                return Items(each[0] for each in numbers if each)
        if name in ("compile", "match") and (numbers_found := _by_pattern(at, node)):
            return numbers_found
        result = self._readers[ast.Call](at, node)
        if type(result) is Items and result.exact and is_external(callee, "builtins.tuple"):
            return tuple(result.values)
        parses = _PARSER.fullmatch(name) and len(node.args) == 1 and not is_constant(result)
        if parses and (release := _release(at.value(node.args[0]))):
            return release + (0,) * (3 - len(release))
        return result

    def compare(self, at: Context, node: ast.Compare) -> Value:
        sides: list[Value] = []

        def noting(where: Context, each: ast.expr) -> Value:
            sides.append(at.value(each))
            return sides[-1]

        kinds = {type(each) for each in (node.left, *node.comparators)}
        result = self._readers[ast.Compare](at._replace(readers=dict.fromkeys(kinds, noting)), node)
        others = (top for top in self._versions if top != self._name)
        refused = (top for top in others if any(self._is_version(each, top) for each in sides))
        self._compared = (at.frame, next(refused, "") if type(result) is bool else "")
        return result

    def run_raise(self, at: Context, node: ast.Raise) -> Flow | None:
        frame, refused = self._compared
        own = at.frame.module.top == self._name and frame is at.frame
        fatal = own and refused and at.sure and not at.may_swallow
        if fatal and at.execution.module in needed_modules(at.state.trace.root):
            self.found.append(VersionGuard(self._name, at.frame.module.path, refused))
            raise native.Stopped
        return self._runners[ast.Raise](at, node)

    def _is_version(self, value: Value, top: str) -> bool:
        version, value = self._versions[top], (value,) if type(value) is int else value
        if type(value) is not tuple:
            return value == version
        return bool(value) and (*(_release(version) or [-1]), 0, 0)[: len(value)] == value


def _by_pattern(at: Context, node: ast.Call) -> Value:
    """`re`, with a pattern of dotted numbers alone. A compiled pattern is kept as its text."""
    if type(node.func) is not ast.Attribute or type(node.func.value) is not ast.Name:
        return None
    owner = at.lookup(node.func.value.id)
    if node.keywords or not (type(owner) is str or is_external(owner, "re")):
        return None
    pattern, *texts = [*[owner] * (type(owner) is str), *map(at.value, node.args)] or [None]
    if type(pattern) is not str or not _DOTTED.fullmatch(pattern):
        return None
    if node.func.attr == "compile":
        return None if texts else pattern
    release, wanted = _release(texts[0]) if len(texts) == 1 else None, pattern.count("(")
    if not release or len(release) < wanted:
        return None
    groups = Items(map(str, release[:wanted]))
    return record(at.state.heap, groups=Partial(External("builtins.tuple"), [groups], {}))


def _release(value: Value) -> tuple[int, ...] | None:
    found = _RELEASE.fullmatch(value) if type(value) is str else None
    return tuple(map(int, found[1].split("."))) if found else None
