"""Installs the wheels of a list of requirements, and sets aside what has none."""

from __future__ import annotations

import re
from typing import NamedTuple

from gpuprobe.index.locks import Lock
from gpuprobe.index.requirements_txt import RequirementsTxt
from gpuprobe.index.uv import Platform, Uv, UvError
from gpuprobe.model.errors import InputError

_SOURCE_ONLY = r"Wheels are required for `([\w.-]+)`|Package `([\w.-]+)` can't be installed"
_OTHER_WHEELS = r"(?:[Ww]heels are available|only found wheels) for `([\w.-]+)`"


class Installed(NamedTuple):
    """A list's wheels, for one platform."""

    prefix: str
    set_aside: dict[str, str]
    """Why each requirement is left out, by its name or else its place."""
    unavailable: tuple[str, ...]
    """Those of them that have no source either, and so cannot be installed at all."""


class RequirementList:
    """A `requirements.txt`, a `pylock.toml` or a `uv.lock`."""

    def __init__(self, path: str, uv: Uv) -> None:
        self._path, self._uv = path, uv
        locked = path.lower().endswith((".toml", ".lock"))
        self._list = Lock(path, uv) if locked else RequirementsTxt(path)

    def install(self, platform: Platform) -> Installed:
        where = f"Python {platform.version} on {platform.name}"
        doing = f"fetching {self._path} for {where}"
        without: dict[str, bool] = {}
        while True:
            try:
                prefix = self._uv.install(doing, platform, *self._list.arguments(self._uv, without))
                break
            except UvError as error:
                found = _without_wheels(error.said)
                if found.keys() <= without.keys():
                    raise InputError(f"{self._path}, for {where}: {error}") from None
                without |= found
        aside = self._list.set_aside | dict.fromkeys(without, f"it has no wheel for {where}")
        unavailable = (name for name, has_source in without.items() if not has_source)
        return Installed(prefix, aside, tuple(unavailable) if platform.exact else ())


def _without_wheels(said: str) -> dict[str, bool]:
    """The packages of which uv says so, each with whether a source may be had instead."""
    if sources := ["".join(each) for each in re.findall(_SOURCE_ONLY, said)]:
        return dict.fromkeys(sources, True)
    names = re.findall(_OTHER_WHEELS, said)
    # Where several are named, any one of them may be the only one that is needed.
    return dict.fromkeys(names, len(set(names)) > 1)
