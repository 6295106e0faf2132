"""Nix's wrappers, scripts and compiled ones: the program behind, and the variables they set."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuprobe.fs.base import FileSystem
from gpuprobe.model.variables import Edit, Setting

_LARGEST = 1 << 17
_MOST_WRAPPERS = 8
_VARIABLES = (
    "LD_LIBRARY_PATH|LD_PRELOAD|LD_BIND_NOW|GLIBC_TUNABLES|NIX_LD|NIX_LD_LIBRARY_PATH"
    "|PYTHONPATH|NIX_PYTHONPATH"
)
_EXEC = r"""(?m)^[ \t]*exec\s+(?:-a\s+\S+\s+)?["']?(/[^\s"']+)"""
_STATEMENT = rf"(?m)^[ \t]*(?:(?:export[ \t]+)?({_VARIABLES})=(.*)|unset[ \t]+({_VARIABLES}))$"
_EXPANSION = r"\$\{[^}]{0,1000}\}|\$\w+"
# makeBinaryWrapper keeps the command that made it as a comment inside the program.
_MADE_BY = r"makeCWrapper '(/[^']+)'"
_FLAG = rf"--({'|'.join(Edit)}) '({_VARIABLES})'(?: ':')?(?: '([^']*)')?"
_SITE_LIST = r"addsitedir\(p, k\), \[([^\]\[]*)\]"


class Wrapper(NamedTuple):
    """The program that a wrapper runs, and what it does to the variables, in order."""

    program: str
    settings: tuple[Setting, ...]


def read_wrapper(fs: FileSystem, path: str) -> Wrapper | None:
    """A wrapper, together with those that it runs in turn."""
    whole = None
    for each in wrapper_chain(fs, path):
        whole = Wrapper(each.program, (*(whole.settings if whole else ()), *each.settings))
    return whole


def wrapper_chain(fs: FileSystem, path: str) -> Iterator[Wrapper]:
    """The wrappers on the way from `path` to a program, outermost first."""
    for _ in range(_MOST_WRAPPERS):
        wrapper = _read_one(fs, path)
        if wrapper is None:
            return
        yield wrapper
        path = wrapper.program


def settings_by_program(
    fs: FileSystem, paths: Iterable[str], python: str | None
) -> dict[str, tuple[Setting, ...]]:
    """What the wrappers among `paths` set for each program. A Python script's is `python`."""
    wrappers = filter(None, (read_wrapper(fs, path) for path in paths))
    # Of a program that is wrapped twice, the outer wrapper has the most settings.
    by_length = sorted(wrappers, key=lambda each: len(each.settings))
    found = {each.program: each.settings for each in by_length if each.settings}
    scripts = {each: None for path, each in found.items() if script_facts(fs, path)[0]}
    if python and scripts:
        settings = [setting for each in scripts for setting in each]
        if len(scripts) > 1:
            # One process stands for all the scripts, so none may take a folder from another.
            settings = [each._replace(edit=Edit.PREFIX) for each in settings]
        found[python] = (*settings, *found.get(python, ()))
    return found


def script_facts(fs: FileSystem, path: str) -> tuple[str | None, list[str]]:
    """The Python that a script names, and the folders that `wrapPythonPrograms` put on its path."""
    data = fs.read_bytes(path, _LARGEST) or b""
    shebang = re.match(rb"#!\s*(/[!-~]*/python[0-9.]*t?)\s", data)
    if not shebang:
        return None, []
    listed = re.search(_SITE_LIST, os.fsdecode(data))
    return os.fsdecode(shebang[1]), re.findall(r"'(/[^'\0]+)'", listed[1]) if listed else []


def _read_one(fs: FileSystem, path: str) -> Wrapper | None:
    data = fs.read_bytes(path, _LARGEST) or b""
    if data.startswith(b"#!"):
        text = os.fsdecode(data)
        program, settings = re.search(_EXEC, text), tuple(_shell_settings(text))
    elif b"makeCWrapper" in data:
        text = os.fsdecode(data)
        program = re.search(_MADE_BY, text)
        settings = tuple(Setting(Edit(edit), *rest) for edit, *rest in re.findall(_FLAG, text))
    else:
        return None
    return Wrapper(program[1], settings) if program and "\0" not in program[1] else None


def _shell_settings(text: str) -> Iterator[Setting]:
    """An assignment's fixed folders go before or after the old value, or take its place."""
    for name, value, unset in re.findall(_STATEMENT, text):
        if unset:
            yield Setting(Edit.UNSET, unset, "")
        elif default := re.fullmatch(rf'"?\$\{{{name}:?-([^}}]*)\}}"?', value.strip()):
            yield Setting(Edit.DEFAULT, name, _folders(default[1]))
        else:
            old = (each for each in re.finditer(_EXPANSION, value) if name in each[0])
            if first := next(old, None):
                edits = {Edit.PREFIX: value[: first.start()], Edit.SUFFIX: value[first.end() :]}
                yield from (Setting(e, name, f) for e, v in edits.items() if (f := _folders(v)))
            else:
                # Another variable or a command may bring the old value back.
                edit = Edit.PREFIX if "$" in value or "`" in value else Edit.SET
                yield Setting(edit, name, _folders(value))


def _folders(value: str) -> str:
    value = re.sub(r"""["']""", "", re.sub(_EXPANSION, ":", value.strip()))
    return ":".join(part for part in value.split(":") if part)
