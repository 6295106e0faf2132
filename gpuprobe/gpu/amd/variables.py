"""The variables that change which GPUs ROCm's runtime sees, and what it takes them for.

Sources: topology.c and flag.h in ROCm/ROCR-Runtime, and
https://rocm.docs.amd.com/en/latest/conceptual/gpu-isolation.html.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpuprobe.gpu.amd import targets
from gpuprobe.model.rocm import AmdGpu, processor

OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
_FILTERS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


class Device(NamedTuple):
    """A GPU as the runtime sees it."""

    gpu: AmdGpu
    target: str | None
    """None where it is not known, or `variable` cannot be read."""
    variable: str = ""
    """The one that replaces its processor."""

    @property
    def label(self) -> str:
        """With its own target: "MI300X (gfx942)"."""
        name, own = self.gpu.name, self.gpu.target
        return name if own in (name, None) else f"{name} ({own})"


def devices(gpus: Sequence[AmdGpu], environment: Mapping[str, str]) -> Iterator[Device]:
    for gpu in _visible(gpus, environment):
        names = (f"{OVERRIDE}_{gpu.node}", OVERRIDE)
        variable = next((name for name in names if environment.get(name)), "")
        name = parse_version(environment[variable]) if variable else processor(gpu.target or "")
        signs = targets.stated(gpu.target or "")
        if sign := {"0": "-", "1": "+"}.get(environment.get("HSA_XNACK", "")):
            signs.setdefault("xnack", sign)
        if name == processor(gpu.target or ""):
            variable = ""
        yield Device(gpu, targets.with_features(name, signs) if name else None, variable)


def processor_of(major: int, minor: int, step: int) -> str:
    return f"gfx{major}{minor:x}{step:x}"


def parse_version(value: str) -> str | None:
    """gfx90a for "9.0.10". None for what the runtime refuses."""
    match = re.fullmatch(r"\s*([0-9]{1,2})\.([0-9]{1,3})\.([0-9]{1,3})", value)
    major, minor, step = map(int, match.groups()) if match else (99, 0, 0)
    return processor_of(major, minor, step) if major < 64 and max(minor, step) < 256 else None


def version_of(name: str) -> str:
    """ "9.0.10" for gfx90a."""
    return f"{name[3:-2]}.{int(name[-2], 16)}.{int(name[-1], 16)}"


def _visible(gpus: Sequence[AmdGpu], environment: Mapping[str, str]) -> Sequence[AmdGpu]:
    """Only a list of the numbers of probed GPUs hides any: all else leaves more to be judged."""
    for value in (environment.get(name, "") for name in _FILTERS):
        numbered = re.fullmatch(r"[0-9]{1,3}(?:,[0-9]{1,3})*", value)
        if numbered and all(gpu.node is not None for gpu in gpus):
            gpus = [gpus[at] for at in map(int, value.split(",")) if at < len(gpus)] or gpus
    return gpus
