"""What `--cpu`, `--driver` and `--gpu` say."""

from __future__ import annotations

from typing import Any

from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Driver
from gpuprobe.model.options import Options
from gpuprobe.model.version import Version


def parse_driver(text: str, source: str = "--driver") -> Version | None:
    """A driver's version as people type it, or None for "none"."""
    word = text.strip().lower()
    if word == "none":
        return None
    version = Version.parse(word.removeprefix("r").removeprefix("v"))
    if version is None:
        raise InputError(
            f"{source}: {text[:80]!r} is not a driver version, such as 580.65.06, or none"
        )
    if version.major < 100:
        raise InputError(
            f"{source}: {text[:80]!r} looks like a CUDA version; "
            "give the driver's, such as 580.65.06"
        )
    return version


def read_overrides(options: Options) -> dict[str, Any]:
    """Fields of `Host`. They are parsed before anything is probed, so that a typo fails fast."""
    fields: dict[str, Any] = {}
    if options.cpu is not None:
        from gpuprobe.host.products import cpu_named

        fields["cpu"] = cpu_named(options.cpu, "--cpu")
    if options.gpus:
        from gpuprobe.host.products import gpus_named

        fields["gpus"] = tuple(gpu for text in options.gpus for gpu in gpus_named(text))
    if options.driver is not None:
        version = parse_driver(options.driver)
        fields.update(driver=Driver(version) if version else None, driver_known=True)
    return fields
