"""What a path holds."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from gpuprobe.model.variables import Setting, edited


class Layout(StrEnum):
    """The kind of thing that a path is."""

    NIX = "nix"
    VENV = "venv"
    CONDA = "conda"
    PREFIX = "prefix"
    SITE_PACKAGES = "site-packages"
    FOLDER = "folder"
    FILE = "file"
    WHEEL = "wheel"

    @property
    def is_environment(self) -> bool:
        """Whether it holds many packages, with all that they import."""
        return self in (Layout.VENV, Layout.CONDA)


class Installer(StrEnum):
    """The tool that put a file in place."""

    PIP = "pip"
    CONDA = "conda"
    NIX = "nix"
    SYSTEM = "system"
    UNKNOWN = "unknown"


class Origin(NamedTuple):
    """Where a file came from, which decides the terms of a fix."""

    installer: Installer
    name: str = ""
    version: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.version}".strip()


class Distribution(NamedTuple):
    """An installed Python distribution."""

    name: str
    version: str
    site: str
    """The site-packages folder that holds it."""
    metadata: str
    """Its `.dist-info` or `.egg-info` folder."""


class Interpreter(NamedTuple):
    """A CPython, known from its files alone."""

    path: str
    """The ELF program, past any wrapper."""
    version: tuple[int, int] | None
    suffixes: tuple[str, ...]
    """The file endings that it imports as extension modules, in its order."""
    sites: tuple[str, ...]
    """Its site-packages folders."""
    stdlib: str | None = None
    assumed: bool = False
    """The build names no interpreter and the user gave none: this is gpuprobe's own."""
    settings: tuple[Setting, ...] = ()
    """What its wrappers do to its variables."""

    @property
    def free_threaded(self) -> bool:
        return any("t-" in each for each in self.suffixes[:1])


class NativeFile(NamedTuple):
    """An ELF file, or a file that is named like a library."""

    path: str
    """Absolute, as the loader would open it: links inside the build are not resolved."""
    site: str | None = None
    """The folder on Python's path that it lies under."""

    @property
    def package(self) -> str | None:
        """The top-level name under `site`: "torch" for torch/lib/libc10.so."""
        if self.site is None:
            return None
        top, folder, _ = self.path[len(self.site) + 1 :].partition("/")
        # auditwheel puts the libraries of `pkg` in `pkg.libs`.
        return (top.removesuffix(".libs") if folder else top.partition(".")[0]) or top


class UnreadablePath(NamedTuple):
    """A path that could not be read as a file or a folder."""

    path: str
    what: str
    may_hide: bool = True
    """Whether native code may lie behind it, as none does behind a broken link."""


class Inventory(NamedTuple):
    """A build's layout, files and interpreter."""

    path: str
    """As the user gave it."""
    root: str
    """The absolute folder that was scanned, or that holds the one file."""
    layout: Layout
    files: tuple[NativeFile, ...]
    """Empty unless `walked`. `Caches.files` has them in either case."""
    outputs: tuple[str, ...] = ()
    """`root`, and a Nix package's other outputs. None ends in a slash: "" stands for `/`."""
    inputs: tuple[str, ...] = ()
    """Nix store paths that it propagates, at any depth."""
    sites: tuple[str, ...] = ()
    """Python's path: the build's own folders, then those of what it depends on."""
    modules: tuple[str, ...] = ()
    """Its top-level Python modules, where they may import packages outside `outputs`."""
    editable: tuple[str, ...] = ()
    """Top-level modules that its `.pth` files bring in from elsewhere: `pip install -e`."""
    interpreter: Interpreter | None = None
    settings: Mapping[str, tuple[Setting, ...]] = MappingProxyType({})
    """For a program behind a wrapper, what the wrapper does to its variables."""
    oddities: tuple[UnreadablePath, ...] = ()
    walked: bool = True
    """False for an environment of which only some imports are checked."""
    archives: tuple[str, ...] = ()
    """Files whose contents were not read: archives, and programs that carry one."""
    user_site: str | None = None
    """The one of `sites` that is the user's own, under ~/.local."""
    stale_sites: tuple[str, ...] = ()
    """A venv's site-packages for Pythons that it no longer runs, beside that of its own."""
    other_python: Interpreter | None = None
    """What a venv really runs, where that is of a version for which it has no site-packages."""
    dangling: tuple[str, ...] = ()
    """Top-level modules and packages' `__init__.py` files that are links to nothing."""

    @property
    def main_sites(self) -> tuple[str, ...]:
        """The first of its own folders on Python's path, if it has any."""
        return tuple(each for each in self.sites if each != self.user_site)[:1]

    @property
    def wrapped(self) -> dict[str, dict[str, str]]:
        """The variables that each wrapped program gets from its wrappers alone."""
        return {program: edited({}, each) for program, each in self.settings.items()}

    def site_of(self, path: str) -> str | None:
        """The deepest folder on Python's path that holds `path`."""
        return max((s for s in self.sites if path.startswith(f"{s}/")), key=len, default=None)

    @property
    def inside(self) -> tuple[str, ...]:
        """What a path starts with where it lies in one of the outputs."""
        return tuple(f"{output}/" for output in self.outputs)
