"""Which package a file came from, and by which installer."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from gpuprobe.folders import names_in
from gpuprobe.fs.base import FileSystem
from gpuprobe.inventory.text import read_bytes
from gpuprobe.model.build import Distribution, Installer, Origin
from gpuprobe.model.nix_store import store_name, store_path
from gpuprobe.packages import metadata

Claims = dict[str, list[tuple[Distribution, str]]]
"""For each recorded library, the distributions that list it, each with its hash."""


class Records(dict[Distribution, list[metadata.Recorded]]):
    """Each distribution's recorded libraries, for builds that have distributions in common."""

    def __missing__(self, distribution: Distribution) -> list[metadata.Recorded]:
        return self.setdefault(distribution, list(metadata.recorded_libraries(distribution)))


class Origins:
    """Reads metadata only when asked, and once."""

    def __init__(
        self, fs: FileSystem, sites: Sequence[str], records: Records | None = None
    ) -> None:
        self._fs = fs
        self._sites = sites
        self._records = Records() if records is None else records
        self._origins: dict[str, Origin] = {}
        self._requirements: dict[Distribution, tuple[str, ...]] = {}
        self._conda_prefix = cache(_conda_prefix)
        self._conda_records: dict[str, dict[str, bytes]] = {}

    @cached_property
    def distributions(self) -> tuple[Distribution, ...]:
        return tuple(each for site in self._sites for each in metadata.distributions_in(site))

    @cached_property
    def claims(self) -> Claims:
        return self._claims_of(self.distributions)

    def claims_under(self, folders: tuple[str, ...]) -> Claims:
        """Of the distributions that are installed in the folders, which end in a slash."""
        return self._claims_of(d for d in self.distributions if f"{d.site}/".startswith(folders))

    def _claims_of(self, distributions: Iterable[Distribution]) -> Claims:
        claims: Claims = {}
        for distribution in distributions:
            for path, digest in self._records[distribution]:
                claims.setdefault(path, []).append((distribution, digest))
        return claims

    def gone(self, folders: tuple[str, ...]) -> dict[str, Distribution]:
        """Libraries under those folders that are recorded and not there."""
        claims = self.claims_under(folders).items()
        return {
            path: by[0][0] for path, by in claims if path.startswith(folders) and _is_gone(path)
        }

    def requirements(self, distribution: Distribution) -> tuple[str, ...]:
        if distribution not in self._requirements:
            self._requirements[distribution] = metadata.requirements(distribution)
        return self._requirements[distribution]

    def dependents(self, name: str) -> list[Distribution]:
        """Those that require the distribution of that name."""
        return self._dependents.get(name, [])

    @cached_property
    def _dependents(self) -> dict[str, list[Distribution]]:
        dependents: dict[str, list[Distribution]] = {}
        for each in self.distributions:
            for name in dict.fromkeys(map(metadata.required_name, self.requirements(each))):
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
        if metadata.is_library_name(os.path.basename(path)):
            return None
        return next((each for each in near if metadata.records(each, path)), None)

    def origin(self, path: str) -> Origin:
        if path not in self._origins:
            self._origins[path] = self._find(os.path.normpath(path))
        return self._origins[path]

    def _find(self, path: str) -> Origin:
        distribution = self.distribution(path)
        named = (distribution.name, distribution.version) if distribution else None
        if store := store_path(os.path.realpath(path)) or store_path(path):
            return Origin(Installer.NIX, *(named or store_name(store)))
        installer = metadata.installer_name(distribution) if distribution else ""
        if self._conda_prefix(os.path.dirname(path)) and installer not in ("pip", "uv"):
            return self.conda_package(path) or Origin(Installer.CONDA, *(named or ()))
        if named:
            system = installer in ("debian", "dpkg", "rpm")
            return Origin(Installer.SYSTEM if system else Installer.PIP, *named)
        system = path.startswith(("/usr/", "/lib/", "/lib64/"))
        return Origin(Installer.SYSTEM if system else Installer.UNKNOWN)

    def conda_package(self, path: str) -> Origin | None:
        """The one that lists the file, there or not."""
        prefix = self._conda_prefix(os.path.dirname(path))
        if prefix is None:
            return None
        if prefix not in self._conda_records:
            folder = f"{prefix}/conda-meta"
            self._conda_records[prefix] = {
                name: read_bytes(f"{folder}/{name}") or b""
                for name in names_in(folder)
                if name.endswith(".json") and name.count("-") >= 2
            }
        listed = b'"' + os.fsencode(os.path.relpath(path, prefix)) + b'"'
        for record, content in self._conda_records[prefix].items():
            if listed in content:
                name, version, _ = record.rsplit("-", 2)
                return Origin(Installer.CONDA, name, version)
        return None


def _is_gone(path: str) -> bool:
    """Nothing is known of a file in a folder that may not be entered."""
    try:
        os.lstat(path)
    except OSError as error:
        return not isinstance(error, PermissionError)
    return False


def _conda_prefix(folder: str) -> str | None:
    while folder and not os.path.isdir(f"{folder}/conda-meta"):
        folder = folder.rpartition("/")[0]
    return folder or None
