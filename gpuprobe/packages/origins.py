"""Which package a file came from, and by which installer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from typing import TYPE_CHECKING

from gpuprobe.elf.soname import is_library_name
from gpuprobe.fs.base import FileSystem
from gpuprobe.model.build import Distribution, Installer, Origin
from gpuprobe.model.nix_store import store_name, store_path
from gpuprobe.packages import metadata

if TYPE_CHECKING:
    from gpuprobe.packages.conda import CondaPrefix
    from gpuprobe.packages.declared import DeclaredRequirement

Claims = dict[str, list[tuple[Distribution, str]]]
"""For each recorded library, the distributions that list it, each with its hash."""

Records = dict[Distribution, list[metadata.Recorded]]
"""Each distribution's recorded libraries, for builds that have distributions in common."""


class Origins:
    """The packages on a Python path, of any installer. Metadata is read when asked for, once."""

    def __init__(
        self, fs: FileSystem, sites: Sequence[str], records: Records | None = None
    ) -> None:
        self._fs = fs
        self._sites = sites
        self._records = {} if records is None else records
        self.origin = cache(self._origin)
        self.declared = cache(self._declared)
        self._prefixes: dict[str, CondaPrefix | None] = {}

    @cached_property
    def distributions(self) -> tuple[Distribution, ...]:
        return tuple(
            each for site in self._sites for each in metadata.distributions_in(site, self._fs)
        )

    @cached_property
    def claims(self) -> Claims:
        return self._claims_of(self.distributions)

    def claims_under(self, folders: tuple[str, ...]) -> Claims:
        """Of the distributions that are installed in the folders, which end in a slash."""
        return self._claims_of(d for d in self.distributions if f"{d.site}/".startswith(folders))

    def _claims_of(self, distributions: Iterable[Distribution]) -> Claims:
        claims: Claims = {}
        for distribution in distributions:
            if distribution not in self._records:
                self._records[distribution] = self._recorded(distribution)
            for path, digest, _ in self._records[distribution]:
                claims.setdefault(path, []).append((distribution, digest))
        return claims

    def _recorded(self, distribution: Distribution) -> list[metadata.Recorded]:
        """conda lists the files of a package whose build wrote no RECORD."""
        if self._fs.exists(f"{distribution.metadata}/RECORD"):
            return [*metadata.recorded_libraries(distribution, self._fs)]
        prefix = self.conda_prefix(distribution.site)
        return (
            [metadata.Recorded(p, "", "") for p in prefix.modules(distribution)] if prefix else []
        )

    def gone(self, folders: tuple[str, ...]) -> dict[str, Distribution]:
        """Libraries under those folders that are recorded and not there."""
        claims = self.claims_under(folders).items()
        return {
            path: by[0][0]
            for path, by in claims
            if path.startswith(folders) and self._is_gone(path)
        }

    def _declared(self, distribution: Distribution) -> tuple[DeclaredRequirement, ...]:
        """What a distribution requires."""
        from gpuprobe.packages.declared import parse

        return tuple(parse(metadata.requirements(distribution, self._fs)))

    def installer_name(self, distribution: Distribution) -> str:
        """As its INSTALLER file has it: pip, uv, conda."""
        return (self._fs.read_text(f"{distribution.metadata}/INSTALLER", 100) or "").strip()

    def broken_requirement(
        self, file: str, library: str, python: tuple[int, int] | None
    ) -> str | None:
        """The requirement to install, where a file and a library of another package do not fit.

        If a third package rejects the version of the file's own, that one is the odd one out, and
        what it asks for would break the rest.
        """
        from gpuprobe.packages.declared import rejects

        user, provider = self.origin(file), self.origin(library)
        if not user.name or not provider.name or user == provider:
            return None
        if provider.installer is Installer.CONDA:
            prefix = self.conda_prefix(os.path.dirname(library))
            bounds = dict(prefix.depends(user) if prefix else ()).get(provider.name, "")
            return provider.name + bounds if rejects(bounds, provider.version) else None
        own_first = sorted(self.distributions, key=lambda each: each.name != user.name)
        pins = (pin for each in (user, provider) for pin in self._against(each, own_first, python))
        return next(pins, None)

    def _against(
        self, installed: Origin, askers: list[Distribution], python: tuple[int, int] | None
    ) -> Iterator[str]:
        dependents = self.dependents(installed.name)
        for wanted in (r for each in askers if each in dependents for r in self.declared(each)):
            if wanted.name == installed.name and wanted.rejects(installed.version):
                # Which extras were asked for is not recorded. Those for testing seldom were.
                extras = (e for e in wanted.extras if not e.startswith(("test", "dev", "doc")))
                if wanted.applies(python, extra=next(extras, "")):
                    yield wanted.text

    def dependents(self, name: str) -> list[Distribution]:
        """Those that require the distribution of that name."""
        return self._dependents.get(name, [])

    @cached_property
    def _dependents(self) -> dict[str, list[Distribution]]:
        dependents: dict[str, list[Distribution]] = {}
        for each in self.distributions:
            for name in dict.fromkeys(wanted.name for wanted in self.declared(each)):
                dependents.setdefault(name, []).append(each)
        return dependents

    def distribution(self, path: str) -> Distribution | None:
        path = os.path.normpath(path)
        if path in self.claims:
            return self.claims[path][0][0]
        near = [each for each in self.distributions if path.startswith(each.site + "/")]
        for each in near:
            top = path[len(each.site) + 1 :].partition("/")[0].partition(".")[0]
            if each.name == metadata.normal_name(top):
                return each
        if is_library_name(os.path.basename(path)):
            return None
        return next((each for each in near if metadata.records(each, path, self._fs)), None)

    def _origin(self, path: str) -> Origin:
        path = os.path.normpath(path)
        distribution = self.distribution(path)
        named = (distribution.name, distribution.version) if distribution else None
        if store := store_path(self._fs.real(path)) or store_path(path):
            return Origin(Installer.NIX, *(named or store_name(store)))
        installer = self.installer_name(distribution) if distribution else ""
        if self.conda_prefix(os.path.dirname(path)) and installer not in ("pip", "uv"):
            return self.conda_package(path) or Origin(Installer.CONDA, *(named or ()))
        if named:
            system = installer in ("debian", "dpkg", "rpm")
            return Origin(Installer.SYSTEM if system else Installer.PIP, *named)
        system = path.startswith(("/usr/", "/lib/", "/lib64/"))
        return Origin(Installer.SYSTEM if system else Installer.UNKNOWN)

    def conda_package(self, path: str) -> Origin | None:
        """The one that lists the file, there or not."""
        prefix = self.conda_prefix(os.path.dirname(path))
        return prefix.owner(path) if prefix else None

    def conda_prefix(self, folder: str) -> CondaPrefix | None:
        """The conda environment that a folder lies in."""
        inner = []
        while folder and folder not in self._prefixes:
            if self._fs.is_dir(f"{folder}/conda-meta"):
                from gpuprobe.packages.conda import CondaPrefix

                self._prefixes[folder] = CondaPrefix(self._fs, folder)
            else:
                inner.append(folder)
                folder = folder.rpartition("/")[0]
        self._prefixes.update(dict.fromkeys(inner, prefix := self._prefixes.get(folder)))
        return prefix

    def _is_gone(self, path: str) -> bool:
        """Nothing is known of a file in a folder that may not be entered."""
        folder = path
        while not self._fs.lexists(folder) and folder != "/":
            folder = os.path.dirname(folder)
        return folder != path and (self._fs.is_listable(folder) or not self._fs.is_dir(folder))
