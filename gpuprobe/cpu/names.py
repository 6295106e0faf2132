"""CPUs by name: psABI levels, and the names of gcc, archspec and QEMU."""

import functools

from gpuprobe.cpu import levels
from gpuprobe.cpu.features import known
from gpuprobe.model.errors import InputError
from gpuprobe.model.host import Cpu
from gpuprobe.tables import rows


def parse_cpu(text: str, source: str = "--cpu") -> Cpu:
    """The CPU that `text` names. Case, spaces, hyphens and underscores make no difference."""
    if level := levels.parse_level(text):
        return level_cpu(level)
    key = _key(text).removeprefix("gccarch")
    cpu = _listed().get(key) or _archspec().get(key)
    if cpu is None:
        raise InputError(f"{source}: unknown CPU {text[:80]!r}; {_suggestion(key)}")
    return cpu


def level_cpu(level: int) -> Cpu:
    """A CPU with the features of a level, and no others."""
    return Cpu(levels.level_name(level), levels.features_of(level), level)


def _key(name: str) -> str:
    return "".join(name.lower().replace("_", " ").replace("-", " ").split())


@functools.cache
def _listed() -> dict[str, Cpu]:
    cpus = {}
    for names, level, *extra in rows("cpu/processors.txt"):
        features = levels.features_of(int(level)).union(extra)
        for name in names.split(","):
            cpus[_key(name)] = Cpu(name, features, int(level))
    return cpus


@functools.cache
def _archspec() -> dict[str, Cpu]:
    """archspec lists only the features that tell CPUs apart, so gcc's lists complete them."""
    import archspec.cpu

    cpus = {}
    for name, target in archspec.cpu.TARGETS.items():
        if target.family.name == "x86_64":
            gcc_names = [each.get("name", name) for each in target.compilers.get("gcc", ())]
            twins = [_listed()[key] for key in map(_key, gcc_names) if key in _listed()]
            features = known(target.features).union(*(twin.features for twin in twins))
            cpus[_key(name)] = Cpu(name, features, levels.level_of(features))
    return cpus


def _suggestion(key: str) -> str:
    import difflib

    names = {each: cpu.name for each, cpu in (_archspec() | _listed()).items()}
    names |= {_key(name): name for name in levels.NAMES.values()}
    close = [names[each] for each in difflib.get_close_matches(key[:80], names, 4)]
    general = "a level (x86-64, x86-64-v2 to -v4) or a name (opteron_g3, nehalem, haswell, zen3)"
    return f"did you mean {', '.join(close)}? It takes {general}" if close else f"give {general}"
