"""The installers of one environment, known from its files. None is ever gpuprobe's by default."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from functools import cached_property

from gpuprobe.fixes.actions import Tool
from gpuprobe.fixes.system_packages import Distro, distro_named, distro_of
from gpuprobe.fs.base import FileSystem
from gpuprobe.inventory.layout import enclosing_prefix
from gpuprobe.model.build import Distribution, Inventory, Layout
from gpuprobe.model.host import Host
from gpuprobe.model.nix_store import store_path
from gpuprobe.packages.origins import Origins

_CONDAS = ("conda", "mamba", "micromamba")


class Installers:
    """`build` is None for saved requirements. `sysroot` is the folder that holds the target."""

    def __init__(
        self,
        fs: FileSystem,
        host: Host,
        sysroot: str,
        build: Inventory | None,
        origins: Origins,
    ) -> None:
        self.fs, self.host, self.sysroot, self.build = fs, host, sysroot, build
        self.origins = origins

    @cached_property
    def distro(self) -> Distro | None:
        own_files = self.host.live or self.sysroot
        return distro_of(self.fs) if own_files else distro_named(self.host.system or "")

    def system(self) -> Tool | None:
        family = self.distro and self.distro.family
        outer = self._outer("/etc") or self._sudo()
        if family in ("debian", "ubuntu"):
            return Tool("apt", ("apt-get",), outer=outer)
        program = self._first_at_hand(("dnf", "microdnf", "yum"), "/etc")
        return Tool("dnf", (program,), outer=outer) if family == "rpm" else None

    def python(self, site: str) -> Tool | None:
        """What installs wheels in a site-packages folder, or in a plain folder of packages."""
        python = self.build and self.build.interpreter
        if not python or not self.is_on_disk(site) or store_path(self.fs.real(site)):
            return None
        path, outer = python.path, self._outer(site)
        prefix = os.path.dirname(os.path.dirname(path))
        own = self.fs.real(site) in map(self.fs.real, python.sites)
        if not own:
            # `pip install --target` would delete the folders that distributions share.
            return Tool("uv", ("uv", "pip"), ("--python", path, "--target", site), site, outer)
        venv = self.fs.read_text(f"{prefix}/pyvenv.cfg")
        if venv is None and self.fs.exists(f"{python.stdlib}/EXTERNALLY-MANAGED"):
            return None
        if venv is not None:  # It may see the system's packages too, and installs in its own.
            site = next((each for each in python.sites if each.startswith(f"{prefix}/")), site)
        uv = Tool("uv", ("uv", "pip"), ("--python", path), site, outer)
        by_uv = re.search(r"(?m)^uv *=", venv or "") is not None
        if any(self.fs.is_file(f"{each}/pip/__main__.py") for each in python.sites):
            pip = Tool("pip", (path, "-m", "pip"), (), site, outer)
            return uv if by_uv and self.has_program("uv", site) else pip
        if by_uv or self.has_program("uv", site):
            return uv
        return Tool("pip", ("python3", "-m", "pip", "--python", path), (), site, outer)

    def conda(self) -> Tool | None:
        prefix = self.conda_prefix
        # pixi undoes what is installed past its manifest.
        if not prefix or self.fs.exists(f"{prefix}/conda-meta/pixi"):
            return None
        history = self.fs.read_text(f"{prefix}/conda-meta/history") or ""
        used = re.findall(r"(?m)^# cmd: \S*?\b(conda|mamba|micromamba)(?:-env)? ", history)
        program = self._first_at_hand((*reversed(used), *_CONDAS), prefix)
        channel = ("--channel", "conda-forge") if "conda-forge" in history else ()
        return Tool(
            "conda", (program,), ("--prefix", prefix, *channel), prefix, self._outer(prefix)
        )

    @cached_property
    def conda_prefix(self) -> str | None:
        if not self.build:
            return None
        places = (self.build.root, *(enclosing_prefix(each) for each in self.build.sites))
        return next((p for p in places if p and self.fs.is_dir(f"{p}/conda-meta")), None)

    @cached_property
    def conda_packages(self) -> dict[str, tuple[str, str]]:
        """The version and the build string of each."""
        names = self.fs.names(f"{self.conda_prefix}/conda-meta") if self.conda_prefix else ()
        parts = (name.removesuffix(".json").rsplit("-", 2) for name in names)
        return {each[0]: (each[1], each[2]) for each in parts if len(each) == 3}

    @cached_property
    def distributions(self) -> dict[str, Distribution]:
        return {each.name: each for each in reversed(self.origins.distributions)}

    def site_for(self, file: str) -> str | None:
        """Where the packages go that mend a file."""
        if not self.build:
            return None
        sites: Iterable[str | None] = (self.build.site_of(file), *self.build.sites)
        if self.build.layout is Layout.WHEEL:
            python = self.build.interpreter
            sites = python.sites if python and not python.assumed else ()
        return next((each for each in sites if each and self._holds_packages(each)), None)

    def is_on_disk(self, path: str) -> bool:
        """False for what lies in a wheel that is being checked."""
        build = self.build
        return not (build and build.layout is Layout.WHEEL and f"{path}/".startswith(build.inside))

    def has_program(self, name: str, near: str) -> bool:
        """Whether a command for the environment at `near` would find it, as far as is known."""
        folders = self.host.environment.get("PATH", "").split(":")
        if self._outer(near):
            folders = ["/usr/local/bin", "/usr/bin", "/bin"]
        return any(self.fs.is_file(f"{each}/{name}") for each in folders if each.startswith("/"))

    def _holds_packages(self, site: str) -> bool:
        """An assumed interpreter is gpuprobe's own: only what the user named may be changed."""
        assert self.build
        python, inside = self.build.interpreter, self.build.inside
        named = f"{site}/".startswith(inside) or any(e.startswith(f"{site}/") for e in inside)
        if python and python.assumed and site in python.sites and not named:
            return False
        return site.endswith("-packages") or any(d.site == site for d in self.origins.distributions)

    def _first_at_hand(self, programs: tuple[str, ...], near: str) -> str:
        return next((each for each in programs if self.has_program(each, near)), programs[0])

    def _outer(self, path: str) -> tuple[str, ...]:
        """A sysroot's paths name other files on the machine where the command is pasted."""
        inside = self.sysroot and f"{self.fs.on_disk(path)}/".startswith(f"{self.sysroot}/")
        return (*self._sudo(), "chroot", self.sysroot) if inside else ()

    def _sudo(self) -> tuple[str, ...]:
        return ("sudo",) if self.host.live and os.geteuid() else ()
