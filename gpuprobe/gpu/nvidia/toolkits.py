"""Which drivers run which CUDA, and which host compilers a toolkit takes.

What the tables do not reach is None: unknown, and never a failure.
"""

import re
from functools import cache
from typing import NamedTuple

from gpuprobe.model.version import Version
from gpuprobe.tables import table


class CompilerLimits(NamedTuple):
    """The highest major of each host compiler that nvcc accepts."""

    gcc: int | None
    clang: int | None


class Release(NamedTuple):
    """A release of the CUDA toolkit: a row of data/toolkits.toml."""

    version: Version
    driver: Version
    """The driver that it was released with."""
    ptx: Version
    compilers: CompilerLimits


@cache
def releases() -> tuple[Release, ...]:
    """Oldest first."""
    return tuple(
        Release(
            Version(version),
            Version(row["driver"]),
            Version(row["ptx"]),
            CompilerLimits(row.get("gcc"), row.get("clang")),
        )
        for version, row in table("gpu/nvidia/toolkits.toml")["releases"].items()
    )


def release(cuda: Version) -> Release | None:
    """The release that a version belongs to: 12.8 for 12.8.93."""
    wanted = Version(f"{cuda.major}.{cuda.minor}")
    return next((each for each in releases() if each.version == wanted), None)


def minimum_driver(cuda: Version) -> Version | None:
    """The oldest driver that runs a build for this CUDA, by minor-version compatibility."""
    floor = Version.parse(table("gpu/nvidia/toolkits.toml")["floors"].get(str(cuda.major), ""))
    paired = None if floor and "." not in cuda.text else release(cuda)
    return min(filter(None, (floor, paired.driver if paired else None)), default=None)


def has_floor(cuda: Version) -> bool:
    """Whether every release of its major runs on the same drivers."""
    return str(cuda.major) in table("gpu/nvidia/toolkits.toml")["floors"]


def cuda_level(driver: Version) -> Version | None:
    """The newest CUDA that a driver supports in full, as `nvidia-smi` prints it."""
    reached = [each.version for each in releases() if each.driver.major <= driver.major]
    return reached[-1] if reached and driver.major <= releases()[-1].driver.major else None


def release_for_ptx(ptx: Version) -> Release | None:
    """The first release whose driver compiles this version of PTX."""
    return next((each for each in releases() if each.ptx >= ptx), None)


def release_for_zstd() -> Release:
    """The first release whose driver unpacks code that is compressed with zstd."""
    since = Version(table("gpu/nvidia/toolkits.toml")["zstd"]["since"])
    return next(each for each in releases() if each.version == since)


def compiler_limits(cuda: Version | None, config: str | None = None) -> CompilerLimits:
    """`config` is the text of the toolkit's crt/host_config.h. It comes before
    the table, since update releases move the limits."""
    listed = release(cuda) if cuda else None
    gcc, clang = listed.compilers if listed else (None, None)
    if match := re.search(r"^#if __GNUC__ > (\d{1,3})\b", config or "", re.MULTILINE):
        gcc = int(match[1])
    if match := re.search(r"unsupported clang version.{0,99}?less than (\d{1,3})", config or ""):
        clang = int(match[1]) - 1
    return CompilerLimits(gcc, clang)
