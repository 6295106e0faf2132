"""Profiles to hosts. A fleet's profiles repeat each other, so equal parts are read once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from gpuprobe.host.profile import SCHEMA, parts, values
from gpuprobe.host.profile.values import ProfileError
from gpuprobe.model.host import Host

_KEYS = ("schema", "name", "architecture", "cpu", "libc", "driver", "gpus", "about", "libraries")
_ALIASES = {"machine": "architecture", "arch": "architecture", "glibc": "libc", "gpu": "gpus"}
_LIBRARIES = '"libraries":'

_Part = TypeVar("_Part")
_Table = Mapping[str, tuple[str, ...]] | None


class ProfileReader:
    def __init__(self) -> None:
        self._parts: dict[tuple[object, str], object] = {}
        self._endings: dict[str, _Table] = {}

    def read(self, data: bytes, name: str) -> Host:
        """`name` is for a profile that states none. Raises `ProfileError`."""
        text = values.decode(data)
        try:
            if host := self._read_saved(text, name):
                return host
        except ProfileError:
            pass  # only the whole text gives an error its right place
        found = _members(values.parse_object(text))
        return self._host(found, name, self._once(parts.read_libraries, found.get("libraries")))

    def _read_saved(self, text: str, name: str) -> Host | None:
        """The libraries are nearly all of a saved profile, and come last: parse the two apart."""
        start, key, ending = text.rpartition(_LIBRARIES)
        if not key:
            return None
        if ending not in self._endings:
            document = values.parse_object("{" + key + ending)
            if len(document) > 1:
                return None
            self._endings[ending] = self._once(parts.read_libraries, document["libraries"])
        found = _members(values.parse_object(start + key + "null}"))
        return self._host(found, name, self._endings[ending])

    def _host(self, found: dict[str, Any], name: str, libraries: _Table) -> Host:
        driver, on_library_path = self._once(parts.read_driver, found.get("driver"))
        machine, cpu = self._once(
            parts.read_processor, (found.get("architecture"), found.get("cpu"))
        )
        folder = driver.folder if driver and on_library_path else None
        return Host(
            name=values.text(found.get("name"), "name") or name,
            machine=machine,
            cpu=cpu,
            libc=self._once(parts.read_libc, found.get("libc")),
            libraries=libraries,
            driver=driver,
            driver_known="driver" in found,
            gpus=self._once(parts.read_gpus, found.get("gpus")),
            environment={"LD_LIBRARY_PATH": folder} if folder else {},
        )

    def _once(self, read: Callable[[Any], _Part], value: Any) -> _Part:
        try:
            key = (read, repr(value))
        except RecursionError:
            raise ProfileError("is nested too deeply to be a profile") from None
        if key not in self._parts:
            self._parts[key] = read(value)
        return cast(_Part, self._parts[key])


def _members(document: dict[str, Any]) -> dict[str, Any]:
    """The schema is read first, since a newer one explains any unknown key."""
    stated = next((document[key] for key in document if values.plain_key(key) == "schema"), None)
    schema = values.whole_number(stated, "schema")
    if schema is not None and schema > SCHEMA:
        raise ProfileError(
            f"has schema {schema}, which is newer than this gpuprobe reads ({SCHEMA}); "
            "upgrade gpuprobe"
        )
    if schema == 0:
        raise ProfileError("has schema 0; the first is 1")
    if "verdict" in document:
        raise ProfileError(
            "is a report, not a profile; save one with `gpuprobe host --format json`"
        )
    document = {key: value for key, value in document.items() if key != "$schema"}
    return values.fields(document, "the profile", _KEYS, _ALIASES)
