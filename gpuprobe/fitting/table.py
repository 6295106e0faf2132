"""The rows of data/builds.toml, and the families of data/families.toml."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from gpuprobe.tables import table


@dataclass(frozen=True)
class Build:
    """One published build. The table's header explains the fields."""

    family: str
    version: str
    vendor: str
    machine: str
    install: str
    python: Sequence[int]
    glibc: str
    verified: bool
    companions: Sequence[str] = ()
    index: str = ""
    toolkit: str = ""
    code: str = ""
    ptx: str = ""
    zstd: bool = False
    cudnn: str = ""
    cpu: Sequence[str] | None = None
    source: str = ""

    @property
    def label(self) -> str:
        """What its index adds to a version."""
        return f"+{self.index}" if self.index else ""

    @property
    def pin(self) -> str:
        return f"{self.install}=={self.version}{self.label}"


@dataclass(frozen=True)
class Family:
    """A framework's distributions."""

    name: str
    members: str
    variants: str = ""
    index: str = ""
    mirror: str = ""

    def address(self, build: Build) -> str:
        """Of the build's index, with any credentials. Empty for PyPI, or for one that is off."""
        base = os.environ.get(self.mirror, self.index).rstrip("/") if build.index else ""
        return base and f"{base}/{build.index}"

    def builds(self) -> list[Build]:
        """The newest first."""
        own = (each for each in _builds() if each.family == self.name)
        return [each for each in own if not each.index or self.address(each)]


def family_of(distribution: str) -> Family | None:
    families = (Family(name, **row) for name, row in table("fitting/families.toml").items())
    return next((each for each in families if re.fullmatch(each.members, distribution)), None)


@cache
def _builds() -> tuple[Build, ...]:
    return tuple(Build(**row) for row in table("fitting/builds.toml")["builds"])
