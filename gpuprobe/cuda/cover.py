"""How much of a file's GPU code one GPU can run."""

from __future__ import annotations

from typing import NamedTuple

from gpuprobe.cuda.capabilities import runs_on
from gpuprobe.model.cuda import GpuCode, Target
from gpuprobe.model.version import Version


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
