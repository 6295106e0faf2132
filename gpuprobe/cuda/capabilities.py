"""Which code runs on which GPU."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from gpuprobe.model.cuda import Arch
from gpuprobe.model.version import Version
from gpuprobe.tables import table


class Capability(NamedTuple):
    """A row of data/capabilities.toml."""

    number: int
    since: Version
    until: Version | None
    last_driver: int | None
    tegra: bool
    unified: Version | None
    same: int | None


@cache
def capability(number: int) -> Capability | None:
    row = table("cuda/capabilities.toml")["capabilities"].get(str(number))
    if row is None:
        return None
    return Capability(
        number,
        Version(row["since"]),
        Version.parse(row.get("until", "")),
        row.get("last_driver"),
        row.get("tegra", False),
        Version.parse(row.get("unified", "")),
        row.get("same"),
    )


def runs_on(arch: Arch, gpu: int, toolkit: Version | None = None) -> bool:
    """Whether a GPU runs code for `arch`; PTX also needs a driver that can compile it."""
    device, built = capability(gpu), capability(arch.number)
    if arch.number == gpu or (device and device.same == arch.number):
        return True
    if arch.suffix == "a" or arch.number > gpu:
        return False
    if arch.ptx and not arch.suffix:
        return True
    if arch.number // 10 != gpu // 10 or (built and built.tegra):
        return False
    if device and device.tegra:
        return bool(device.unified and toolkit and toolkit >= device.unified)
    return True
