"""What a distribution declares that it requires, read by `packaging`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

_LONGEST = 2000
_PARSE_ERRORS = (ValueError, KeyError, RecursionError)


class DeclaredRequirement(NamedTuple):
    """One `Requires-Dist` line."""

    name: str
    """Normalised."""
    specifier: SpecifierSet
    marker: Marker | None
    text: str
    """The requirement as an installer takes it, without its marker."""

    @property
    def extras(self) -> list[str]:
        """The extras that ask for it; none where every installation does."""
        return re.findall(r'extra == "([^"]*)"', str(self.marker or ""))

    def applies(
        self, python: tuple[int, int] | None, machine: str | None = None, extra: str = ""
    ) -> bool:
        """What is not known of the target is taken from this machine."""
        facts = {"extra": extra, **({"platform_machine": machine} if machine else {})}
        if python:
            version = f"{python[0]}.{python[1]}"
            facts |= {"python_version": version, "python_full_version": f"{version}.0"}
        with suppress(*_PARSE_ERRORS):
            return self.marker is None or self.marker.evaluate(facts)
        return True

    def rejects(self, version: str) -> bool:
        return rejects(str(self.specifier), version)

    @property
    def oldest(self) -> str | None:
        """The version that it pins or starts from."""
        bounds = (each for each in self.specifier if each.operator in ("==", ">=", "~="))
        return min((each.version.removesuffix(".*") for each in bounds), default=None)


def parse(lines: tuple[str, ...]) -> Iterator[DeclaredRequirement]:
    """Of a line that today's rules refuse, as they do many old ones, only the name is kept."""
    for line in lines:
        for text in (line[:_LONGEST], re.split(r"[^\w.-]", line, maxsplit=1)[0]):
            with suppress(*_PARSE_ERRORS):
                wanted = Requirement(text)
                marker, wanted.marker, wanted.url = wanted.marker, None, None
                name = canonicalize_name(wanted.name)
                yield DeclaredRequirement(name, wanted.specifier, marker, str(wanted))
                break


def rejects(specifier: str, version: str) -> bool:
    """False where either does not follow Python's rules for versions."""
    with suppress(*_PARSE_ERRORS):
        return not SpecifierSet(specifier).contains(Version(version), prereleases=True)
    return False
