"""The part of `gpu-unsupported` for a build of one vendor's on a host with the other's GPUs."""

import os
from collections.abc import Sequence

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Manual
from gpuprobe.model.cuda import CudaNeeds, Flavour
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.phrases import some

_VENDORS = {Flavour.CUDA: "NVIDIA", Flavour.ROCM: "AMD"}


def other_vendor(
    needs: CudaNeeds, host: Host, wanted: Flavour, require_gpu: bool, replaces: Sequence[Diagnostic]
) -> Diagnostic:
    """`wanted` is what the host's GPUs run. `replaces` is what the lack of a driver would give."""
    built = Flavour.CUDA if wanted is Flavour.ROCM else Flavour.ROCM
    foreign = needs.only_for(built)
    name = foreign[0].package or os.path.basename(foreign[0].file)
    gpus = some(list(dict.fromkeys(gpu.name for gpu in host.gpus or host.amd_gpus or ())))
    has = f"the host has only {_VENDORS[wanted]}'s: {gpus}"
    if store_path(foreign[0].file):
        fix = f"build it with `config.{wanted}Support = true` in place of {built}Support"
    else:
        fix = f"install the {wanted.label} build of {name} there"
    found = Diagnostic(
        Rule.GPU_UNSUPPORTED,
        _severity(needs, host, built, require_gpu),
        foreign[0].file,
        built.label,
        f"{name} is built for {foreign[0]}, which runs on {_VENDORS[built]}'s GPUs, and {has}",
        [Manual(fix)],
        {
            "files": sorted({each.file for each in foreign}),
            "expected": wanted.label,
            "found": str(foreign[0]),
        },
        (("needs", f"a GPU of {_VENDORS[built]}'s: it is built for {foreign[0]}"), ("but", has)),
        replaces=replaces,
    )
    return found._replace(symptoms=replaces[0].symptoms) if replaces else found


def _severity(needs: CudaNeeds, host: Host, built: Flavour, require_gpu: bool) -> Severity:
    if needs.flavour is not built:  # A stray package, in a build that is for these GPUs.
        return Severity.NOTE
    if require_gpu:
        return Severity.ERROR
    from gpuprobe.gpu.amd.targets import is_integrated

    # Many a machine that nobody means for GPU work has one in its CPU.
    idle = (gpu.node is not None and is_integrated(gpu.target) for gpu in host.amd_gpus or ())
    return Severity.NOTE if built is Flavour.CUDA and all(idle) else Severity.WARNING
