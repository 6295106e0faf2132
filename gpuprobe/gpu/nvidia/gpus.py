"""GPUs and architectures as users type them."""

import re
from functools import cache

from gpuprobe.model.cuda import Arch
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Gpu
from gpuprobe.tables import table

_ARCH = (
    r"(?ia)(?:(sm|compute)[_-]?([1-9][0-9]{1,2})|([1-9][0-9]?)\.([0-9])|([1-9][0-9]{1,2}))"
    r"([af]?)(\+ptx|-real|-virtual)?"
)
_LONGEST = 4096


def parse_gpus(text: str) -> tuple[Gpu, ...]:
    """The GPUs of a `--gpu` value: `sm_86`, `8.6`, `RTX 4090`, or a list such as `8.0;8.6+PTX`."""
    gpus: list[Gpu] = []
    for item in items_of("--gpu", text):
        if archs := _archs(item):
            gpus += [Gpu(f"sm_{arch.number}", arch.number) for arch in archs]
        elif gpu := _model(item):
            gpus.append(gpu)
        elif all(several := [_model(word) for word in item.split()]):
            gpus += filter(None, several)
        else:
            raise InputError(
                f"--gpu: unknown GPU {item[:80]!r}; {_suggestion(item)}give a name such as "
                "'RTX 4090', or the compute capability, such as sm_89 or 8.9"
            )
    return tuple(dict.fromkeys(gpus))


def parse_architectures(text: str) -> frozenset[Arch]:
    """The code that a TORCH_CUDA_ARCH_LIST or CMAKE_CUDA_ARCHITECTURES value stands for."""
    found: set[Arch] = set()
    for item in items_of("--expect-arch", text):
        if not (archs := _archs(item)):
            raise InputError(
                f"--expect-arch: cannot read {item[:80]!r}; give a list such as "
                "'8.0;8.6+PTX' or 'sm_80,sm_90a,compute_90'"
            )
        found.update(archs)
    return frozenset(found)


def is_consumer_model(name: str) -> bool:
    """GeForce and Titan, on which a forward-compatibility driver does not run."""
    return bool(re.search(table("gpu/nvidia/gpus.toml")["words"]["consumer"], name))


def items_of(flag: str, text: str) -> list[str]:
    if len(text) > _LONGEST:
        raise InputError(f"{flag}: the value has more than {_LONGEST} characters")
    items = [item.strip() for item in re.split(r"[;,]", text) if item.strip()]
    if not items:
        raise InputError(f"{flag}: the value is empty")
    return items


def _archs(item: str) -> list[Arch]:
    """Empty unless every word is an architecture or the name of a family."""
    archs = []
    for word in item.split():
        if match := re.fullmatch(_ARCH, word):
            prefix, number, major, minor, bare, suffix, ending = (
                (each or "").lower() for each in match.groups()
            )
            arch = Arch(int(number or bare or major + minor), suffix)
            # A bare 750 or 980 is a GeForce model.
            if bare and not 20 <= arch.number < 200:
                return []
            only_ptx = prefix == "compute" or ending == "-virtual"
            archs += [] if only_ptx else [arch]
            archs += [arch._replace(ptx=True)] if only_ptx or ending == "+ptx" else []
        elif family := _families().get(word.lower()):
            archs += _archs(family.replace(";", " "))
        else:
            return []
    return archs


@cache
def _families() -> dict[str, str]:
    return {
        name.lower(): archs for name, archs in table("gpu/nvidia/gpus.toml")["families"].items()
    }


def _words(name: str) -> list[str]:
    # A 4090D is an edition of the 4090, but no one RTX 6000 is the 6000D's.
    joints = r"(?<![a-z])(rtx|gtx)(?=a?[0-9])|(?<=[0-9]{3})(?<!000)(?=ti|d\b)"
    spaced = re.sub(joints, r"\1 ", name.lower())
    return [word for word in re.split(r"[\s_()-]+", spaced) if word]


def _key(name: str) -> tuple[str, ...]:
    """The words that tell one chip from another."""
    listed = table("gpu/nvidia/gpus.toml")["words"]
    words = [word for word in _words(name) if not re.fullmatch(listed["edition"], word)]
    kept = [word for word in words if word not in listed["optional"]]
    # A bare "Titan" or "RTX 6000" may be any of several generations.
    if kept == ["titan"] or (len(kept) == 1 and re.fullmatch(r"[0-9]000", kept[0])):
        return tuple(word for word in words if word != "nvidia")
    return tuple(kept)


@cache
def _models() -> dict[tuple[str, ...], Gpu]:
    return {
        _key(name): Gpu(name, int(capability))
        for capability, names in table("gpu/nvidia/gpus.toml")["models"].items()
        for name in names
    }


def _model(name: str) -> Gpu | None:
    return _models().get(_key(name))


def _suggestion(name: str) -> str:
    from difflib import get_close_matches

    names = {" ".join(_words(gpu.name)): gpu.name for gpu in _models().values()}
    names.update({family.lower(): family for family in table("gpu/nvidia/gpus.toml")["families"]})
    typed = " ".join(
        word for word in _words(name[:80]) if word not in ("nvidia", "geforce", "tesla")
    )
    close = get_close_matches(typed, names, n=4, cutoff=0.5)
    return f"did you mean {', '.join(names[each] for each in close)}? Or " if close else ""
