"""What an image's `Entrypoint` and `Cmd` start."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import dropwhile
from typing import NamedTuple

from gpuprobe.fs.base import FileSystem
from gpuprobe.images import shell
from gpuprobe.model.image import Image
from gpuprobe.model.secrets import shown_command

_SHELLS = ("sh", "bash", "dash", "ash", "zsh")
_LAUNCHERS = ("env", "tini", "tini-static", "dumb-init", "catatonit", "nohup")
_LOADER_SETTING = re.compile(r"\bLD_(?:LIBRARY_PATH|PRELOAD)\b['\"\]]*\s*\+?=|\bldconfig\b")
_SOURCED = re.compile(r"(?m)(?:^|[;&]|\bthen\b|\bdo\b)[ \t]*(?:source|\.)[ \t]+([^\s;&|]+)")
_ACTIVATION = re.compile(r"\b(?:conda|mamba|micromamba)\s+(?:activate|run)\b")
_PYTHON = re.compile(r"python[\d.]*t?")
_MOST_STEPS = 20
_LARGEST_SCRIPT = 1 << 20


class Absent(NamedTuple):
    """A program without which the container does not start."""

    name: str
    script: str = ""
    """The one whose `#!` line names it."""
    not_executable: bool = False
    """It is there, but has no execute permission."""


class Unfollowed(NamedTuple):
    """Shell code that runs before the program."""

    name: str
    sets_path: bool
    """It is seen to change where the loader looks. Otherwise it reads code that might."""


class Start:
    """Follows the command through launchers, `sh -c` and `#!` lines. Nothing is run."""

    def __init__(self, fs: FileSystem, image: Image, variables: Mapping[str, str]) -> None:
        self._fs, self._variables, self._folder = fs, variables, image.working_dir
        self.programs: list[str] = []
        """The ELF files that are run."""
        self.python: str | None = None
        self.python_script: str | None = None
        self.absent: Absent | None = None
        self.unfollowed: list[Unfollowed] = []
        self._steps = 0
        for script in image.scripts:
            self._read_script(script)
        self._run((*image.entrypoint, *image.cmd), certain=not self.unfollowed)

    def find(self, name: str) -> str | None:
        """As execvp(3) does."""
        return next((path for path in self._places(name) if self._is_executable(path)), None)

    def _places(self, name: str) -> Iterator[str]:
        folders = [""] if "/" in name else self._variables.get("PATH", "").split(":")
        return (os.path.normpath(os.path.join(self._folder, each, name)) for each in folders)

    def _is_executable(self, path: str) -> bool:
        return self._fs.is_file(path) and bool(self._fs.stat(path).mode & 0o111)

    def _run(self, command: Sequence[str], certain: bool, script: str = "") -> None:
        """A command is not `certain` once shell code may have changed PATH, or replaced it."""
        self._steps += 1
        if not command or not command[0] or self._steps > _MOST_STEPS:
            return
        name, *arguments = command
        if not (path := self.find(name)):
            # The runtime brings nvidia-smi and its like.
            if certain and not os.path.basename(name).startswith("nvidia-"):
                there = next(filter(self._fs.is_file, self._places(name)), None)
                self.absent = Absent(there or name, script, there is not None)
            return
        head = self._fs.read_bytes(path, 256) or b""
        if head.startswith(b"#!"):
            line = os.fsdecode(head[2:].partition(b"\n")[0]).strip(" \t")
            self._run([*re.split("[ \t]+", line), path, *arguments], certain, path)
            return
        if head.startswith(b"\x7fELF") and path not in self.programs:
            self.programs.append(path)
        program = os.path.basename(name)
        if program in _LAUNCHERS:
            rest = list(dropwhile(lambda word: word[:1] == "-" or "=" in word, arguments))
            options = [each for each in arguments[: len(arguments) - len(rest)] if each != "--"]
            self._note(shown_command(" ".join((program, *options))), " ".join(options))
            self._run(rest, certain and not options, script)
        elif program in _SHELLS:
            self._shell(arguments, certain)
        elif _PYTHON.fullmatch(program):
            self.python, self.python_script = path, self._python_script(arguments)

    def _shell(self, arguments: list[str], certain: bool) -> None:
        rest = list(dropwhile(lambda word: word[:1] in "-+" or word == "pipefail", arguments))
        options = arguments[: len(arguments) - len(rest)]
        if not rest:
            return
        if any(re.fullmatch(r"-[a-z]*c[a-z]*", each) for each in options):
            self._note(f"the command {shown_command(rest[0])[:60]!r}", rest[0])
            last: list[str] = []
            for word in shell.words(rest[0]):
                last = [] if word in ("&&", ";") and last else [*last, word]
            plain = dropwhile(lambda word: word == "exec" or "=" in word, last)
            self._run(list(plain), False)
        else:
            self._read_script(os.path.normpath(os.path.join(self._folder, rest[0])))
            self._run(rest[1:], False)  # By custom it ends in `exec "$@"`.

    def _read_script(self, path: str) -> None:
        self._note(path, self._fs.read_text(path, _LARGEST_SCRIPT) or "")

    def _note(self, name: str, text: str) -> None:
        """The files that it reads by their plain names are looked into, one level down."""
        code, unknown = _code(text), False
        for word in _SOURCED.findall(code)[:_MOST_STEPS]:
            path = os.path.join(self._folder, shell.expanded(word.strip("'\""), self._variables))
            inner = self._fs.read_text(path, _LARGEST_SCRIPT)
            unknown |= (inner is None and "$" in word) or bool(_SOURCED.search(_code(inner or "")))
            code += f"\n{_code(inner or '')}"
        sets_path = bool(_LOADER_SETTING.search(code))
        if sets_path or unknown or _ACTIVATION.search(code):
            self.unfollowed.append(Unfollowed(name, sets_path))

    def _python_script(self, arguments: list[str]) -> str | None:
        rest = list(dropwhile(lambda word: re.fullmatch(r"-[A-VYZa-bd-ln-z]+", word), arguments))
        names = rest[:1]
        if names == ["-m"]:
            stem = "".join(rest[1:2]).replace(".", "/")
            names = [f"{stem}.py", f"{stem}/__main__.py"]
        paths = (os.path.normpath(os.path.join(self._folder, each)) for each in names)
        return next(
            (each for each in paths if each.endswith(".py") and self._fs.is_file(each)), None
        )


def _code(script: str) -> str:
    return re.sub(r"(?m)^[ \t]*#.*", "", script)
