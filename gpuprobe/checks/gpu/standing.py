"""How grave it is that a file has no code for a GPU, whichever vendor's."""

import re
from collections.abc import Iterable

from gpuprobe.model.cuda import GpuCode
from gpuprobe.model.finding import Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.rocm import AmdCode


def severity_of(code: GpuCode | AmdCode, working: Iterable[GpuCode | AmdCode]) -> Severity:
    """`working` are the files that do run on that GPU."""
    if code.standing is Importance.SECONDARY:
        return Severity.WARNING if code.feature else Severity.NOTE
    siblings = (other for other in working if other.package == code.package)
    running = [other.file for other in siblings if other.standing is not Importance.SECONDARY]
    if code.standing is Importance.REQUIRED or not running:
        return Severity.ERROR
    # Packages keep kernels for single generations in modules that they can do without, and
    # some choose among builds of one library: libk_cuda126.so, libk_cuda130.so.
    variant = re.sub(r"\d", "", code.file) in (re.sub(r"\d", "", file) for file in running)
    return Severity.NOTE if variant else Severity.WARNING
