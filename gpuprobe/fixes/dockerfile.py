"""Actions as lines of a Dockerfile."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpuprobe.fixes.actions import (
    PATH_LISTS,
    Action,
    EditLibraryPath,
    Install,
    Patch,
    SetEnv,
    Symlink,
    Tool,
)
from gpuprobe.fixes.plan import Step


@dataclass(frozen=True)
class DockerfileLine(Action):
    """Another action, as a line to add to the Dockerfile."""

    action: Action
    line: str

    def command(self) -> str:
        return self.line

    def shell(self) -> str:
        return self.action.shell()

    def record(self) -> dict[str, Any]:
        own = {"text": str(self), "command": self.line, "dockerfile": self.line}
        return self.action.record() | own


def as_lines(
    fixes: Sequence[Action], variables: Mapping[str, str], mounts: Sequence[str], *, as_root: bool
) -> list[Action]:
    """`mounts` are this machine's folders in the image. What changes those stays a command.

    Whatever follows a first `RUN` is a comment to its shell, so that the whole line can be pasted.
    """
    lines: list[Action] = []
    for action in fixes:
        if not (line := _line(action, variables, mounts)):
            lines.append(action)
            continue
        words = "" if as_root or not line.startswith("RUN") else ", before the USER line"
        words += ", once the image has patchelf" if isinstance(action, Patch) else ""
        named = isinstance(action, EditLibraryPath)
        after = ("" if named else action.after) + words
        lines.append(DockerfileLine(action, line, after=after, separator=action.separator))
    first = lines[0] if lines else None
    if isinstance(first, DockerfileLine) and first.line.startswith("RUN"):
        if first.after:
            lines[0] = replace(first, after=f"  # {first.after.lstrip(',; ')}")
        elif len(lines) > 1:
            lines[1] = replace(lines[1], separator=f"  # {lines[1].separator.lstrip(',; ')}")
    return lines


def with_lines(
    steps: Sequence[Step], variables: Mapping[str, str], mounts: Sequence[str]
) -> Iterator[Step]:
    for step in steps:
        yield replace(step, dockerfile=_line(step.action, variables, mounts))
        if isinstance(step.action, SetEnv | EditLibraryPath):
            variables = step.action.applied(variables)


def is_outside(action: Action, mounts: Sequence[str]) -> bool:
    """Whether it is about files of this machine that are shown in the image."""
    match action:
        case Patch(file=place) | Symlink(link=place) | EditLibraryPath(folder=place):
            places: Sequence[str] = [place]
        case Install(tool=Tool(folder=place)) | SetEnv(value=str(place)):
            places = [place]
        case _:
            places = action.arguments()
    return any(f"{each}/".startswith(f"{mount}/") for each in places for mount in mounts)


def _line(action: Action, variables: Mapping[str, str], mounts: Sequence[str]) -> str:
    """Empty where no line makes the repair. `variables` are the image's."""
    if is_outside(action, mounts):
        return ""
    line = ""
    match action:
        case EditLibraryPath(add=True):
            line = _set("LD_LIBRARY_PATH", action.folder, variables)
        case EditLibraryPath(rest=str(rest)):
            line = _set("LD_LIBRARY_PATH", rest, {})
        case SetEnv(exported=True):
            line = _set(action.name, action.value or "", variables if action.value else {})
        case Install(tool=Tool(name="apt")) if action.shell():
            packages = shlex.join(action.requirements)
            line = f"RUN apt-get update && apt-get install -y --no-install-recommends {packages}"
        case _ if action.shell():
            line = f"RUN {action.shell()}"
    # A new line would start another instruction, and `<<` a here-document.
    return line if line.isprintable() and "<<" not in line else ""


def _set(name: str, value: str, variables: Mapping[str, str]) -> str:
    rest = f":${name}" if name in PATH_LISTS and variables.get(name) else ""
    if re.fullmatch(r"[\w/.:+,@=-]+", value):
        return f"ENV {name}={value}{rest}"
    escaped = re.sub(r'(["$\\])', r"\\\1", value)
    return f'ENV {name}="{escaped}{rest}"'
