"""`cpu-level`: one finding for each package that needs more than the CPU has."""

import os
import signal
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.cpu.architecture import features_for
from gpuprobe.cpu.x86_64 import levels
from gpuprobe.cpu.x86_64.features import CORETYPE, FEATURES, forced_features
from gpuprobe.fixes.actions import Manual, SetEnv
from gpuprobe.model.build import Installer
from gpuprobe.model.cpu import Basis, CpuFacts, CpuNeed
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import X86_64, Cpu
from gpuprobe.model.importance import Importance


def judge_cpu(facts: CpuFacts, cpu: Cpu, environment: Mapping[str, str]) -> Iterator[Diagnostic]:
    packages: dict[str, list[CpuNeed]] = {}
    for need in facts.needs:
        if need.unmet(cpu.features):
            packages.setdefault(need.package or need.file, []).append(need)
    for unmet in packages.values():
        yield _lacking_features(sorted(unmet, key=_gravity), cpu)
    if facts.openblas and not facts.arm and (forced := environment.get(CORETYPE)):
        yield from _forced_kernels(facts.openblas, forced, cpu)


def _severity(need: CpuNeed) -> Severity:
    if need.use in (Importance.VARIANT, Importance.UNUSED):
        return Severity.NOTE
    return Severity.ERROR if need.basis.certain and need.fatal else Severity.WARNING


def _gravity(need: CpuNeed) -> tuple[int, int, int, int]:
    basis, use = list(Basis).index(need.basis), list(Importance).index(need.use)
    return _severity(need).rank, basis, use, len(need.chain)


def _lacking_features(unmet: Sequence[CpuNeed], cpu: Cpu) -> Diagnostic:
    """`unmet` are one package's needs, the gravest first."""
    need, severity = unmet[0], _severity(unmet[0])
    gravest = (each for each in unmet if _severity(each) is severity)
    missing = need.unmet(cpu.features)
    # Files that are not loaded together need not be satisfied together.
    together = (n for n in gravest if severity is Severity.ERROR or n.file == need.file)
    highest = max(together, key=lambda each: _level(each, cpu))
    level = _level(highest, cpu)
    subject = levels.level_name(level) if level else _listed(missing[:1], cpu)
    package = need.package or os.path.basename(need.file)
    surely = "needs" if need.basis.certain else "probably needs"
    needs = f"{surely} {'at least ' if level else ''}{subject}"
    why, lacks = _why(need, cpu), f"{_describe(cpu)} lacks {_listed(missing, cpu)}"
    lines = [("what", f"{package} {needs}"), ("why", why)]
    lines += [("in", need.function)] if need.function else []
    lines += [("also", _why(highest, cpu))] if level > _level(need, cpu) else []
    lines.append(("but", lacks))
    lines += [("loaded", " → ".join(need.chain))] if need.chain else []
    files = list(dict.fromkeys(each.file for each in unmet))
    where = f", in {need.function}" if need.function else ""
    message = f"{package} {needs}: {why}{where}, but {lacks}"
    if when := _when_it_fails(need):
        lines.append(("so", when))
        message += f"; {when}"
    details = {
        **_details(need, cpu),
        "package": package,
        "cpu": cpu.name,
        "cpu_level": _march(cpu),
        "files": files,
        "evidence": [_details(each, cpu) for each in unmet],
    }
    machine = f"a CPU with {subject}"
    if level and need.installer is Installer.NIX:
        machine += f' (in Nix, requiredSystemFeatures = [ "gccarch-{subject}" ])'
    fixes = _fixes(need, package, machine, cpu)
    found = Diagnostic(Rule.CPU_LEVEL, severity, need.file, subject, message, fixes, details, lines)
    return found._replace(problem=need, symptoms=_symptoms(files))


def _symptoms(files: list[str]) -> Symptoms:
    refusal = "CPU ISA level is lower"
    return Symptoms(refused=files, refusal=refusal, signal=signal.SIGILL, crashes_in=files)


def _forced_kernels(library: str, value: str, cpu: Cpu) -> Iterator[Diagnostic]:
    if missing := [each for each in forced_features(value) if each not in cpu.features]:
        yield Diagnostic(
            Rule.CPU_LEVEL,
            Severity.WARNING,
            library,
            CORETYPE,
            f"{CORETYPE}={value} makes OpenBLAS use kernels that need {_listed(missing, cpu)}, "
            f"which {_describe(cpu)} lacks: the first call of one dies of an illegal instruction",
            [SetEnv(CORETYPE, None, after=", so that OpenBLAS asks the CPU")],
            {"value": value, "missing": missing, "cpu": cpu.name, "files": [library]},
            symptoms=_symptoms([library]),
        )


def _level(need: CpuNeed, cpu: Cpu) -> int:
    """0 for a feature of no level. Any one of a proof's features may do: its lowest counts."""
    if cpu.machine != X86_64:
        return 0
    features = need.features[:1] if need.basis is Basis.MUST else need.features
    return max(FEATURES[each].level for each in features)


def _why(need: CpuNeed, cpu: Cpu) -> str:
    name, feature = os.path.basename(need.file), _listed(need.features[:1], cpu)
    if need.basis is Basis.FLOOR:
        return f"{need.remark} says so"
    if need.basis is Basis.DECLARED:
        return f"{name} declares that level, and the loader refuses it on a lower CPU"
    if need.basis is Basis.SHARE:
        figures = "" if need.use is Importance.VARIANT else f" (in {need.remark} with such code)"
        return f"{name} is compiled for {feature} throughout{figures}"
    runs = "always runs" if need.basis is Basis.MUST else "can reach"
    runs = "either fails or runs" if need.raises else runs
    return f"a {need.root} {runs} `{need.instruction}` ({feature}) in {name}"


def _when_it_fails(need: CpuNeed) -> str:
    if need.use is Importance.VARIANT:
        return f"the package has to pick {need.remark or 'another build'} on this CPU"
    if need.use is Importance.UNUSED:
        return "nothing seems to load it, but it would crash if loaded"
    if need.use is Importance.OPTIONAL:
        return "it fails only if that optional part is loaded"
    return ""


def _fixes(need: CpuNeed, package: str, machine: str, cpu: Cpu) -> list[Manual]:
    if need.basis is Basis.FLOOR:
        return [Manual(f"build and run it on {machine}")]
    if need.use is Importance.VARIANT:
        return [Manual("none, as long as the package picks by the CPU")]
    rebuild = f"rebuild {package} with -march={_march(cpu)}"
    gcc = features_for(cpu.machine).FEATURES[need.unmet(cpu.features)[0]].gcc
    if cpu.machine != X86_64:
        rebuild += f" and without +{gcc}, a later -march or an -mcpu"
    elif gcc and need.basis is not Basis.DECLARED:
        rebuild += f" and without -m{gcc} or -march=native"
    ways = [rebuild, f"use {machine}"]
    if need.installer in (Installer.PIP, Installer.CONDA):
        ways.insert(0, "install a release that is built for older CPUs")
    return [Manual(each, separator="; or ") for each in ways]


def _details(need: CpuNeed, cpu: Cpu) -> dict[str, Any]:
    level = levels.level_with(need.features) if cpu.machine == X86_64 else None
    return {
        "basis": str(need.basis),
        "use": str(need.use),
        "library": need.file,
        "missing": list(need.unmet(cpu.features)),
        "level": levels.level_name(level) if level else None,
        "instruction": need.instruction or None,
        "function": need.function or None,
        "address": need.address,
        "chain": list(need.chain),
    }


def _march(cpu: Cpu) -> str:
    """The newest level or version of the architecture whose code the CPU runs."""
    if cpu.machine == X86_64:
        return levels.level_name(cpu.level)
    from gpuprobe.cpu.aarch64.cores import newest_version

    return newest_version(cpu.features)


def _describe(cpu: Cpu) -> str:
    level = _march(cpu)
    if cpu.name == level:
        return f"an {level} CPU"
    return f"{cpu.name} ({level})" if cpu.machine == X86_64 else cpu.name


def _listed(features: Iterable[str], cpu: Cpu) -> str:
    table = features_for(cpu.machine)
    *first, last = map(table.title, table.in_order(features))
    return f"{', '.join(first)} and {last}" if first else last
