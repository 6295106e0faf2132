"""Arm cores and versions of the architecture, by name."""

import functools
from collections.abc import Iterable, Iterator, Set

from gpuprobe.cpu.aarch64.features import known
from gpuprobe.model.host import AARCH64, Cpu
from gpuprobe.tables import rows

BASELINE = "armv8-a"


def core(name: str, features: Iterable[str]) -> Cpu:
    return Cpu(name, frozenset(features), 0, AARCH64)


@functools.cache
def listed() -> dict[str, Cpu]:
    cores: dict[str, Cpu] = {}
    for names, base, *added in rows("cpu/aarch64_cores.txt"):
        features = (*(() if base == "-" else cores[base].features), *added)
        for name in (each.partition("=")[0] for each in names.split(",")):
            cores[name] = core(name, features)
    return cores


def of_archspec() -> Iterator[Cpu]:
    """Not its versions of the architecture, for which it lists no features."""
    import archspec.cpu

    for name, target in archspec.cpu.TARGETS.items():
        if target.family.name == AARCH64 and target.features:
            yield core(name, known(target.features))


def name_of(midr: int) -> str | None:
    """The core whose MIDR_EL1 this is."""
    number = f"={midr >> 24 & 0xFF:02x}:{midr >> 4 & 0xFFF:03x}"
    names = (name for row in rows("cpu/aarch64_cores.txt") for name in row[0].split(","))
    return next((name.removesuffix(number) for name in names if name.endswith(number)), None)


def newest_version(features: Set[str]) -> str:
    """The -march whose code runs on a core with these features."""
    fitting = [cpu for name, cpu in listed().items() if name.startswith("armv")]
    fitting = [cpu for cpu in fitting if cpu.features <= features]
    return max(fitting, key=lambda cpu: len(cpu.features)).name
