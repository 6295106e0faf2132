"""The hosts that a check is for: this machine or the profiles, with the user's overrides."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from gpuprobe.host.roots import in_root, with_settings
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import PAGE_SIZES, X86_64, Cpu, Driver, Host, has_one_page_size
from gpuprobe.model.options import Options
from gpuprobe.model.version import Version


def hosts_for(options: Options, paths: Iterable[str] = ()) -> tuple[Host, ...]:
    """`paths` are the builds under check: nothing in them is taken for the driver, or loaded."""
    overrides = _read_overrides(options)
    cpu: Cpu | None = overrides.get("cpu")
    if options.hosts:
        from gpuprobe.host.profile.files import read_profiles

        hosts = read_profiles(options.hosts)
    elif cpu and cpu.machine != os.uname().machine and options.sysroot is None:
        # This machine's libraries and driver say nothing of one of another architecture.
        hosts = (Host(cpu.name, machine=cpu.machine),)
    else:
        from gpuprobe.host.live import probe_live_host

        hosts = (probe_live_host([*paths, *filter(None, [options.sysroot])], overrides),)
    hosts = tuple(_adjusted(host, options, overrides) for host in hosts)
    if cpu and cpu.machine != X86_64 and all(host.cpu != cpu for host in hosts):
        raise InputError(f"--cpu: {cpu.name} is a processor for {cpu.machine}, and no host is one")
    size = overrides.get("page_size", PAGE_SIZES[0])
    if size != PAGE_SIZES[0] and all(host.page_size != size for host in hosts):
        raise InputError(
            f"--page-size: {hosts[0].machine} has only 4K pages; name the machine too, with "
            "--cpu grace, --host or --sysroot"
        )
    return hosts


def _adjusted(host: Host, options: Options, overrides: dict[str, Any]) -> Host:
    fields = dict(overrides)
    if options.sysroot is not None:
        host = in_root(host, {})
    if host.driver and (driver := fields.get("driver")):
        fields["driver"] = replace(driver, folder=host.driver.folder, cached=host.driver.cached)
    # In a mixed fleet each of these two is for the hosts that can have it.
    machine = host.machine
    if (cpu := fields.get("cpu")) and machine not in (None, cpu.machine):
        del fields["cpu"]
    elif cpu and cpu.machine != X86_64:
        fields["machine"] = machine = cpu.machine
    if has_one_page_size(machine):
        fields.pop("page_size", None)
    if (environment := with_settings(host.environment, options)) is not host.environment:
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


def parse_page_size(typed: str | int, source: str = "--page-size") -> int:
    """In bytes, from 65536, 64K or 64 KiB."""
    word = str(typed).lower().replace(" ", "").removesuffix("b").removesuffix("i")
    for size in PAGE_SIZES:
        if word in (str(size), f"{size >> 10}k", hex(size)):
            return size
    raise InputError(
        f"{source}: {str(typed)[:80]!r} is not a page size; give 4096, 16384 or 65536 (or 4K, "
        "16K or 64K), as `getconf PAGESIZE` prints it"
    )


def _read_overrides(options: Options) -> dict[str, Any]:
    """Fields of `Host`. They are parsed before anything is probed, so that a typo fails fast."""
    fields: dict[str, Any] = {}
    if options.cpu is not None:
        from gpuprobe.host.products import cpu_named

        fields["cpu"] = cpu_named(options.cpu, "--cpu")
    if options.page_size is not None:
        fields["page_size"] = parse_page_size(options.page_size)
    if options.gpus:
        from gpuprobe.gpu.names import host_fields
        from gpuprobe.host.products import gpus_named

        fields.update(host_fields(gpu for text in options.gpus for gpu in gpus_named(text)))
    if options.driver is not None:
        version = parse_driver(options.driver)
        fields.update(driver=Driver(version) if version else None, driver_known=True)
    return fields
