"""pip's requirements files, read here first: uv builds an editable despite `--no-build`."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator

from packaging.requirements import InvalidRequirement, Requirement

from gpuprobe.formats.documents import decode
from gpuprobe.fs.user_files import reading
from gpuprobe.index.uv import Uv
from gpuprobe.model.errors import InputError
from gpuprobe.model.secrets import without_secrets
from gpuprobe.packages.metadata import normal_name

_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[\s=]*(.*)")
_PASSED_ON = ("-i", "--index-url", "--extra-index-url", "--no-index")
_NEEDLESS = ("--only-binary", "--prefer-binary", "--use-feature")
_LOCATION = re.compile(r"[./~]|[a-z+]+:[/.]|\$\{|[\w.-]+/|\S+\.(whl|tar\.gz|zip)\b")
_WHEEL = re.compile(r"\.whl(?![\w./-])")


class RequirementsTxt:
    """A file with all that it includes."""

    def __init__(self, path: str) -> None:
        self.set_aside: dict[str, str] = {}
        """Why each requirement is not fetched, by its name or else its place."""
        self._excluded: set[str] = set()
        self._lines: list[str] = []
        self._flags: list[str] = []
        self._read: set[str] = set()
        self._add_file(path)

    def arguments(self, uv: Uv, without: Collection[str]) -> list[str]:
        """For `uv pip install`."""
        arguments = [*self._flags, "-r", uv.write("requirements.txt", "\n".join(self._lines))]
        if excluded := sorted({*self._excluded, *without}):
            arguments += ["--excludes", uv.write("excluded.txt", "\n".join(excluded))]
        return arguments

    def _add_file(self, path: str) -> None:
        if (real := os.path.realpath(path)) in self._read:
            return
        self._read.add(real)
        with reading(path) as data:
            for number, line in _logical_lines(decode(data)):
                place = f"line {number} of {os.path.basename(path)}"
                try:
                    if option := _OPTION.fullmatch(line):
                        self._add_option(option[1], option[2].strip("\"'"), path, place)
                    else:
                        self._add_requirement(line, place)
                except InputError as error:
                    raise InputError(f"line {number}: {error}") from None

    def _add_option(self, option: str, value: str, path: str, place: str) -> None:
        beside = os.path.join(os.path.dirname(path), value)
        if option in ("-r", "--requirement", "--requirements") and "://" in value:
            self.set_aside[place] = "a list on a server is not read"
        elif option in ("-r", "--requirement", "--requirements"):
            self._add_file(beside)
        elif option in ("-c", "--constraint", "--constraints"):
            self._flags += [f"--constraints={value if '://' in value else beside}"]
        elif option in ("-f", "--find-links"):
            local = next(filter(os.path.exists, (beside, value)), None)
            self._lines.append(f"--find-links {os.path.abspath(local) if local else value}")
        elif option in ("-e", "--editable"):
            self._exclude_source(value, None, place)
        elif option == "--no-binary":
            if ":all:" in value:
                raise InputError("--no-binary :all: leaves no wheel to check")
            for name in re.findall(r"(?<![:\w])\w[\w.-]*", value):
                self._exclude(name, "--no-binary has it built from its source")
        elif option == "--pre":
            self._flags += ["--prerelease=allow"]
        elif option == "--require-hashes":
            self._flags += [option]
        elif option == "--trusted-host":
            self._flags += [f"--allow-insecure-host={value}"]
        elif option in _PASSED_ON and " " not in value:
            self._lines.append(f"{option} {value}")
        elif option not in _NEEDLESS:
            raise InputError(f"{_shown(f'{option} {value}')} is no option of a requirements file")

    def _add_requirement(self, line: str, place: str) -> None:
        text, *options = re.split(r" (?=--?[a-z])", line)
        hashes = re.findall(r"--hash[= ]+(\S+)", " ".join(options))
        name, source = None, text if _LOCATION.match(text) else None
        if source is None:
            try:
                requirement = Requirement(text)
            except InvalidRequirement as error:
                why = str(error).partition("\n")[0]
                raise InputError(f"{_shown(text)} is not a requirement: {why}") from None
            name, source = requirement.name, requirement.url
            pins = (each for each in requirement.specifier if each.operator in ("==", "==="))
            # uv would pass over the hash in silence.
            if hashes and not source and all("*" in each.version for each in pins):
                raise InputError(f"{_shown(text)} has a hash, so it must be pinned with ==")
        if source and not _WHEEL.search(source):
            self._exclude_source(source, name, place)
        else:
            self._lines.append(" ".join([text, *(f"--hash={each}" for each in hashes)]))

    def _exclude_source(self, source: str, name: str | None, place: str) -> None:
        why = "it is source code, not a wheel"
        if name := name or next(iter(re.findall(r"[#&]egg=(\w[\w.-]*)", source)), None):
            self._exclude(name, why)
        else:
            self.set_aside[place] = why

    def _exclude(self, name: str, why: str) -> None:
        """Nor is the index's package of that name to stand in for it."""
        self.set_aside[normal_name(name)] = why
        self._excluded.add(normal_name(name))


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without comments, and with continuations joined. Each has the number of its first line."""
    pending, first = "", 0
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        first = first if pending else number
        line = re.sub(r"(^|\s)#.*", "", line.replace("\ufeff", "")).rstrip()
        pending += line.removesuffix("\\")
        if not line.endswith("\\"):
            if words := pending.split():
                yield first, " ".join(words)
            pending = ""


def _shown(text: str) -> str:
    """A password may have a space in it, where the line is wrong for that very reason."""
    return repr(without_secrets(re.sub(r"(?<=://).*@", "", text)).strip()[:80])
