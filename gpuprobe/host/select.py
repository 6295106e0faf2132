"""The hosts that a check is for: this machine or the profiles, with the user's overrides."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpuprobe.host.overrides import read_overrides
from gpuprobe.model.host import Host
from gpuprobe.model.options import Options


def hosts_for(options: Options, paths: Iterable[str] = ()) -> tuple[Host, ...]:
    """`paths` are the builds under check: nothing in them is taken for the driver, or loaded."""
    overrides = read_overrides(options)
    if options.hosts:
        from gpuprobe.host.profile.files import read_profiles

        hosts = read_profiles(options.hosts)
    else:
        hosts = (_this_machine(options, paths, overrides),)
    return tuple(_adjusted(host, options, overrides) for host in hosts)


def _this_machine(options: Options, paths: Iterable[str], overrides: dict[str, Any]) -> Host:
    from gpuprobe.host.driver import probe_driver
    from gpuprobe.host.live import live_host
    from gpuprobe.host.off_limits import OffLimits
    from gpuprobe.host.system import System

    system = System(dict(os.environ))
    off_limits = OffLimits([*paths, *filter(None, [options.sysroot])])
    answered = "driver" in overrides and ("gpus" in overrides or overrides["driver"] is None)
    stack = probe_driver(system, off_limits, ask_nvml=not answered)
    return live_host(system, stack, overrides.get("cpu"))


def _adjusted(host: Host, options: Options, overrides: dict[str, Any]) -> Host:
    fields = dict(overrides)
    if host.driver and (driver := fields.get("driver")):
        fields["driver"] = replace(driver, folder=host.driver.folder, cached=host.driver.cached)
    if options.sysroot is not None:
        # The root has its own files. The driver is the machine's, mounted where it will be found.
        fields.update(libc=None, libraries=None, environment={})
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
