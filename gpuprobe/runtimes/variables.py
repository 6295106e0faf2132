"""What an image asks of NVIDIA's runtimes through its variables.

Sources: internal/config/image of NVIDIA/nvidia-container-toolkit; conf/hooks/98-nvidia.sh of
NVIDIA/enroot.
"""

import re
from collections.abc import Mapping

from gpuprobe.model.container import Runtime
from gpuprobe.tables import table

CAPABILITIES, DEVICES = "NVIDIA_DRIVER_CAPABILITIES", "NVIDIA_VISIBLE_DEVICES"
DISABLE = "NVIDIA_DISABLE_REQUIRE"
_TRUE = ("1", "t", "T", "true", "True", "TRUE")


def requirements(variables: Mapping[str, str], runtime: Runtime) -> dict[str, str]:
    """Each condition on the host, by the variable that sets it."""
    disabled = variables.get(DISABLE, "")
    if disabled in _TRUE or (disabled and runtime is Runtime.ENROOT):
        return {}
    found = {
        name: value
        for name, value in sorted(variables.items())
        if name.startswith("NVIDIA_REQUIRE_")
        and (runtime is Runtime.ENROOT or not name.startswith("NVIDIA_REQUIRE_JETPACK"))
    }
    if cuda := _implied_cuda(variables, runtime):
        found["CUDA_VERSION"] = f"cuda>={cuda}"
    return found


def is_visible(variables: Mapping[str, str], runtime: Runtime) -> bool:
    """Whoever asks Docker or Kubernetes for a GPU sets the variable; enroot has only that."""
    return runtime is not Runtime.ENROOT or variables.get(DEVICES, "") not in ("", "void")


def capabilities(variables: Mapping[str, str], runtime: Runtime) -> tuple[str, ...]:
    """As the image spells them, or else the runtime's default."""
    words = tuple(filter(None, map(str.strip, variables.get(CAPABILITIES, "").split(","))))
    if "all" in words or (CAPABILITIES not in variables and _implied_cuda(variables, runtime)):
        return known_capabilities(runtime)
    return words or (("utility",) if runtime is Runtime.ENROOT else ("compute", "utility"))


def known_capabilities(runtime: Runtime) -> tuple[str, ...]:
    listed = table("runtimes/nvidia.toml")["capabilities"]
    return tuple(each for each in listed if each != "ngx" or runtime is not Runtime.ENROOT)


def unknown_capabilities(variables: Mapping[str, str], runtime: Runtime) -> list[str]:
    """Any one of them is fatal."""
    if not variables.get(CAPABILITIES):
        return []
    return [e for e in capabilities(variables, runtime) if e not in known_capabilities(runtime)]


def withheld(given: tuple[str, ...]) -> tuple[tuple[str, str], ...]:
    """The driver's libraries that these capabilities leave out, each with the one that it needs."""
    tables = table("runtimes/nvidia.toml")
    brought = {*given, *map(tables["implied"].get, given)}
    listed = tables["capabilities"].items()
    return tuple((name, each) for each, names in listed if each not in brought for name in names)


def _implied_cuda(variables: Mapping[str, str], runtime: Runtime) -> str | None:
    """The release of what the toolkit calls a legacy image."""
    if runtime is Runtime.ENROOT or variables.get("NVIDIA_REQUIRE_CUDA"):
        return None
    release = re.match(r"[0-9]{1,9}(?:\.[0-9]{1,9})?", variables.get("CUDA_VERSION", ""))
    return release[0] if release else None
