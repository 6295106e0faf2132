"""The things that a user can do about a finding. Every command is a list of arguments."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple, Self

from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.phrases import some

# A name, its extras and its versions: no flag, folder, URL or channel has this form.
_REQUIREMENT = re.compile(r"(\w[\w.-]*)(\[[\w.,-]*\])?([=<>!~][\w.*+,=<>!~-]*)?", re.ASCII)
# pip (utils/filetypes.py) and conda take what ends like this for a file.
_ARCHIVE = re.compile(r"\.(whl|zip|tar|tgz|tbz|txz|tlz|gz|bz2|xz|lz|lzma|conda)$", re.IGNORECASE)
PATH_LISTS = ("LD_LIBRARY_PATH", "LD_PRELOAD")


@cache
def _kind(class_name: str) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"-\1", class_name).lower()


class Tool(NamedTuple):
    """An installer as a command calls it, with the environment that it changes."""

    name: str
    """pip, uv, conda, apt or dnf. mamba counts as conda, and yum as dnf."""
    program: tuple[str, ...]
    place: tuple[str, ...] = ()
    """The flags that name the environment."""
    folder: str = ""
    """The site-packages or the prefix that it fills."""
    outer: tuple[str, ...] = ()
    """What the command is run through: sudo, chroot."""

    def call(self, verb: str, *words: str) -> tuple[str, ...]:
        # Whoever has a folder of packages reads what goes into it first.
        last = "--target" in self.place
        rest = (*words, *self.place) if last else (*self.place, *words)
        return (*self.outer, *self.program, verb, *rest)


# Where the environment is not known, a placeholder keeps a pasted command out of any other.
_ANY_PIP = Tool("pip", ("ENV/bin/python", "-m", "pip"))
_ANY_CONDA = Tool("conda", ("conda",), ("--prefix", "ENV"))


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

    def shell(self) -> str:
        """A line of a script that makes the whole repair unattended; empty where none does."""
        return ""

    def worded_like(self, other: Action) -> Self:
        return replace(self, before=other.before, after=other.after, separator=other.separator)

    def record(self) -> dict[str, Any]:
        """As JSON values."""
        command, shell = self.command() or None, self.shell() or None
        return {
            "kind": _kind(type(self).__name__),
            "text": str(self),
            "command": command,
            "shell": shell,
        }

    def __str__(self) -> str:
        return self.before + self.command() + self.after


@dataclass(frozen=True)
class Manual(Action):
    """Advice that no command carries out."""

    words: str

    def __str__(self) -> str:
        return self.words


ANOTHER_BUILD = Manual("install such a build")
"""Dropped where a build can be named."""


@dataclass(frozen=True)
class RunCommand(Action):
    """A command that has no type of its own, such as a query or an administrator's tool."""

    words: tuple[str, ...]
    mends: bool = False
    """It makes the repair, and so may be a step of a plan."""

    def arguments(self) -> tuple[str, ...]:
        return self.words

    def shell(self) -> str:
        return self.command() if self.mends else ""


@dataclass(frozen=True)
class Install(Action):
    """Installs requirements, such as `torch==2.9.1`. One that is no plain name gets only advice.

    A rule says whose names they are. `fixes.binding` then gives it the environment's own `tool`.
    """

    installer: Installer
    requirements: tuple[str, ...]
    flags: tuple[str, ...] = ()
    """As pip or conda spells them."""
    verb: str = "install"
    index: str = ""
    """The address of the only index to ask, in place of the user's own."""
    replaces: tuple[str, ...] = ()
    """Distributions that have the same files, and are uninstalled first."""
    provides: tuple[str, ...] = ()
    """Libraries that it is expected to bring: a SONAME, or a path from site-packages."""
    source: tuple[str, ...] = ()
    """The arguments that name a local wheel or project, to install in place of `requirements`."""
    tool: Tool | None = None

    def arguments(self) -> tuple[str, ...]:
        named = (*self.requirements, *self.replaces)
        if not (self._tool().name in ("apt", "dnf") or all(map(_is_requirement, named))):
            return ()
        index = ("--index-url", self.index) if self.index else ()
        return self._tool().call(self.verb, *self.flags, *index, *self.source or self.requirements)

    def command(self) -> str:
        install = super().command()
        removal = shlex.join(self._tool().call("uninstall", *self.replaces))
        return f"{removal} && {install}" if install and self.replaces else install

    def shell(self) -> str:
        tool, install = self.tool, shlex.join(self.arguments())
        if not (tool and install) or self.verb == "uninstall":
            return ""
        if tool.name == "apt":
            update = shlex.join(tool.call("update"))
            return f"{update}; {install} -y --no-install-recommends --no-remove"
        if tool.name in ("conda", "dnf"):
            return f"{install} -y"
        if not self.replaces:
            return install
        yes = ("--yes",) if tool.name == "pip" else ()
        removal = shlex.join(tool.call("uninstall", *yes, *self.replaces))
        return self._around(removal)

    def _around(self, removal: str) -> str:
        """Nothing is removed until the new package is known to install."""
        again = replace(self, flags=("--force-reinstall", "--no-deps"), replaces=())
        return f"{shlex.join(self.arguments())} && {removal} && {again.command()}"

    def record(self) -> dict[str, Any]:
        named = {"installer": self._tool().name, "packages": list(self.requirements)}
        return super().record() | named | ({"index": self.index} if self.index else {})

    def __str__(self) -> str:
        advice = f"{self.verb} {shlex.join(self.requirements)} by hand (not a plain package name)"
        return self.before + (self.command() or advice) + self.after

    def _tool(self) -> Tool:
        return self.tool or (_ANY_CONDA if self.installer is Installer.CONDA else _ANY_PIP)


@dataclass(frozen=True)
class OtherRelease(Install):
    """Installs another build of a package, one that suits the hosts' drivers, GPUs and CPUs."""

    family: str = ""
    """The package, or the framework whose packages go together."""
    others: tuple[OtherRelease, ...] = ()
    """The next best, for where the wheels can be tried."""
    search: bool = False
    """No table knows which release will do, so it is a step only once one has been tried."""
    address: str = field(default="", repr=False)
    """`index` with its credentials, which are never printed."""

    def _around(self, removal: str) -> str:
        """Its dependencies have files of those that go, so it is only resolved before they do."""
        trial = replace(self, flags=("--dry-run", *self.flags))
        return f"{shlex.join(trial.arguments())} && {removal} && {shlex.join(self.arguments())}"

    def record(self) -> dict[str, Any]:
        return super().record() | {"kind": "install"}


@dataclass(frozen=True)
class Reinstall(Action):
    """Installs a package again, at the version that it has."""

    package: Origin
    replaces: tuple[str, ...] = ()
    fresh: bool = False
    """A file is damaged, and so may be the cached copy that it is a hard link to."""

    def arguments(self) -> tuple[str, ...]:
        return self.install().arguments()

    def command(self) -> str:
        return self.install().command()

    def __str__(self) -> str:
        return str(self.install())

    def install(self) -> Install:
        installer, name, version = self.package
        conda = installer is Installer.CONDA
        pin = name + (("=" if conda else "==") + version if version else "")
        more = () if conda else ("--no-deps", "--no-cache-dir") if self.fresh else ("--no-deps",)
        flags = ("--force-reinstall", *more)
        return Install(installer, (pin,), flags, replaces=self.replaces).worded_like(self)


@dataclass(frozen=True)
class SystemPackage(Action):
    """Installs whichever packages have some libraries. `fixes.binding` finds their names."""

    soname: str
    others: tuple[str, ...] = ()
    installer: Installer = Installer.SYSTEM
    """Or conda or Nix, for a file of theirs."""
    words: str = ""
    """In place of the usual ones, where no name is known."""

    def __str__(self) -> str:
        if self.words:
            return self.words
        names = some([self.soname, *self.others])
        packages = f"packages that have {names}" if self.others else f"package that has {names}"
        if self.installer is Installer.NIX:
            return f"add the {packages} to buildInputs and rebuild"
        return f"install the {self.installer} {packages}"


@dataclass(frozen=True)
class Patch(Action):
    """Runs patchelf on a copy that then takes the file's place: uv and conda hard-link theirs."""

    file: str

    def patchelf_options(self) -> tuple[str, ...]:
        raise NotImplementedError

    def arguments(self) -> tuple[str, ...]:
        return ("patchelf", *map(_literal, (*self.patchelf_options(), _operand(self.file))))

    def command(self) -> str:
        patch, file = shlex.join(self.arguments()[:-1]), shlex.quote(self.arguments()[-1])
        copy = '"$f.gpuprobe"'
        return f'(f={file}; install "$f" {copy} && {patch} {copy} && mv -f {copy} "$f")'

    def shell(self) -> str:
        return self.command()


@dataclass(frozen=True)
class AddRunpath(Patch):
    """Adds a folder to a file's RUNPATH."""

    folder: str
    rpath: bool = False
    """The file has an RPATH, which the libraries that it loads inherit. It stays one."""

    def patchelf_options(self) -> tuple[str, ...]:
        return (*(("--force-rpath",) if self.rpath else ()), "--add-rpath", self.folder)


@dataclass(frozen=True)
class Patchelf(Patch):
    """Changes a file's headers in some other way."""

    options: tuple[str, ...]

    def patchelf_options(self) -> tuple[str, ...]:
        return self.options

    def shell(self) -> str:
        whole = self.options[:1] in (("--clear-execstack",), ("--add-needed",))
        return self.command() if whole else ""


@dataclass(frozen=True)
class Symlink(Action):
    """Makes a link. It fails where something has that name, so that no file is lost."""

    link: str
    target: str
    broken: bool = False
    """A link of that name leads nowhere. It is kept, under the name with a tilde."""

    def arguments(self) -> tuple[str, ...]:
        return ("ln", "-sbT" if self.broken else "-sT", _operand(self.target), _operand(self.link))

    def shell(self) -> str:
        return self.command()


@dataclass(frozen=True)
class SetEnv(Action):
    """Sets a variable for the program. A list of paths gains the value at its front."""

    name: str
    value: str | None
    """None unsets it."""
    is_set: bool = False
    """The target has a value already."""
    exported: bool = True
    """False where it would harm the shell's other programs."""
    risk: str = ""
    """For a workaround that may fail in ways that no check sees: why."""

    def applied(self, environment: Mapping[str, str]) -> dict[str, str]:
        others = {name: value for name, value in environment.items() if name != self.name}
        rest = environment.get(self.name) if self.name in PATH_LISTS else None
        value = ":".join(filter(None, (self.value, rest)))
        return others if self.value is None else {**others, self.name: value}

    def command(self) -> str:
        return self._assignment(self.is_set)

    def shell(self) -> str:
        line = self.command() if self.value is None else f"export {self._assignment(True)}"
        return line if self.exported else ""

    def _assignment(self, keep: bool) -> str:
        if self.value is None:
            return f"unset {self.name}"
        rest = f'"${{{self.name}:+:${self.name}}}"' if keep and self.name in PATH_LISTS else ""
        return f"{self.name}={shlex.quote(self.value)}{rest}"


@dataclass(frozen=True)
class EditLibraryPath(Action):
    """Puts a folder first in LD_LIBRARY_PATH, or takes one off it."""

    folder: str
    add: bool
    words: str = ""
    """In place of the usual ones, where the folder's place in the list matters."""
    rest: str | None = None
    """What is left of the target's value without the folder, where that is known."""

    def applied(self, environment: Mapping[str, str]) -> dict[str, str]:
        if self.add:
            return SetEnv("LD_LIBRARY_PATH", self.folder).applied(environment)
        return {**environment, "LD_LIBRARY_PATH": self.rest or ""}

    def shell(self) -> str:
        if self.add:
            return SetEnv("LD_LIBRARY_PATH", self.folder).shell()
        if self.rest:
            return f"export LD_LIBRARY_PATH={shlex.quote(self.rest)}"
        return "" if self.rest is None else "unset LD_LIBRARY_PATH"

    def __str__(self) -> str:
        edit = f"add {self.folder} to" if self.add else f"take {self.folder} off"
        return self.words or f"{self.before}{edit} LD_LIBRARY_PATH{self.after}"


def name_in(requirement: str) -> str:
    """The package that a requirement of pip's or conda's names."""
    return re.split(r"[^\w.-]", requirement, maxsplit=1)[0]


def _is_requirement(text: str) -> bool:
    found = _REQUIREMENT.fullmatch(text)
    return found is not None and not (_ARCHIVE.search(found[1]) or _ARCHIVE.search(text))


def _operand(path: str) -> str:
    """A path that starts with a dash would be taken for a flag."""
    return f"./{path}" if path.startswith("-") else path


def _literal(path: str) -> str:
    """patchelf replaces an argument that starts with @ by that file's content."""
    return f"./{path}" if path.startswith("@") else path
