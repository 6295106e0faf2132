"""A machine as a profile. It holds no host name, variable, serial number or GPU UUID."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from gpuprobe import __version__
from gpuprobe.cpu.x86_64.features import in_order
from gpuprobe.cpu.x86_64.levels import level_name
from gpuprobe.formats.documents import PROFILE
from gpuprobe.model.driver_stack import Reach
from gpuprobe.model.host import AARCH64, Cpu, Driver, Gpu, Host
from gpuprobe.model.machine import Machine


def profile_of(machine: Machine) -> dict[str, Any]:
    host = machine.host
    document = {
        "schema": PROFILE.schema,
        "architecture": host.machine,
        "cpu": _cpu(host.cpu) if host.cpu else None,
        **({"page_size": host.page_size} if host.page_size else {}),
        "libc": host.libc and {"name": host.libc.name, "version": _text(host.libc.version)},
        "driver": _driver(host.driver, machine) if host.driver else None,
        "gpus": _gpus(host),
        **({} if host.compilers is None else {"compilers": _compilers(host.compilers)}),
        "about": _about(machine),
        # Last, where a person can skip it and the reader can share it among equal profiles.
        "libraries": None if host.libraries is None else _libraries(host.libraries),
    }
    if not host.driver_known:
        del document["driver"]
    return document


def _cpu(cpu: Cpu) -> dict[str, Any]:
    if cpu.machine == AARCH64:
        from gpuprobe.cpu.aarch64 import features

        return {
            "name": cpu.name,
            "features": [*features.BASELINE, *features.in_order(cpu.features)],
        }
    return {"name": cpu.name, "level": level_name(cpu.level), "features": in_order(cpu.features)}


def _driver(driver: Driver, machine: Machine) -> dict[str, Any]:
    used = next((file for file in machine.stack.cuda_files if file.real), None)
    return {
        "version": _text(driver.version),
        "kernel_version": _text(driver.kernel_version),
        "cuda": _text(driver.cuda),
        "folder": driver.folder,
        "cached": driver.cached,
        "on_library_path": used is not None and used.reach is Reach.LIBRARY_PATH,
        "compat": driver.compat,
        "compat_branches": list(driver.compat_branches),
        "nvml_mismatch": driver.nvml_mismatch,
        **({"libraries": list(driver.libraries)} if driver.libraries else {}),
    }


def _gpus(host: Host) -> list[dict[str, Any]] | None:
    if host.gpus is None and not host.amd_gpus:
        return None
    return [*map(_gpu, host.gpus or ()), *(gpu._asdict() for gpu in host.amd_gpus or ())]


def _gpu(gpu: Gpu) -> dict[str, Any]:
    capability = f"sm_{gpu.capability}" if gpu.capability else None
    return {"name": gpu.name, "capability": capability, "memory": gpu.memory}


def _compilers(compilers: Iterable[tuple[str, object]]) -> list[str]:
    return [f"{name} {version}" if version else name for name, version in compilers]


def _libraries(libraries: Mapping[str, tuple[str, ...]]) -> dict[str, list[str]]:
    return {name: list(nodes) for name, nodes in libraries.items()}


def _about(machine: Machine) -> dict[str, Any]:
    """For people. Folders are left out, since they may hold a user's name."""
    compiler = machine.compiler
    return {
        "gpuprobe": __version__,
        "system": machine.system,
        "kernel": machine.kernel,
        "platforms": [str(platform) for platform in machine.stack.platforms],
        "cores": machine.cores,
        "memory": machine.memory,
        **({} if machine.host.amd_gpus is None else {"gpu_vendors": ["NVIDIA", "AMD"]}),
        "kernel_module": _text(machine.stack.kernel_version),
        "toolkits": [
            {"version": _text(each.version), "chosen": bool(each.chosen_by), "lacks": [*each.lacks]}
            for each in machine.toolkits
        ],
        "host_compiler": {"name": compiler.family, "version": _text(compiler.version)}
        if compiler and compiler.family
        else None,
    }


def _text(value: object) -> str | None:
    return None if value is None else str(value)
