"""The files and variables through which a machine describes itself."""

import os
import re
import stat
from collections.abc import Mapping
from typing import NamedTuple

from gpuprobe.fs.local import LOCAL
from gpuprobe.model.driver_stack import SystemKind

KFD_NODES = "/sys/class/kfd/kfd/topology/nodes"
"""Where amdgpu lists AMD's GPUs."""
_MOST_BYTES = 1 << 20
_CONTAINER_FILES = ("/.dockerenv", "/run/.containerenv", "/.singularity.d")
_CONTAINER_VARIABLES = ("container", "KUBERNETES_SERVICE_HOST", "ENROOT_PID")


class LocalSystem(NamedTuple):
    """This machine's files and variables. What a sandbox hides counts as absent."""

    environment: Mapping[str, str]
    root: str = ""
    """The folder that stands for "/"."""

    def text(self, path: str) -> str:
        return small_text(self.root + path)

    def names(self, folder: str) -> list[str]:
        return LOCAL.names(self.root + folder)

    def has(self, path: str) -> bool:
        return os.path.exists(self.root + path)


def small_text(path: str) -> str:
    """The start of a regular file, or "". Files in /proc have no size, so it reads to the end."""
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return ""
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return (file.read(_MOST_BYTES) or b"").decode(errors="replace")
    except (OSError, ValueError):
        return ""


def platforms(system: LocalSystem) -> tuple[SystemKind, ...]:
    """The kinds of system that this is. More than one may hold: a container under WSL."""
    found = {
        SystemKind.NIXOS: system.has("/etc/NIXOS"),
        SystemKind.WSL: system.has("/dev/dxg")
        or "microsoft" in system.text("/proc/sys/kernel/osrelease").lower(),
        SystemKind.JETSON: system.has("/etc/nv_tegra_release")
        or any(chip.startswith("nvidia,tegra") for chip in chips(system)),
        SystemKind.CONTAINER: any(map(system.has, _CONTAINER_FILES))
        or any(name in system.environment for name in _CONTAINER_VARIABLES),
    }
    return tuple(platform for platform, holds in found.items() if holds)


def chips(system: LocalSystem) -> list[str]:
    """What a board's device tree says that it is."""
    return system.text("/proc/device-tree/compatible").split("\0")


def distribution(system: LocalSystem) -> str | None:
    release = system.text("/etc/os-release") or system.text("/usr/lib/os-release")
    match = re.search(r"^PRETTY_NAME=(.+)", release, re.MULTILINE)
    return match[1].strip("\"' ") if match else None
