"""Nix's wrappers, scripts and compiled ones: the program behind, and the variables they set."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from gpuprobe.fs.base import FileSystem

_LARGEST = 1 << 17
_VARIABLES = "LD_LIBRARY_PATH|LD_PRELOAD|LD_BIND_NOW|PYTHONPATH|NIX_PYTHONPATH"
_EXEC = r"""(?m)^[ \t]*exec\s+(?:-a\s+\S+\s+)?["']?(/[^\s"']+)"""
_ASSIGNMENT = rf"(?m)^[ \t]*(?:export\s+)?({_VARIABLES})=(.*)$"
# makeBinaryWrapper keeps the command that made it as a comment inside the program.
_MADE_BY = r"makeCWrapper '(/[^']+)'"
_FLAG = rf"--(?:set|set-default|prefix|suffix) '({_VARIABLES})'(?: ':')? '([^']*)'"
_SITE_LIST = r"addsitedir\(p, k\), \[([^\]\[]*)\]"


class Wrapper(NamedTuple):
    """The program that a wrapper runs, and the variables that it sets."""

    program: str
    variables: dict[str, str]


def read_wrapper(fs: FileSystem, path: str) -> Wrapper | None:
    data = fs.read_bytes(path, _LARGEST) or b""
    if data.startswith(b"#!"):
        text = os.fsdecode(data)
        program = re.search(_EXEC, text)
        settings = [(name, _literal_parts(value)) for name, value in re.findall(_ASSIGNMENT, text)]
    elif b"makeCWrapper" in data:
        text = os.fsdecode(data)
        program, settings = re.search(_MADE_BY, text), re.findall(_FLAG, text)
    else:
        return None
    variables: dict[str, str] = {}
    for name, value in settings:
        parts = dict.fromkeys(f"{value}:{variables.get(name, '')}".split(":"))
        variables[name] = ":".join(filter(None, parts))
    return Wrapper(program[1], variables) if program and "\0" not in program[1] else None


def script_facts(fs: FileSystem, path: str) -> tuple[str | None, list[str]]:
    """The Python that a script names, and the folders that `wrapPythonPrograms` put on its path."""
    data = fs.read_bytes(path, _LARGEST) or b""
    shebang = re.match(rb"#!\s*(/[!-~]*/python[0-9.]*t?)\s", data)
    if not shebang:
        return None, []
    listed = re.search(_SITE_LIST, os.fsdecode(data))
    return os.fsdecode(shebang[1]), re.findall(r"'(/[^'\0]+)'", listed[1]) if listed else []


def _literal_parts(value: str) -> str:
    """The fixed folders of a shell value. makeWrapper also edits the old value with `${...}`."""
    value = re.sub(r"""["']""", "", re.sub(r"\$\{[^}]{0,1000}\}|\$\w+", ":", value.strip()))
    return ":".join(part for part in value.split(":") if part)
