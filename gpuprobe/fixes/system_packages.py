"""Which package of a distribution, of conda-forge or of nixpkgs has a library."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple

from gpuprobe.fs.base import FileSystem
from gpuprobe.tables import rows

_COLUMNS = ("debian11", "debian12", "debian13", "rpm", "conda", "nix")
# Debian's gcc only recommends the C library's headers.
_PROGRAMS = {"gcc": dict.fromkeys(("debian", "ubuntu"), ("gcc", "libc6-dev"))}
_RPM = {"fedora", "rhel", "centos", "red", "rocky", "almalinux", "amazon", "oracle"}


class Distro(NamedTuple):
    """A source of packages: debian, ubuntu, rpm, conda or nix."""

    family: str
    version: str = ""
    """Debian's major, or Ubuntu's year and month. Empty stands for the newest."""

    def packages(self, wanted: str) -> tuple[str, ...]:
        """For a SONAME, or for a program that a package runs."""
        if wanted in _PROGRAMS:
            return _PROGRAMS[wanted].get(self.family, (wanted,))
        return tuple(filter(None, [self._package(wanted)]))

    def _package(self, soname: str) -> str | None:
        row = _rows().get(soname, {})
        name = next((row[column] for column in self._columns() if column in row), None)
        if name == "-" and self.family == "rpm":
            return f"{soname}()(64bit)"  # RPM makes each SONAME a capability that dnf installs.
        return None if name == "-" else name

    def _columns(self) -> tuple[str, ...]:
        year = int(self.version.partition(".")[0] or 99)
        if self.family == "debian":
            return (f"debian{min(max(year, 11), 13)}",)
        if self.family == "ubuntu":
            nearest = 11 if year < 22 else 12 if year < 24 else 13
            return (f"ubuntu{self.version}", "ubuntu", f"debian{nearest}")
        return (self.family,)


def distro_of(fs: FileSystem) -> Distro | None:
    """By os-release(5)."""
    text = fs.read_text("/etc/os-release") or fs.read_text("/usr/lib/os-release") or ""
    fields = {key: value.strip("\"' \r") for key, value in re.findall(r"(?m)^(\w+)=(.*)", text)}
    own, *like = f"{fields.get('ID') or 'linux'} {fields.get('ID_LIKE', '')}".split() or [""]
    # A derivative numbers its releases in its own way.
    named = [f"{own} {fields.get('VERSION_ID', '')}", *like]
    return next(filter(None, map(distro_named, named)), None)


def distro_named(name: str) -> Distro | None:
    """By a name such as "Ubuntu 22.04.4 LTS", which is all that a profile keeps."""
    family = name.lower().partition(" ")[0]
    if family in ("debian", "ubuntu"):
        version = re.search(r"\b[0-9]{1,2}(\.[0-9]{2})?\b", name)
        return Distro(family, version[0] if version else "")
    return Distro("rpm") if family in _RPM else Distro("nix") if family == "nixos" else None


def is_system_library(soname: str) -> bool:
    return soname in _rows()


@cache
def _rows() -> dict[str, dict[str, str]]:
    table = {}
    for soname, *names in rows("fixes/system_packages.txt"):
        exceptions = dict(each.split("=") for each in names[len(_COLUMNS) :])
        table[soname] = dict(zip(_COLUMNS, names, strict=False)) | exceptions
    return table
