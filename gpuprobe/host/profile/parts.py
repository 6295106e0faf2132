"""The parts of a profile. Each has the long form that is saved, and a short one to type."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from gpuprobe.cpu.x86_64 import levels
from gpuprobe.cpu.x86_64.features import known
from gpuprobe.formats import shapes
from gpuprobe.formats.shapes import COUNT, FLAG, NAME, VERSION, WORDS, Shape, abbreviated, expect
from gpuprobe.gpu.names import AnyGpu, host_fields
from gpuprobe.host.products import cpu_named, foreign_architecture, gpus_named, known_cpu
from gpuprobe.host.select import parse_driver, parse_page_size
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import (
    AARCH64,
    NIXOS_DRIVER_FOLDER,
    PAGE_SIZES,
    X86_64,
    Cpu,
    Driver,
    Gpu,
    Libc,
    has_one_page_size,
)
from gpuprobe.model.rocm import AmdGpu
from gpuprobe.model.version import Version

_MACHINES = {"amd64": "x86_64", "x86-64": "x86_64", "x64": "x86_64"}


class StatedCpu(NamedTuple):
    """A profile's `cpu`, which may be of any architecture."""

    name: str | None = None
    level: str | None = None
    features: tuple[str, ...] | None = None


def partial_record(make: Callable[..., Any], aliases: Mapping[str, str], **members: Shape) -> Shape:
    """A record whose members may be left out, or null."""
    optional = {key: shapes.omissible(shapes.nullable(each)) for key, each in members.items()}
    return shapes.record(make, None, aliases, **optional)


def processor(machine: str | None, stated: StatedCpu | None) -> tuple[str | None, Cpu | None]:
    """From `architecture` and `cpu`, of which the second implies the first.

    Of a processor that is not known, and is no x86-64, the architecture is all that is judged.
    """
    if stated is None:
        return machine, None
    implied = _implied_architecture(stated)
    if implied and machine and machine != implied:
        raise InputError(f"cpu is a processor for {implied}, but architecture is {machine}")
    machine = machine or implied
    if machine not in (None, X86_64):
        return machine, _arm_cpu(stated) if machine == AARCH64 else None
    cpu = _cpu(*stated)
    return X86_64 if cpu else machine, cpu


def _implied_architecture(stated: StatedCpu) -> str | None:
    if stated.name and (foreign := foreign_architecture(stated.name)):
        return foreign
    if "asimd" in map(str.lower, stated.features or ()):
        return AARCH64
    if stated.level:
        return X86_64
    named = known_cpu(stated.name) if stated.name else None
    return named.machine if named else None


def _arm_cpu(stated: StatedCpu) -> Cpu | None:
    """Flags count as all that it has only where they include the baseline's, as Linux's do."""
    from gpuprobe.cpu.aarch64 import cores, features

    flags = {each.lower() for each in stated.features or ()}
    if not flags.isdisjoint(features.BASELINE):
        return cores.core(stated.name or "Arm CPU", features.known(flags))
    # `uname -p` prints such a word, which names no core.
    if not stated.name or re.fullmatch(r"(?i)aarch64|arm ?64|arm ?v8", stated.name):
        return None
    named = known_cpu(stated.name)
    if named is None or named.machine != AARCH64:
        return None
    return cores.core(named.name, named.features | features.known(flags))


def page_size_on(machine: str | None, stated: int | None) -> int | None:
    if not has_one_page_size(machine):
        return stated
    expect(stated in (None, PAGE_SIZES[0]), "page_size", f"4096 on {machine}", stated)
    return None


def _architecture(typed: str) -> str:
    name = typed.lower().removesuffix("-linux").removeprefix("linux/")
    name = re.sub(r"^arm(?:64(?:/v8)?|v[89](?:\.[0-9])?(?:-?a)?)$", "aarch64", name)
    name = _MACHINES.get(name, name)
    if not re.fullmatch(
        r"x86_64|x32|i[3-6]86|aarch64(_be)?|armv\w+|ppc(64(le)?)?|s390x?|riscv(32|64)"
        r"|loongarch64|mips(64)?|sparc(64)?|alpha|m68k|parisc(64)?",
        name,
    ):
        raise InputError(
            f"unknown architecture {typed[:80]!r}; give what `uname -m` prints, such as x86_64"
        )
    return name


def _cpu(name: str | None, typed: str | None, flags: tuple[str, ...] | None) -> Cpu | None:
    level = typed and (levels.parse_level(typed) or levels.parse_level(f"v{typed}"))
    expect(level or not typed, "cpu.level", "x86-64 or x86-64-v2 to -v4", typed)
    if flags is not None:
        features = known(each.lower() for each in flags)
        reached = levels.level_of(features)
        if level and level != reached:
            raise InputError(
                f"cpu.level is {levels.level_name(level)}, but cpu.features amount to "
                f"{levels.level_name(reached)}; list every feature, or give the level alone"
            )
        return Cpu(name or levels.level_name(reached), features, reached)
    if level:
        return Cpu(name or levels.level_name(level), levels.features_of(level), level)
    return cpu_named(name, "cpu") if name else None


def _libc(name: str | None = None, version: Version | None = None) -> Libc:
    name = (name or "glibc").lower()
    return Libc(expect(name in ("glibc", "musl"), "libc", "glibc or musl", name), version)


def _short_libc(value: Any) -> Any:
    text = shapes.word(value)[:200]
    match = re.fullmatch(r"([A-Za-z]*)[\s_-]*(.*)", text, re.DOTALL)
    if match and (text or isinstance(value, str)):
        return {"name": match[1] or None, "version": match[2] or None}
    return value


def _driver(
    version: str | None = None, folder: str | None = None, **stated: Any
) -> tuple[Driver | None, dict[str, str]]:
    """The driver, and the variables that the host sets for it."""
    release = parse_driver(version, "driver") if version else None
    if version and not release:
        return None, {}
    folder = folder and (folder.rstrip("/") or "/")
    fields = {key: each for key, each in stated.items() if each is not None}
    fields.setdefault("cached", folder != NIXOS_DRIVER_FOLDER)
    on_path = fields.pop("on_library_path", False)
    environment = {"LD_LIBRARY_PATH": folder} if folder and on_path else {}
    return Driver(release, folder=folder, **fields), environment


def _gpu(name: str | None = None, memory: int | None = None, **stated: Any) -> tuple[AnyGpu, ...]:
    if stated.get("count") == 0:
        return ()
    node = stated.get("node")
    if target := stated.get("target"):
        from gpuprobe.gpu.amd.gpus import checked_target

        if stated.get("capability"):
            raise InputError("gpus: capability is for NVIDIA's, and target for AMD's; give one")
        return (AmdGpu(name or target, checked_target(target, "gpus"), memory, node),)
    # These two are saved where the driver did not say.
    if name and stated.get("capability", "") is None:
        return (Gpu(name, None, memory),)
    if name and "target" in stated and not stated.get("capability"):
        return (AmdGpu(name, None, memory, node),)
    if not (what := stated.get("capability") or name):
        raise InputError("each of gpus needs a name, a capability or a target")
    return tuple(
        Gpu(name or gpu.name, gpu.capability, memory)
        if isinstance(gpu, Gpu)
        else AmdGpu(name or gpu.name, gpu.target, memory, node)
        for gpu in _named_gpus(what)
    )


def _gpus(value: Any, where: str) -> dict[str, Any]:
    """Fields of a `Host`."""
    gpus: list[AnyGpu] = []
    if shapes.word(value).lower() == "none":
        return host_fields(gpus)
    for at, each in enumerate(value if isinstance(value, list) else [value]):
        name = shapes.word(each)
        gpus += _named_gpus(name) if name else _GPU.read(each, f"{where}[{at}]")
    return host_fields(gpus)


def _named_gpus(typed: str) -> tuple[AnyGpu, ...]:
    try:
        return gpus_named(typed)
    except InputError as error:
        raise InputError(str(error).replace("--gpu:", "gpus:", 1)) from None


def _libraries(value: Any, where: str) -> dict[str, tuple[str, ...]]:
    expect(type(value) is dict, where, 'an object, such as {"libz.so.1": ["ZLIB_1.2.0"]}', value)
    return {name: WORDS.read(each, f"the nodes of {name[:80]!r}") for name, each in value.items()}


def _compilers(value: Any, where: str) -> tuple[tuple[str, Version | None], ...]:
    if shapes.word(value).lower() == "none":
        return ()
    found = []
    for each in value if isinstance(value, list) else [value]:
        name, _, number = shapes.word(each).lower().partition(" ")
        version = Version.parse(number.strip())
        is_valid = name in ("gcc", "clang", "nvcc") and (version or not number)
        expect(is_valid, where, 'gcc, clang or nvcc, with or without a version: "nvcc 12.8"', each)
        found.append((name, version))
    return tuple(found)


def _branches(value: Any, where: str) -> tuple[int, ...]:
    return tuple(COUNT.read(each, where) for each in WORDS.read(value or [], where))


ARCHITECTURE = Shape({}, lambda value, where: _architecture(NAME.read(value, where)))
CPU = abbreviated(
    partial_record(
        StatedCpu, {"flags": "features", "model": "name"}, name=NAME, level=NAME, features=WORDS
    ),
    lambda name: {"name": name},
)
LIBC = abbreviated(partial_record(_libc, {}, name=NAME, version=VERSION), _short_libc)
DRIVER = abbreviated(
    partial_record(
        _driver,
        {},
        version=NAME,
        kernel_version=VERSION,
        cuda=VERSION,
        folder=shapes.spelled(r"/[^\0]*", "an absolute path"),
        cached=FLAG,
        on_library_path=FLAG,
        compat=FLAG,
        compat_branches=Shape({}, _branches),
        nvml_mismatch=FLAG,
        libraries=WORDS,
    ),
    lambda version: {"version": "none" if version is False else version},
)
_GPU = partial_record(
    _gpu,
    {
        "model": "name",
        "gfx": "target",
        **dict.fromkeys(("compute_capability", "arch", "sm"), "capability"),
    },
    name=NAME,
    capability=NAME,
    target=NAME,
    node=COUNT,
    memory=shapes.count("a whole number, in bytes"),
    count=COUNT,
)
COMPILERS = Shape({}, _compilers)
GPUS = Shape({}, _gpus)
LIBRARIES = Shape({}, _libraries)
PAGE_SIZE = Shape({}, lambda value, where: parse_page_size(NAME.read(value, where), where))
