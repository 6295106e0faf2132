"""`fix --online`: the real files that an install would put in place."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from packaging.version import InvalidVersion, Version

from gpuprobe.fixes.actions import Install, OtherRelease, name_in
from gpuprobe.fixes.effects import Fetched
from gpuprobe.fs.base import FileSystem
from gpuprobe.fs.local import RootedFS
from gpuprobe.fs.overlay import OverlayFS
from gpuprobe.index.changes import fetched, resolved
from gpuprobe.index.uv import Platform, Uv, UvError
from gpuprobe.model.build import Installer
from gpuprobe.model.finding import NotChecked
from gpuprobe.packages.metadata import normal_name
from gpuprobe.resolve.resolution import Resolution

MOST_DOWNLOADS = 12
"""Sets of wheels in one run: each is a candidate with the dependencies that it changes."""
MOST_NEIGHBOURS = 5


class Online:
    """The files last until `stack` is closed."""

    def __init__(self, stack: ExitStack, tell: Callable[[str], None]) -> None:
        self._uv = Uv(stack, tell)
        self._wheels: dict[object, FileSystem] = {}
        self._platforms: set[Platform] = set()
        self._installed: dict[str, str] = {}
        self.not_checked: dict[NotChecked, None] = {}

    def note(self, resolution: Resolution) -> None:
        """Takes in the build as it is now, on one of the hosts."""
        if python := resolution.processes.version:
            self._platforms.add(Platform.of(resolution.host, python))
        self._installed = {each.name: each.version for each in reversed(resolution.distributions)}

    def fetch(self, install: Install) -> Iterator[Fetched]:
        """Why wheels could not be had goes into `not_checked`."""
        builds = not {"--no-binary", "--no-build-isolation"}.isdisjoint(install.flags)
        wheels = install.installer is Installer.PIP and install.verb == "install" and not builds
        if not (wheels and self._platforms and install.tool and install.arguments()):
            return
        others = install.others if isinstance(install, OtherRelease) else ()
        for each in (install, *(replace(other, tool=install.tool) for other in others)):
            try:
                if isinstance(each, OtherRelease) and each.search:
                    yield from self._neighbours(each)
                else:
                    yield from self._fetch(each, self._resolve(each))
            except UvError as error:
                self._gap(each, str(error))

    def _neighbours(self, search: OtherRelease) -> Iterator[Fetched]:
        """The newest release, and then the last of each series before the installed one."""
        wanted, name = search.requirements[0], search.family
        bound, tried = f">{self._installed[name].partition('+')[0]}", 0
        version = self._installed[name]
        while tried < MOST_NEIGHBOURS:
            candidate = replace(search, requirements=(f"{wanted},{bound}",))
            try:
                versions = self._resolve(candidate)
            except UvError as error:
                if "No solution found" not in error.said:
                    raise
                if bound.startswith("<"):
                    return
            else:
                tried += 1
                yield from self._fetch(candidate, versions)
                version = min(version, versions[name], key=Version)
            bound = "<{}.{}".format(*Version(version).release, 0)
        self._gap(replace(search, requirements=(name,)), f"only {tried} other releases are tried")

    def _resolve(self, install: Install) -> dict[str, str]:
        named = {normal_name(name_in(each)) for each in install.requirements}
        keep = {n: v for n, v in self._installed.items() if n not in named and _is_pin(n, v)}
        flags = [*_index(install), *(each for each in install.flags if each == "--no-deps")]
        return resolved(self._uv, self._platform, install.requirements, keep, flags)

    def _fetch(self, install: Install, versions: dict[str, str]) -> Iterator[Fetched]:
        """The command then pins what was fetched, so that it installs those very files."""
        names = {each: normal_name(name_in(each)) for each in install.requirements}
        again = set(versions) if "--force-reinstall" in install.flags else set(names.values())
        again |= set(install.replaces)
        changed = {n: v for n, v in versions.items() if n in again or self._installed.get(n) != v}
        key = (*changed.items(), *_index(install))
        if key not in self._wheels:
            if len(self._wheels) == MOST_DOWNLOADS:
                self._gap(install, f"only {MOST_DOWNLOADS} sets of wheels are fetched in one run")
                return
            prefix = fetched(self._uv, self._platform, changed, _index(install))
            self._wheels[key] = _as_wheel(prefix, self._platform)
        pins = (_pinned(each, versions[name]) for each, name in names.items() if name in versions)
        yield Fetched(replace(install, requirements=(*pins,)), (self._wheels[key],))

    @property
    def _platform(self) -> Platform:
        """One environment serves all the hosts, so it takes the wheels for the oldest."""
        return min(self._platforms)

    def _gap(self, install: Install, why: str) -> None:
        self.not_checked[NotChecked(f"the wheels of {' '.join(install.requirements)}", why)] = None


def _index(install: Install) -> tuple[str, ...]:
    address = install.address if isinstance(install, OtherRelease) else install.index
    return ("--default-index", address) if address else ()


def _pinned(requirement: str, version: str) -> str:
    return (
        requirement if "===" in requirement else f"{re.split('[=<>!~]', requirement)[0]}=={version}"
    )


def _is_pin(name: str, version: str) -> bool:
    """A folder's name may be anything."""
    try:
        return bool(Version(version) and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name))
    except InvalidVersion:
        return False


def _as_wheel(prefix: str, platform: Platform) -> FileSystem:
    """Its packages, with the prefix's own libraries where a wheel would have them."""
    whole, site = RootedFS(prefix), os.path.join(prefix, platform.site)
    wheel = OverlayFS(RootedFS(site))
    for name in whole.names("/lib"):
        if not name.startswith("python3"):
            wheel.mount(f"/prefix.data/data/lib/{name}", whole, f"/lib/{name}")
    return wheel
