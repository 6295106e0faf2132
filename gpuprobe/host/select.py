"""The hosts that a check is for: this machine or the profiles, with the user's overrides."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Driver, Host
from gpuprobe.model.options import Options
from gpuprobe.model.version import Version


def hosts_for(options: Options, paths: Iterable[str] = ()) -> tuple[Host, ...]:
    """`paths` are the builds under check: nothing in them is taken for the driver, or loaded."""
    overrides = _read_overrides(options)
    if options.hosts:
        from gpuprobe.host.profile.files import read_profiles

        hosts = read_profiles(options.hosts)
    else:
        from gpuprobe.host.live import probe_live_host

        hosts = (probe_live_host([*paths, *filter(None, [options.sysroot])], overrides),)
    return tuple(_adjusted(host, options, overrides) for host in hosts)


def _adjusted(host: Host, options: Options, overrides: dict[str, Any]) -> Host:
    fields = dict(overrides)
    if host.driver and (driver := fields.get("driver")):
        fields["driver"] = replace(driver, folder=host.driver.folder, cached=host.driver.cached)
    if options.sysroot is not None:
        # The root has its own files. The driver is the machine's, mounted where it will be found.
        fields.update(libc=None, libraries=None, compilers=None, environment={})
        if host.live:
            fields["machine"] = None
        if driver := fields.get("driver", host.driver):
            fields["driver"] = replace(driver, folder=None, cached=True)
    if options.library_path is not None:
        environment = dict(fields.get("environment", host.environment))
        environment.pop("LD_LIBRARY_PATH", None)
        if options.library_path:
            environment["LD_LIBRARY_PATH"] = options.library_path
        fields["environment"] = environment
    return replace(host, **fields) if fields else host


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


def _read_overrides(options: Options) -> dict[str, Any]:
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
