"""The part of `gpu-unsupported` for HSA_OVERRIDE_GFX_VERSION, which passes one GPU for another."""

from collections.abc import Iterator, Mapping, Sequence

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Action, Manual, SetEnv
from gpuprobe.gpu.amd import targets, variables
from gpuprobe.gpu.amd.variables import OVERRIDE, Device
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.rocm import processor

_UNSUPPORTED = "which AMD does not support"


def judge_overrides(host: Host) -> Iterator[Diagnostic]:
    devices = variables.devices(host.amd_gpus or (), host.environment)
    alike = {(each.variable, each.label): each for each in devices if each.variable}
    yield from (_overridden(each, host.environment) for each in alike.values())
    if host.amd_gpus and host.environment.get(OVERRIDE) == "":
        # Source: https://github.com/ROCm/rocm-systems/pull/5686.
        message = f"{OVERRIDE} is set and empty, which a ROCm from before mid-2026 does not accept"
        fixes = [SetEnv(OVERRIDE, None)]
        yield Diagnostic(Rule.GPU_UNSUPPORTED, Severity.WARNING, "", OVERRIDE, message, fixes)


def _overridden(device: Device, environment: Mapping[str, str]) -> Diagnostic:
    """For a GPU whose processor the variable replaces."""
    name, own = device.variable, device.gpu.target
    value = environment[name][:80]
    setting = f"{name}={value} passes {device.label} for {processor(device.target or '')}"
    fixes: list[Action] = [SetEnv(name, None)]
    if device.target is None:
        severity = Severity.ERROR
        message = f"{name}={value!r} is not three numbers, so ROCm's runtime finds no GPU"
        fixes.append(Manual("write it as in 10.3.0 for gfx1030, or 9.0.10 for gfx90a"))
    elif own is None or targets.generic_of(own) == (targets.generic_of(device.target) or ""):
        severity, message = Severity.NOTE, f"{setting}, {_UNSUPPORTED}"
        fixes = [Manual("none while its results are right; else use a build for that GPU")]
    else:
        severity = Severity.WARNING
        message = f"{setting}, of another family: its kernels may crash or give wrong results"
        if name == OVERRIDE:
            fixes.append(Manual(f"set it for one GPU alone, as {OVERRIDE}_N for node N"))
    details = {"gpu": own, "variable": name, "value": value}
    return Diagnostic(Rule.GPU_UNSUPPORTED, severity, "", name, message, fixes, details)


def override_advice(
    device: Device, devices: Sequence[Device], sibling: str | None
) -> Iterator[Action]:
    """For a GPU that a build has no code for. It has code for `sibling`."""
    if device.variable:
        yield SetEnv(device.variable, None)
    if sibling is None:
        return
    # The plain variable replaces the processor of every GPU.
    alone = len({processor(each.gpu.target or "") for each in devices}) == 1
    own = "" if alone or device.gpu.node is None else f"_{device.gpu.node}"
    yield SetEnv(
        OVERRIDE + own,
        variables.version_of(sibling),
        exported=alone or bool(own),
        risk=f"this makes ROCm treat that GPU as {sibling}, {_UNSUPPORTED}",
        before=f"make ROCm treat that GPU as {sibling} with ",
        after=f", {_UNSUPPORTED}",
    )
