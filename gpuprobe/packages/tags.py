"""A wheel's tags, judged as pip judges them. What is not known of the target refuses nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging import tags
from packaging.tags import Tag
from packaging.utils import parse_wheel_filename

from gpuprobe.model.host import Libc
from gpuprobe.model.version import Version

# PEP 600's names for the policies before it.
_LEGACY = {"manylinux1": "2_5", "manylinux2010": "2_12", "manylinux2014": "2_17"}
_LINUX = re.compile(r"(many|musl|)linux(?:_([0-9]{1,3})_([0-9]{1,3}))?_(\w+)")


class LinuxTag(NamedTuple):
    """What a platform tag for Linux asks of a host."""

    machine: str
    libc: Libc | None
    """The oldest that will do. None for plain `linux`."""


def tags_of(file_name: str) -> list[Tag]:
    """Empty for a name that is no wheel's."""
    try:
        return sorted(parse_wheel_filename(file_name)[3], key=str)
    except ValueError:
        return []


def linux_tag(platform: str) -> LinuxTag | None:
    policy, _, machine = platform.partition("_")
    spelled = f"manylinux_{_LEGACY[policy]}_{machine}" if policy in _LEGACY else platform
    found = _LINUX.fullmatch(spelled)
    if not found or bool(found[1]) != bool(found[2]):
        return None
    name = "glibc" if found[1] == "many" else "musl"
    return LinuxTag(found[4], Libc(name, Version(f"{found[2]}.{found[3]}")) if found[1] else None)


def fits_python(wheel: Iterable[Tag], version: tuple[int, int], abi: str) -> bool:
    """`abi` is the interpreter's own, such as cp314t."""
    taken = (
        *tags.cpython_tags(version, [abi], ["linux"]),
        *tags.compatible_tags(version, f"cp{version[0]}{version[1]}", ["linux"]),
    )
    pairs = {(each.interpreter, each.abi) for each in taken}
    return any((each.interpreter, each.abi) in pairs for each in wheel)


def fits_host(platform: str, machine: str | None, libc: Libc | None) -> bool:
    tag = linux_tag(platform)
    if tag is None:
        return platform == "any"
    if machine and machine != tag.machine:
        return False
    if not (libc and tag.libc):
        return True
    older = libc.version and tag.libc.version and libc.version < tag.libc.version
    return libc.name == tag.libc.name and not older
