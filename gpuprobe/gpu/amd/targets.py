"""Which code runs on which AMD GPU.

The processor must be the GPU's own, or a generic one that covers it. A feature that the code names
must be the GPU's, and one that it leaves out fits either way. Source: Isa::IsCompatible in
ROCm/ROCR-Runtime.
"""

import itertools
import re
from collections.abc import Collection, Iterable
from functools import cache
from typing import Any

from gpuprobe.model.rocm import SPIRV, TARGET, AmdCode, Store, processor
from gpuprobe.tables import table

_USUAL = {"sramecc": "+", "xnack": "-"}
"""ECC is on in the Instinct cards, and xnack is off unless HSA_XNACK asks for it."""


def gpu_table() -> dict[str, Any]:
    return table("gpu/amd/gpus.toml")


def canonical(typed: str) -> str | None:
    """With its features in LLVM's order; None where it is no target."""
    name, *features = typed.split(":")
    target = ":".join((name, *sorted(features)))
    return target if re.fullmatch(TARGET, target) else None


def is_known(target: str) -> bool:
    return processor(target) in (*gpu_table()["processors"], *gpu_table()["retired"])


def is_integrated(target: str | None) -> bool:
    return processor(target or "") in gpu_table()["integrated"]


def features_of(name: str) -> list[str]:
    """Those that a processor may have on or off."""
    return [feature for feature, having in gpu_table()["features"].items() if name in having]


def stated(target: str) -> dict[str, str]:
    """Each feature that a target names, with its sign."""
    return {each[:-1]: each[-1] for each in target.split(":")[1:]}


def with_features(name: str, signs: dict[str, str]) -> str:
    """Those that the processor does not have are left out."""
    return name + "".join(f":{each}{signs[each]}" for each in features_of(name) if each in signs)


def generic_of(target: str) -> str | None:
    name = processor(target)
    return next((each for each, covers in gpu_table()["generic"].items() if name in covers), None)


def siblings(target: str) -> list[str]:
    """The processors whose code is worth trying on it."""
    listed = gpu_table()["siblings"].get(generic_of(target), ())
    return [each for each in listed if each != processor(target)]


def modes(target: str) -> list[str]:
    """The whole targets that a GPU may turn out to have, the usual one first."""
    if not is_known(target):
        return [target]
    name, known = processor(target), stated(target)
    unstated = [each for each in features_of(name) if each not in known]
    signs = ("+-" if _USUAL[each] == "+" else "-+" for each in unstated)
    choices = (dict(zip(unstated, each, strict=True)) for each in itertools.product(*signs))
    return [with_features(name, known | each) for each in choices]


@cache
def candidates(gpu: str) -> tuple[str, ...]:
    """All the code that a GPU with this whole target runs, in the runtime's order of choice."""
    name, *features = gpu.split(":")
    subsets = itertools.product(*((f":{each}", "") for each in features))
    endings = ["".join(each) for each in subsets]
    return (*(each + end for each in (name, generic_of(name)) if each for end in endings), SPIRV)


def runs_on(code: str, gpu: str) -> bool:
    """Features that `gpu` does not state count as they usually are."""
    return code in candidates(modes(gpu)[0])


def lacking(code: AmdCode, gpu: str) -> int:
    """How many of a file's bundles have nothing for a GPU with this whole target."""
    fitting: Collection[str] = candidates(gpu)
    if code.store is Store.KPACK:
        # The first archive that claims a fitting target is the only one that is searched.
        fitting = [each for each in fitting if each in code.archives][:1]
    return sum(number for targets, number in code.bundles if not set(targets) & set(fitting))


def is_covered(code: str, others: Iterable[str]) -> bool:
    """Whether every GPU that runs `code` runs one of `others`."""
    name, _, features = code.partition(":")
    names = gpu_table()["generic"].get(name, [name])
    gpus = [mode for each in names for mode in modes(f"{each}:{features}".rstrip(":"))]
    return all(set(candidates(gpu)) & set(others) for gpu in gpus)
