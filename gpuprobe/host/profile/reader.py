"""Profiles to hosts. A fleet's profiles repeat each other, so equal parts are read once."""

from __future__ import annotations

from contextlib import suppress
from functools import cache
from typing import Any

from gpuprobe.formats.documents import PROFILE, decode, parse_object
from gpuprobe.formats.shapes import ANY, NAME, Shape
from gpuprobe.host.profile import parts
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Host

_ALIASES = {"machine": "architecture", "arch": "architecture", "glibc": "libc", "gpu": "gpus"}
_ALIASES |= {"pagesize": "page_size"}
_LIBRARIES = '"libraries":'


class ProfileReader:
    """Reads the profiles of one run."""

    def __init__(self) -> None:
        self._processor = cache(parts.processor)
        self._starts = cache(lambda text: self._read(parse_object(text)))
        self._endings: dict[str, dict[str, Any] | None] = {}
        self._shape = parts.partial_record(
            dict,
            _ALIASES,
            name=NAME,
            architecture=parts.ARCHITECTURE,
            cpu=_memoised(parts.CPU),
            page_size=parts.PAGE_SIZE,
            libc=_memoised(parts.LIBC),
            driver=_memoised(parts.DRIVER),
            gpus=_memoised(parts.GPUS),
            compilers=parts.COMPILERS,
            about=ANY,
            libraries=_memoised(parts.LIBRARIES),
        )

    def read(self, data: bytes, name: str) -> Host:
        """`name` is for a profile that states none."""
        text = decode(data)
        found = self._read_saved(text) or self._read(parse_object(text))
        machine, cpu = self._processor(found.get("architecture"), found.get("cpu"))
        driver, environment = found.get("driver") or (None, {})
        about = found.get("about")
        system = about.get("system") if isinstance(about, dict) else None
        return Host(
            name=found.get("name") or name,
            machine=machine,
            cpu=cpu,
            libc=found.get("libc"),
            libraries=found.get("libraries"),
            driver=driver,
            driver_known="driver" in found,
            compilers=found.get("compilers"),
            environment=environment,
            page_size=parts.page_size_on(machine, found.get("page_size")),
            system=system if isinstance(system, str) else None,
            **_gpu_fields(found.get("gpus") or {}, found.get("about")),
        )

    def _read(self, document: dict[str, Any]) -> dict[str, Any]:
        return dict(self._shape.read(PROFILE.members(document), ""))

    def _read_saved(self, text: str) -> dict[str, Any] | None:
        """The libraries are nearly all of a saved profile, and come last, so they are parsed
        apart. For the 1,000 profiles of benchmarks/fleet.py that is three times as fast as parsing
        alone."""
        start, key, ending = text.rpartition(_LIBRARIES)
        with suppress(InputError):  # Only the whole text gives an error its right place.
            if key and ending not in self._endings:
                document = parse_object("{" + key + ending)
                self._endings[ending] = self._read(document) if len(document) == 1 else None
            if key and (libraries := self._endings[ending]):
                return self._starts(start + key + "null}") | libraries
        return None


def _gpu_fields(fields: dict[str, Any], about: Any) -> dict[str, Any]:
    """A profile that was saved before AMD's GPUs were probed does not say that there are none."""
    saved = isinstance(about, dict) and "gpuprobe" in about
    unprobed = saved and "gpu_vendors" not in about and not any(fields.values())
    return {**fields, "amd_gpus": None} if unprobed else fields


def _memoised(shape: Shape) -> Shape:
    results: dict[str, Any] = {}

    def read(value: Any, where: str) -> Any:
        if (key := repr(value)) not in results:
            results[key] = shape.read(value, where)
        return results[key]

    return shape._replace(read=read)
