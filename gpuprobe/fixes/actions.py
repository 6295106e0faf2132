"""The things that a user can do about a finding. Every command is a list of arguments."""

from __future__ import annotations

import re
import shlex
from dataclasses import KW_ONLY, dataclass

from gpuprobe.model.build import Installer, Origin

# A name, its extras and its versions: no flag, folder, URL or channel has this form.
_REQUIREMENT = re.compile(r"(\w[\w.-]*)(\[[\w.,-]*\])?([=<>!~][\w.*+,=<>!~-]*)?", re.ASCII)
# pip (utils/filetypes.py) and conda take what ends like this for a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|conda)$", re.IGNORECASE)


@dataclass(frozen=True)
class Action:
    """One way to mend a fault. Its text is `before`, its quoted command and `after`."""

    _: KW_ONLY
    before: str = ""
    after: str = ""
    separator: str = ", or "
    """What sets it off from the alternative before it."""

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
class RunCommand(Action):
    """A command that has no type of its own, such as a query or an administrator's tool."""

    words: tuple[str, ...]

    def arguments(self) -> tuple[str, ...]:
        return self.words


@dataclass(frozen=True)
class Install(Action):
    """Installs requirements with pip or conda. One that is no plain name gets only advice."""

    installer: Installer
    requirements: tuple[str, ...]
    flags: tuple[str, ...] = ()
    verb: str = "install"
    python: str | None = None
    """The interpreter whose pip it must be."""

    def arguments(self) -> tuple[str, ...]:
        if not all(map(_is_requirement, self.requirements)):
            return ()
        pip = (self.python, "-m", "pip") if self.python else ("pip",)
        tool = ("conda",) if self.installer is Installer.CONDA else pip
        return (*tool, self.verb, *self.flags, *self.requirements)

    def __str__(self) -> str:
        advice = f"{self.verb} {shlex.join(self.requirements)} by hand (not a plain package name)"
        return self.before + (self.command() or advice) + self.after


@dataclass(frozen=True)
class Reinstall(Action):
    """Installs a package again, at the version that it has."""

    package: Origin
    python: str | None = None

    def arguments(self) -> tuple[str, ...]:
        return self._install().arguments()

    def __str__(self) -> str:
        return self.before + str(self._install()) + self.after

    def _install(self) -> Install:
        installer, name, version = self.package
        conda = installer is Installer.CONDA
        pin = name + (("=" if conda else "==") + version if version else "")
        flags = ("--force-reinstall", *(() if conda else ("--no-deps",)))
        return Install(installer, (pin,), flags, python=self.python)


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
        return Patchelf(self.file, ("--add-rpath", self.folder)).arguments()


@dataclass(frozen=True)
class Patchelf(Action):
    """Changes a file's headers in some other way."""

    file: str
    options: tuple[str, ...]

    def arguments(self) -> tuple[str, ...]:
        return ("patchelf", *map(_literal, self.options), _literal(_operand(self.file)))


@dataclass(frozen=True)
class Symlink(Action):
    """Makes a link. It fails where something has that name, so that no file is lost."""

    link: str
    target: str
    broken: bool = False
    """A link of that name leads nowhere. It is kept, under the name with a tilde."""

    def arguments(self) -> tuple[str, ...]:
        return ("ln", "-sbT" if self.broken else "-sT", _operand(self.target), _operand(self.link))


@dataclass(frozen=True)
class SetEnv(Action):
    """Sets a variable for the program."""

    name: str
    value: str

    def command(self) -> str:
        return f"{self.name}={shlex.quote(self.value)}"


@dataclass(frozen=True)
class EditLibraryPath(Action):
    """Adds a folder to LD_LIBRARY_PATH, or takes one off it."""

    folder: str
    add: bool
    words: str = ""
    """In place of the usual ones, where the folder's place in the list matters."""

    def __str__(self) -> str:
        edit = f"add {self.folder} to" if self.add else f"take {self.folder} off"
        return self.words or f"{self.before}{edit} LD_LIBRARY_PATH{self.after}"


def _is_requirement(text: str) -> bool:
    found = _REQUIREMENT.fullmatch(text)
    return found is not None and not (_ARCHIVE.search(found[1]) or _ARCHIVE.search(text))


def _operand(path: str) -> str:
    """A path that starts with a dash would be taken for a flag."""
    return f"./{path}" if path.startswith("-") else path


def _literal(path: str) -> str:
    """patchelf replaces an argument that starts with @ by that file's content."""
    return f"./{path}" if path.startswith("@") else path
