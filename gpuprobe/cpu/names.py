"""CPUs by name: psABI levels, Arm's cores and versions, and the names of gcc, archspec and QEMU."""

import functools

from gpuprobe.cpu.x86_64 import levels
from gpuprobe.cpu.x86_64.features import known
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import AARCH64, X86_64, Cpu
from gpuprobe.tables import rows

_GENERAL = {
    X86_64: "a level (x86-64, x86-64-v2 to -v4) or a name (opteron_g3, nehalem, haswell, zen3)",
    AARCH64: "an Arm core (cortex-a72, neoverse-n1, neoverse-v2), a product (graviton3, grace, "
    "orin) or a version (armv8.2-a)",
}
_PRODUCTS = ("graviton1", "graviton2", "graviton3", "graviton4", "grace", "orin", "xavier", "altra")
"""Only to suggest. host/data/products.toml tells their cores."""


def parse_cpu(text: str, source: str = "--cpu", machine: str | None = None) -> Cpu:
    """The CPU that `text` names. Case, spaces, hyphens and underscores make no difference.

    An error suggests the names of `machine`, or of the architecture that has the closest.
    """
    if cpu := find_cpu(text):
        return cpu
    raise InputError(f"{source}: unknown CPU {text[:80]!r}; {_suggestion(_key(text), machine)}")


def find_cpu(text: str) -> Cpu | None:
    if level := levels.parse_level(text):
        return level_cpu(level)
    key = _key(text).removeprefix("gccarch")
    return _listed().get(key) or _cores().get(key) or _archspec().get(key)


def level_cpu(level: int) -> Cpu:
    """A CPU with the features of a level, and no others."""
    return Cpu(levels.level_name(level), levels.features_of(level), level)


def _key(name: str) -> str:
    return "".join(name.lower().replace("_", " ").replace("-", " ").split())


@functools.cache
def _listed() -> dict[str, Cpu]:
    cpus = {}
    for names, level, *extra in rows("cpu/x86_64_processors.txt"):
        features = levels.features_of(int(level)).union(extra)
        for name in names.split(","):
            cpus[_key(name)] = Cpu(name, features, int(level))
    return cpus


@functools.cache
def _cores() -> dict[str, Cpu]:
    from gpuprobe.cpu.aarch64 import cores

    return {_key(name): cpu for name, cpu in cores.listed().items()}


@functools.cache
def _archspec() -> dict[str, Cpu]:
    """archspec lists only the features that tell CPUs apart, so gcc's lists complete them."""
    import archspec.cpu

    from gpuprobe.cpu.aarch64 import cores

    cpus = {_key(cpu.name): cpu for cpu in cores.of_archspec()}
    for name, target in archspec.cpu.TARGETS.items():
        if target.family.name == X86_64:
            gcc_names = [each.get("name", name) for each in target.compilers.get("gcc", ())]
            twins = [_listed()[key] for key in map(_key, gcc_names) if key in _listed()]
            features = known(target.features).union(*(twin.features for twin in twins))
            cpus[_key(name)] = Cpu(name, features, levels.level_of(features))
    return cpus


def _suggestion(key: str, machine: str | None) -> str:
    import difflib

    cpus = _archspec() | _listed() | _cores()
    names = {each: (cpu.name, cpu.machine) for each, cpu in cpus.items()}
    names |= {_key(name): (name, X86_64) for name in levels.NAMES.values()}
    names |= {name: (name, AARCH64) for name in _PRODUCTS}
    close = [names[each] for each in difflib.get_close_matches(key[:80], names, 12)]
    machine = machine or (close[0][1] if close else None)
    general = _GENERAL[machine] if machine else "; or ".join(_GENERAL.values())
    if same := [name for name, its in close if its == machine][:4]:
        return f"did you mean {', '.join(same)}? It takes {general}"
    return f"give {general}"
