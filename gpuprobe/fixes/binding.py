"""Turns a rule's actions into those of one environment: its installers, their names, its paths."""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import replace
from itertools import chain

from gpuprobe.elf.cache import ElfCache
from gpuprobe.elf.file import ElfFile
from gpuprobe.elf.soname import is_library_name, stem
from gpuprobe.fixes.actions import (
    Action,
    AddRunpath,
    EditLibraryPath,
    Install,
    Manual,
    Patch,
    Reinstall,
    SetEnv,
    Symlink,
    SystemPackage,
    name_in,
)
from gpuprobe.fixes.installers import Installers
from gpuprobe.fixes.system_packages import Distro
from gpuprobe.loader.assumed import is_python_api
from gpuprobe.model.build import Installer
from gpuprobe.model.nix_store import store_path
from gpuprobe.packages.metadata import normal_name
from gpuprobe.tables import rows


class Binding:
    """For one build on one host."""

    def __init__(self, installers: Installers, store: ElfCache) -> None:
        self._tools, self._store, self._fs = installers, store, installers.fs

    def bound(self, action: Action, file: str) -> Action:
        """`file` is the one at fault."""
        match action:
            case Reinstall():
                return self._install(action.install(), file, again=True)
            case Install(tool=None):
                return self._install(action, file, again="--no-binary" in action.flags)
            case SystemPackage():
                return self._system_package(action)
            case Patch() if not self._may_change(action.file):
                patch = replace(action, file=os.path.basename(action.file)).arguments()
                return Manual(
                    f"where it is built, run {shlex.join(patch)}", separator=action.separator
                )
            case Patch():
                return self._patch(action)
            case Symlink() if not self._tools.is_on_disk(action.link):
                return Manual(f"ship {action.target} as {os.path.basename(action.link)}")
            case SetEnv():
                is_set = bool(self._tools.host.environment.get(action.name))
                return replace(
                    action, is_set=is_set, exported=action.exported and self._may_export(action)
                )
            case EditLibraryPath(add=False):
                return replace(action, rest=self._library_path_without(action.folder))
        return action

    def _install(self, install: Install, file: str, again: bool) -> Action:
        """With `again`, it is the installed version that is asked for."""
        tools, listed = self._tools, shlex.join(install.requirements)
        names = [name_in(each) for each in install.requirements]
        if install.installer is Installer.NIX or store_path(file):
            wanted = " and ".join(f"python3Packages.{each}" for each in names)
            return Manual(f"add {wanted} to its dependencies, to suit {listed}")
        installed = tools.distributions.get(normal_name(names[0]))
        if again and not tools.is_on_disk(installed.site if installed else file):
            return Manual("build the wheel again", separator=install.separator)
        if self._by_conda(install, names):
            specs = (self._for_conda(each, again) for each in install.requirements)
            flags = tuple(each for each in install.flags if each == "--force-reinstall")
            install = replace(install, installer=Installer.CONDA, flags=flags, replaces=())
            return replace(install, requirements=(*specs,), index="", tool=tools.conda())
        site = installed.site if again and installed else tools.site_for(file)
        install = replace(
            install,
            installer=Installer.PIP,
            requirements=tuple(map(self._for_pip, install.requirements)),
            replaces=tuple(each for each in install.replaces if each in tools.distributions),
            tool=tools.python(site) if site else None,
        )
        if again and installed and install.arguments():
            from gpuprobe.fixes.provenance import from_its_source

            return from_its_source(install, installed, self._fs)
        return install

    def _by_conda(self, install: Install, names: list[str]) -> bool:
        """A package is changed by whoever installed it, so that neither overwrites the other's."""
        owners = set(filter(None, map(self._owner, names)))
        if install.index or len(owners) > 1:
            return False
        return (owners.pop() if owners else install.installer) is Installer.CONDA

    def _owner(self, name: str) -> Installer | None:
        tools = self._tools
        if distribution := tools.distributions.get(normal_name(name)):
            by_pip = tools.origins.installer_name(distribution) in ("pip", "uv")
            return Installer.PIP if by_pip or not self._conda_name(name) else Installer.CONDA
        return Installer.CONDA if name in tools.conda_packages else None

    def _conda_name(self, name: str) -> str | None:
        """The installed conda package that is, or that holds, a distribution."""
        tools = self._tools
        distribution = tools.distributions.get(normal_name(name))
        files = [f"{distribution.metadata}/{n}" for n in ("METADATA", "PKG-INFO") if distribution]
        owners = filter(None, map(tools.origins.conda_package, files))
        return name if name in tools.conda_packages else next((each.name for each in owners), None)

    def _for_conda(self, requirement: str, again: bool) -> str:
        name = name_in(requirement)
        renamed = (row[1] for row in rows("fixes/conda_names.txt") if row[0] == normal_name(name))
        own = self._conda_name(name) or next(renamed, name)
        if again and own in self._tools.conda_packages:
            return "=".join((own, *self._tools.conda_packages[own]))
        return own + re.sub(r"^\[[\w.,-]*\]", "", requirement[len(name) :])

    def _for_pip(self, requirement: str) -> str:
        name = name_in(requirement)
        table = rows("fixes/conda_names.txt") if name in self._tools.conda_packages else ()
        return next((row[0] for row in table if name in row[1:]), name) + requirement[len(name) :]

    def _system_package(self, action: SystemPackage) -> Action:
        tools, sonames = self._tools, (action.soname, *action.others)
        own = action.installer is not Installer.SYSTEM
        distro = Distro(action.installer.value) if own else tools.distro
        found = {name: package for name in sonames if distro and (package := distro.packages(name))}
        if not (distro and found):
            return action
        packages = tuple(dict.fromkeys(chain(*found.values())))
        # Of several releases of one library, any will do.
        unknown = [each for each in sonames if stem(each) not in map(stem, found)]
        rest = (
            replace(action, soname=unknown[0], others=(*unknown[1:],), words="")
            if unknown
            else None
        )
        after = f", and {rest}" if rest else ""
        if distro.family == "nix":
            place = "buildInputs and rebuild" if own else "the libraries of nix-ld or the shell"
            return Manual(f"add {' and '.join(packages)} to {place}{after}")
        tool = tools.conda() if own else tools.system()
        libraries = tuple(filter(is_library_name, found))
        install = Install(action.installer, packages, provides=libraries, tool=tool)
        return replace(install.worded_like(action), after=after)

    def _may_change(self, file: str) -> bool:
        """A wheel's files, the Nix store's and a system package's are not the user's to patch."""
        build, real = self._tools.build, self._fs.real(file)
        if not build or not self._tools.is_on_disk(file) or store_path(real):
            return False
        return not real.startswith(("/usr/lib/", "/usr/lib64/", "/usr/bin/", "/lib/", "/lib64/"))

    def _patch(self, action: Patch) -> Action:
        """A link within one folder stays a link. One into a cache gives way to the copy."""
        real, folder = self._fs.real(action.file), os.path.dirname(action.file)
        if os.path.dirname(real) == self._fs.real(folder):
            action = replace(action, file=os.path.join(folder, os.path.basename(real)))
        elf = self._store.open(real)
        if isinstance(action, AddRunpath) and isinstance(elf, ElfFile):
            return replace(action, rpath=elf.rpath is not None and elf.runpath is None)
        return action

    def _may_export(self, action: SetEnv) -> bool:
        """Preloading what needs Python's symbols would stop every other program from starting."""
        if not self._tools.is_on_disk(action.value or ""):
            return False
        elf = self._store.open(action.value or "") if action.name == "LD_PRELOAD" else None
        if not isinstance(elf, ElfFile):
            return True
        named = os.path.basename(elf.path).startswith("lib")
        return named and not any(map(is_python_api, elf.symbols.import_names))

    def _library_path_without(self, folder: str) -> str | None:
        value = self._tools.host.environment.get("LD_LIBRARY_PATH", "")
        listed, unwanted = re.split("[:;]", value), self._fs.real(folder)
        inner = (each.removeprefix(self._tools.sysroot) for each in listed)
        pairs = zip(listed, map(self._fs.real, map(os.path.abspath, inner)), strict=True)
        kept = [each for each, real in pairs if real != unwanted]
        return ":".join(kept) if value and kept != listed else None
