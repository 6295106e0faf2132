"""The things that a user can do about a finding. Every command is a list of arguments."""

from __future__ import annotations

import shlex
from dataclasses import KW_ONLY, dataclass

from gpuprobe.model.build import Installer, Origin


@dataclass(frozen=True)
class Action:
    """One way to mend a fault. Its text is `before`, its quoted command and `after`."""

    _: KW_ONLY
    before: str = ""
    after: str = ""

    def arguments(self) -> tuple[str, ...]:
        return ()

    def command(self) -> str:
        """For a POSIX shell; empty where there is only advice."""
        return shlex.join(self.arguments())

    def __str__(self) -> str:
        return self.before + self.command() + self.after


@dataclass(frozen=True)
class Manual(Action):
    """Advice that no command carries out."""

    words: str

    def __str__(self) -> str:
        return self.words


@dataclass(frozen=True)
class Run(Action):
    """A command that has no type of its own, such as a query or an administrator's tool."""

    words: tuple[str, ...]

    def arguments(self) -> tuple[str, ...]:
        return self.words


@dataclass(frozen=True)
class Install(Action):
    """Installs requirements with pip or conda."""

    installer: Installer
    requirements: tuple[str, ...]
    flags: tuple[str, ...] = ()

    def arguments(self) -> tuple[str, ...]:
        tool = "conda" if self.installer is Installer.CONDA else "pip"
        return (tool, "install", *self.flags, *map(_operand, self.requirements))


@dataclass(frozen=True)
class Reinstall(Action):
    """Installs a package again, at the version that it has."""

    package: Origin

    def arguments(self) -> tuple[str, ...]:
        installer, name, version = self.package
        conda = installer is Installer.CONDA
        pin = name + (("=" if conda else "==") + version if version else "")
        flags = ("--force-reinstall", *(() if conda else ("--no-deps",)))
        return Install(installer, (pin,), flags).arguments()


@dataclass(frozen=True)
class SystemPackage(Action):
    """Installs whichever package of the system has a library."""

    soname: str

    def __str__(self) -> str:
        return f"install the system package that has {self.soname}"


@dataclass(frozen=True)
class AddRunpath(Action):
    """Adds a folder to a file's RUNPATH."""

    file: str
    folder: str

    def arguments(self) -> tuple[str, ...]:
        return ("patchelf", "--add-rpath", self.folder, self.file)


@dataclass(frozen=True)
class Symlink(Action):
    """Makes a link. It fails where something has that name, so that no file is lost."""

    link: str
    target: str

    def arguments(self) -> tuple[str, ...]:
        return ("ln", "-sT", _operand(self.target), self.link)


@dataclass(frozen=True)
class SetEnv(Action):
    """Sets a variable for the program."""

    name: str
    value: str

    def command(self) -> str:
        return f"{self.name}={shlex.quote(self.value)}"


def _operand(name: str) -> str:
    """A scanned name that starts with a dash would be taken for a flag."""
    return f"./{name}" if name.startswith("-") else name
