"""Hardware as an inventory lists it: "Xeon Gold 6248", "Graviton3", "4x A100"."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from gpuprobe.model.errors import InputError
from gpuprobe.model.host import AARCH64, X86_64, Cpu, Gpu
from gpuprobe.model.rocm import AmdGpu
from gpuprobe.tables import table

_NUMBER = r"[1-9][0-9]?"
_TIMES = r"[x*\u00d7]"
# "4x A100", "4 A100", "A100 (x4)", and Slurm's "gpu:a100:4".
_COUNT = (
    rf"(?i)^(?:gpu:|{_NUMBER}(?: ?{_TIMES} ?| (?=[a-z])))"
    rf"|(?:(?: |(?<=[0-9]))\(?{_TIMES} ?{_NUMBER}\)?| \(?{_NUMBER}{_TIMES}\)?|:{_NUMBER})$"
)


def cpu_named(name: str, source: str) -> Cpu:
    """A level, microarchitecture or product. `source` starts the error for any other."""
    from gpuprobe.cpu.names import parse_cpu

    if cpu := known_cpu(name):
        return cpu
    machine = foreign_architecture(name)
    if machine not in (None, AARCH64):
        raise InputError(
            f"{source}: {name[:80]!r} is {machine}, and only x86-64 and Arm processors are told "
            f'apart; give --host a profile with {{"architecture": "{machine}"}}'
        )
    return parse_cpu(name, source, machine)


def known_cpu(name: str) -> Cpu | None:
    from gpuprobe.cpu.names import find_cpu

    if cpu := find_cpu(re.sub(r"(?i)^\s*arm[ -](?=[nc])", "", name)):
        return cpu
    like = _look_up(name, X86_64) or _look_up(name, AARCH64)
    cpu = find_cpu(like) if like else None
    return cpu and replace(cpu, name=name.strip())


def foreign_architecture(name: str) -> str | None:
    """That of a processor which is known not to be an x86-64."""
    return _look_up(name, "other")


def gpus_named(text: str) -> tuple[Gpu | AmdGpu, ...]:
    """How many there are of each changes no verdict."""
    from gpuprobe.gpu.names import parse_gpus

    with suppress(InputError):
        return parse_gpus(text)
    items = re.split(r"[;,]| \+ | and ", " ".join(text.split()))
    return parse_gpus(",".join(re.sub(_COUNT, "", item.strip()) for item in items))


def _look_up(name: str, part: str) -> str | None:
    products = table("host/products.toml")
    words = re.sub(products["noise"], " ", name[:200].lower())
    words = " ".join(words.replace("-", " ").replace("_", " ").split())
    rows: Mapping[str, str] = products[part]
    return next((value for pattern, value in rows.items() if re.match(pattern, words)), None)
