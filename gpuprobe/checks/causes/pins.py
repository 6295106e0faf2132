"""What installed packages ask of one another's versions, and do not get."""

from __future__ import annotations

import re
from collections.abc import Iterator

from gpuprobe.folders import names_in
from gpuprobe.inventory.text import read_text
from gpuprobe.model.build import Installer, Origin
from gpuprobe.packages.metadata import required_name
from gpuprobe.resolve.resolution import Resolution


def broken_requirement(resolution: Resolution, file: str, library: str) -> str | None:
    """The one to install, where a file and a library do not fit.

    If another package rejects the version of the file's own, that is the odd one out, and what it
    asks for would break the rest.
    """
    user, provider = resolution.origin(file), resolution.origin(library)
    if not user.name or not provider.name or user == provider:
        return None
    if provider.installer is Installer.CONDA:
        return next(_conda_pins(resolution.build.root, user, provider), None)
    own_first = sorted(resolution.distributions, key=lambda each: each.name != user.name)
    lines = [line for each in own_first for line in resolution.origins.requirements(each)]
    version = resolution.processes.version
    return next((pin for each in (user, provider) for pin in _pins(lines, each, version)), None)


def _pins(lines: list[str], installed: Origin, python: tuple[int, int] | None) -> Iterator[str]:
    from packaging.requirements import Requirement

    version = f"{python[0]}.{python[1]}" if python else None
    facts = {"python_version": version, "python_full_version": f"{version}.0"} if version else {}
    for line in lines:
        if required_name(line) != installed.name:
            continue
        try:
            wanted = Requirement(line)
            # Which extras were asked for is not recorded. Those for testing seldom were.
            extras = re.findall(r"extra *== *.(?!test|dev|doc)([\w.-]+)", line) or [""]
            applies = not wanted.marker or wanted.marker.evaluate(facts | {"extra": extras[0]})
            if applies and not wanted.specifier.contains(installed.version, prereleases=True):
                yield f"{wanted.name}{wanted.specifier}"
        except (ValueError, KeyError):
            continue


def _conda_pins(prefix: str, user: Origin, provider: Origin) -> Iterator[str]:
    from packaging.specifiers import SpecifierSet

    for record in names_in(f"{prefix}/conda-meta"):
        if record.startswith(f"{user.name}-{user.version}-"):
            text = read_text(f"{prefix}/conda-meta/{record}") or ""
            for bounds in re.findall(rf'"{re.escape(provider.name)} ([<>][^" ]+)', text):
                try:
                    if not SpecifierSet(bounds).contains(provider.version, prereleases=True):
                        yield provider.name + bounds
                except ValueError:
                    continue
