"""`--format nix`: what a builder offers and what a build needs, in terms that match."""

from gpuprobe.model.machine import Machine
from gpuprobe.model.requirements import Requirements
from gpuprobe.report.escape import plain

# Setting system-features replaces Nix's defaults, so they are repeated.
_DEFAULT_FEATURES = ("benchmark", "big-parallel", "nixos-test")
# Where Nix's name of a system is not `uname -m`'s. Source: lib/systems/doubles.nix in nixpkgs.
_SYSTEMS = {"ppc64le": "powerpc64le", "ppc64": "powerpc64", "ppc": "powerpc"}


def host_nix(machine: Machine) -> str:
    """The settings of a Nix builder."""
    host = machine.host
    features = [*_DEFAULT_FEATURES, *(["kvm"] if machine.kvm else [])]
    platforms = []
    if host.cpu and host.cpu.level:
        levels = range(1, host.cpu.level + 1)
        features += [f"gccarch-x86-64-v{n}".removesuffix("-v1") for n in levels]
        platforms = ["i686-linux", *(f"x86_64-v{n}-linux" for n in levels)]
    if host.driver and host.gpus:
        features.append("cuda")
    if host.amd_gpus:
        features.append("rocm")
    return (
        "# For nix.settings, from `gpuprobe host --format nix`.\n"
        "{\n"
        f"  system-features = {_list(features)};\n"
        f"  extra-platforms = {_list(platforms)};\n"
        "}\n"
    )


def requirements_nix(needs: Requirements) -> str:
    """Attributes for the derivations that depend on a build."""
    # The baseline is no feature: every x86-64 builder has it, and few say so.
    level = needs.cpu.value if needs.cpu and needs.cpu.value != "x86-64" else None
    uses_cuda = any(build.cuda.uses_cuda for build in needs.builds)
    vendor = "rocm" if needs.rocm and not uses_cuda else "cuda"
    features = [*([f"gccarch-{level}"] if level else []), *([vendor] if needs.require_gpu else [])]
    machine = needs.architecture.value if needs.architecture else None
    system = level.replace("x86-64", "x86_64") if level else _SYSTEMS.get(machine or "", machine)
    setter = needs.cpu and needs.cpu.file
    reason = [f"  # The CPU level is set by {_string(setter)}."] if setter else []
    lines = [
        "# From `gpuprobe requires --format nix`.",
        "{",
        *reason,
        f"  requiredSystemFeatures = {_list(features)};",
        f"  platform = {_string(f'{system}-linux') if system else 'null'};",
        "}",
    ]
    return "\n".join(lines) + "\n"


def _list(words: list[str]) -> str:
    return " ".join(["[", *map(_string, words), "]"])


def _string(text: str) -> str:
    escaped = plain(text).replace("\\", "\\\\").replace('"', '\\"').replace("${", "\\${")
    return f'"{escaped}"'
