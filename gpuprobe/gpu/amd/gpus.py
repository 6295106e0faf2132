"""AMD's GPUs as users type them."""

import re
from functools import cache

from gpuprobe.gpu.amd import targets
from gpuprobe.model.errors import InputError
from gpuprobe.model.rocm import PROCESSOR, AmdGpu, processor, target_names


def gpu_named(typed: str) -> AmdGpu | None:
    """`gfx942`, `gfx90a:xnack-` or `MI300X`. None where the name is not one of AMD's."""
    if gpu := _products().get(_key(typed)):
        return gpu
    target = targets.canonical(typed.lower().removeprefix("amdgcn-amd-amdhsa--"))
    if target and targets.is_known(target):
        return AmdGpu(target, checked_target(target, "--gpu"))
    return None


def gpu_with_id(device: str) -> AmdGpu:
    """By its PCI device id, such as 74a1. One that is not in the table has no target."""
    names = (name for name, ids in targets.gpu_table()["devices"].items() if device.lower() in ids)
    return _products().get(_key(next(names, ""))) or AmdGpu(f"AMD GPU 1002:{device}")


def checked_target(typed: str, source: str) -> str:
    """A GPU's target, which may be newer than the table. `source` starts an error."""
    target = targets.canonical(typed.lower()) or ""
    name = processor(target)
    if not re.fullmatch(PROCESSOR, name):
        raise InputError(f"{source}: {typed[:80]!r} is no target such as gfx942 or gfx90a:xnack-")
    extra = targets.stated(target).keys() - targets.features_of(name)
    if extra and targets.is_known(name):
        raise InputError(f"{source}: {name} has no {' or '.join(sorted(extra))} to turn on or off")
    return target


def looks_like_amd(typed: str) -> bool:
    return bool(re.search(targets.gpu_table()["words"]["hints"], typed))


def unknown_gpu(typed: str) -> InputError:
    from difflib import get_close_matches

    table = targets.gpu_table()
    names = {key: gpu.name for key, gpu in _products().items()}
    names |= {name: name for name in target_names(table["processors"])}
    covered = table["generic"].get(processor(typed.lower()), [])
    near = get_close_matches(_key(processor(typed[:80])), names, n=4, cutoff=0.5)
    close = covered or [names[each] for each in near]
    hint = f"did you mean {', '.join(close)}? Or " if close else ""
    return InputError(
        f"--gpu: unknown AMD GPU {typed[:80]!r}; {hint}give a name such as MI300X, or the target "
        "that rocminfo prints, such as gfx942 or gfx90a:xnack-"
    )


def _key(name: str) -> str:
    optional = targets.gpu_table()["words"]["optional"]
    words = re.split(r"[\s_()+-]+", re.sub(r"(?<![a-z])rx(?=[0-9])", "", name.lower()))
    return "".join(word for word in words if not re.fullmatch(optional, word))


@cache
def _products() -> dict[str, AmdGpu]:
    rows = targets.gpu_table()["products"].items()
    return {_key(name): AmdGpu(name, target) for target, names in rows for name in names}
