"""Which code runs on which GPU, and how much of a file's does."""

from functools import cache
from typing import NamedTuple

from gpuprobe.model.cuda import Arch, GpuCode, Target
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
    row = table("gpu/nvidia/capabilities.toml")["capabilities"].get(str(number))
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


class Cover(NamedTuple):
    """Counts of containers, by what the driver would do with each."""

    native: int
    compiled: int
    """From PTX, at the first launch."""
    too_new: int
    """Only PTX fits, of a version that the driver does not know."""
    absent: int
    isa: Version | None
    """The version of the newest PTX that the GPU depends on."""

    @property
    def running(self) -> int:
        return self.native + self.compiled


def cover(code: GpuCode, gpu: int, newest_ptx: Version | None) -> Cover:
    """`newest_ptx` is the driver's; with None, any PTX counts as compiled."""
    native = compiled = too_new = absent = 0
    needed: list[Target] = []
    for targets, number in code.containers:
        fitting = [each for each in targets if runs_on(each.arch, gpu, code.toolkit)]
        if any(not each.arch.ptx for each in fitting):
            native += number
        elif not fitting:
            absent += number
        else:
            needed.append(min(fitting, key=lambda each: (each.isa, -each.arch.number)))
            if newest_ptx and (needed[-1].isa or ()) > newest_ptx:
                too_new += number
            else:
                compiled += number
    isa = max((each.isa for each in needed if each.isa), default=None)
    return Cover(native, compiled, too_new, absent, isa)
