"""The parts of a profile. Each has the long form that is saved, and a short one to type."""

from __future__ import annotations

import re
from typing import Any

from gpuprobe.cpu import levels
from gpuprobe.cpu.features import known
from gpuprobe.host.overrides import parse_driver
from gpuprobe.host.products import cpu_named, foreign_architecture, gpus_named
from gpuprobe.host.profile.values import (
    ProfileError,
    fields,
    flag,
    shown,
    text,
    texts,
    version,
    whole_number,
)
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER, Cpu, Driver, Gpu, Libc
from gpuprobe.model.version import Version

_MACHINES = {"amd64": "x86_64", "x86-64": "x86_64", "x64": "x86_64"}
_DRIVER_KEYS = (
    "version",
    "kernel_version",
    "cuda",
    "folder",
    "cached",
    "on_library_path",
    "compat",
    "compat_branches",
    "nvml_mismatch",
)


def read_processor(value: tuple[Any, Any]) -> tuple[str | None, Cpu | None]:
    """From `architecture` and `cpu`, of which the second implies the first.

    Only an x86-64 is a `Cpu`: of any other processor, the architecture is all that is judged.
    """
    machine, typed = _architecture(value[0]), value[1]
    if typed is None:
        return machine, None
    found = fields(
        {"name": typed} if isinstance(typed, str) else typed,
        "cpu",
        ("name", "level", "features"),
        {"flags": "features", "model": "name"},
    )
    name = text(found.get("name"), "cpu")
    implied = foreign_architecture(name) if name else None
    if implied is None and machine not in (None, "x86_64") and not _is_x86(name, found):
        return machine, None
    cpu = None if implied else _cpu(name, found)
    implied = "x86_64" if cpu else implied
    if machine and implied and machine != implied:
        raise ProfileError(f"cpu is a processor for {implied}, but architecture is {machine}")
    return machine or implied, cpu


def _is_x86(name: str | None, found: dict[str, Any]) -> bool:
    try:
        return found.get("level") is not None or bool(name and cpu_named(name, "cpu"))
    except InputError:
        return False


def _architecture(value: Any) -> str | None:
    if (typed := text(value, "architecture")) is None:
        return None
    name = typed.lower().removesuffix("-linux").removeprefix("linux/")
    name = re.sub(r"^arm(?:64(?:/v8)?|v[89](?:\.[0-9])?(?:-?a)?)$", "aarch64", name)
    name = _MACHINES.get(name, name)
    if not re.fullmatch(
        r"x86_64|x32|i[3-6]86|aarch64(_be)?|armv\w+|ppc(64(le)?)?|s390x?|riscv(32|64)"
        r"|loongarch64|mips(64)?|sparc(64)?|alpha|m68k|parisc(64)?",
        name,
    ):
        raise ProfileError(
            f"unknown architecture {shown(typed)}; give what `uname -m` prints, such as x86_64"
        )
    return name


def _cpu(name: str | None, found: dict[str, Any]) -> Cpu | None:
    typed_level = text(found.get("level"), "cpu.level")
    level = typed_level and (
        levels.parse_level(typed_level) or levels.parse_level(f"v{typed_level}")
    )
    if typed_level and not level:
        raise ProfileError(
            f"cpu.level must be x86-64 or x86-64-v2 to -v4, not {shown(typed_level)}"
        )
    if found.get("features") is not None:
        features = known(each.lower() for each in texts(found["features"], "cpu.features"))
        reached = levels.level_of(features)
        if level and level != reached:
            raise ProfileError(
                f"cpu.level is {levels.level_name(level)}, but cpu.features amount to "
                f"{levels.level_name(reached)}; list every feature, or give the level alone"
            )
        return Cpu(name or levels.level_name(reached), features, reached)
    if level:
        return Cpu(name or levels.level_name(level), levels.features_of(level), level)
    try:
        return cpu_named(name, "cpu") if name else None
    except InputError as error:
        raise ProfileError(str(error)) from None


def read_libc(value: Any) -> Libc | None:
    if value is None:
        return None
    if isinstance(value, str):
        match = re.fullmatch(r"\s*([A-Za-z]*)[\s_-]*(.*?)\s*", value[:200], re.DOTALL)
        value = {"name": match[1] or None, "version": match[2] or None} if match else {}
    found = fields(value, "libc", ("name", "version"))
    name = (text(found.get("name"), "libc.name") or "glibc").lower()
    if name not in ("glibc", "musl"):
        raise ProfileError(f"libc must be glibc or musl, not {shown(name)}")
    return Libc(name, version(found.get("version"), "libc.version"))


def read_driver(value: Any) -> tuple[Driver | None, bool]:
    """The driver, and whether its folder is on the host's LD_LIBRARY_PATH."""
    if value is None or value is False:
        return None, False
    if isinstance(value, str):
        release = _release(value, "driver")
        return (Driver(release) if release else None), False
    found = fields(value, "driver", _DRIVER_KEYS)
    folder = text(found.get("folder"), "driver.folder")
    if folder and not folder.startswith("/"):
        raise ProfileError(f"driver.folder must be an absolute path, not {shown(folder)}")
    folder = folder and (folder.rstrip("/") or "/")
    typed = text(found.get("version"), "driver.version")
    release = _release(typed, "driver.version") if typed else None
    if typed and not release:
        return None, False
    branches = texts(found.get("compat_branches") or [], "driver.compat_branches")
    driver = Driver(
        version=release,
        kernel_version=version(found.get("kernel_version"), "driver.kernel_version"),
        cuda=version(found.get("cuda"), "driver.cuda"),
        folder=folder,
        cached=flag(found.get("cached"), "driver.cached", folder != NIXOS_DRIVER_FOLDER),
        compat=flag(found.get("compat"), "driver.compat", False),
        compat_branches=tuple(whole_number(b, "driver.compat_branches") or 0 for b in branches),
        nvml_mismatch=flag(found.get("nvml_mismatch"), "driver.nvml_mismatch", False),
    )
    return driver, flag(found.get("on_library_path"), "driver.on_library_path", False)


def _release(typed: str, where: str) -> Version | None:
    try:
        return parse_driver(typed, where)
    except InputError as error:
        raise ProfileError(str(error)) from None


def read_gpus(value: Any) -> tuple[Gpu, ...] | None:
    if value is None:
        return None
    if isinstance(value, str) and value.strip().lower() == "none":
        return ()
    return tuple(
        gpu for each in (value if isinstance(value, list) else [value]) for gpu in _gpu(each)
    )


def _gpu(value: Any) -> tuple[Gpu, ...]:
    if isinstance(value, str):
        return _named_gpus(value)
    aliases = {"compute_capability": "capability", "arch": "capability", "sm": "capability"}
    keys = ("name", "capability", "memory", "count")
    found = fields(value, "each of gpus", keys, {**aliases, "model": "name"})
    if whole_number(found.get("count"), "a GPU's count") == 0:
        return ()
    name = text(found.get("name"), "a GPU's name")
    typed = text(found.get("capability"), "a GPU's capability")
    memory = whole_number(found.get("memory"), "a GPU's memory, in bytes,")
    if name and typed is None and "capability" in found:  # saved where the driver did not say
        return (Gpu(name, None, memory),)
    if not (what := typed or name):
        raise ProfileError("each of gpus needs a name or a capability")
    return tuple(Gpu(name or gpu.name, gpu.capability, memory) for gpu in _named_gpus(what))


def _named_gpus(typed: str) -> tuple[Gpu, ...]:
    try:
        return gpus_named(typed)
    except InputError as error:
        raise ProfileError(str(error).replace("--gpu:", "gpus:", 1)) from None


def read_libraries(value: Any) -> dict[str, tuple[str, ...]] | None:
    if value is None:
        return None
    if not isinstance(value, dict):
        raise ProfileError(
            'libraries must be an object, such as {"libz.so.1": ["ZLIB_1.2.0"]}, '
            f"not {shown(value)}"
        )
    return {name: texts(nodes, f"the nodes of {name[:80]!r}") for name, nodes in value.items()}
