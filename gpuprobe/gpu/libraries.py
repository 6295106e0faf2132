"""What a library's name says of it."""

import re
from functools import cache, lru_cache

from gpuprobe.model.version import Version
from gpuprobe.tables import table

_GPU_PREFIXES = (
    *("libcu", "libnv", "libnccl", "libnpp", "nvshmem", "libaccinj"),
    *("libamdhip", "libhip", "libroc", "librccl", "libMIOpen"),
)
_MINOR_VERSION_COMPATIBILITY = 11


@lru_cache(4096)
def stem(name: str) -> str:
    """`libcudart` for libcudart.so.12, and for the copies that wheels rename with a hash."""
    head = name.rpartition("/")[2].partition(".")[0]
    return re.sub(r"-[0-9a-f]{8}$", "", head) if "-" in head else head


def is_listed(name: str, listing: str) -> bool:
    """Whether a list of data/libraries.toml has the library."""
    # Most builds have no such name, and then the table is never read.
    if listing != "supporting" and not name.rpartition("/")[2].startswith(_GPU_PREFIXES):
        return False
    whole, beginnings = _listed(listing)
    return stem(name) in whole or stem(name).startswith(beginnings)


@cache
def _listed(listing: str) -> tuple[frozenset[str], tuple[str, ...]]:
    stems = table("gpu/libraries.toml")[listing]
    return frozenset(stems), tuple(each[:-1] for each in stems if each.endswith("*"))


def is_nvidia_package(package: str | None) -> bool:
    return package in table("gpu/libraries.toml")["nvidia_packages"]


def number(name: str) -> Version | None:
    """What follows `.so.` in a name."""
    return Version.parse(name.rpartition("/")[2].partition(".so.")[2])


def file_version(real_path: str) -> Version | None:
    """The full version in the name of a file, past any link. Wheels' files have none."""
    version = number(real_path)
    return version if version and version.text.count(".") >= 2 else None


def cuda_of_name(name: str) -> Version | None:
    """The CUDA that a SONAME belongs to. Every 11.x has libcudart.so.11.0, which gives "11"."""
    version = number(name) if is_listed(name, "numbered_as_cuda") else None
    if version and version.major >= _MINOR_VERSION_COMPATIBILITY:
        return Version(str(version.major))
    return version


def knows_minor(version: Version) -> bool:
    return "." in version.text


def short(version: Version) -> Version:
    """A release's number: 12.8 for 12.8.93."""
    return Version(".".join(version.text.split(".")[:2]))
