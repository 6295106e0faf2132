"""The part of `gpu-unsupported` for AMD's GPUs."""

import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.checks.gpu.amd_override import judge_overrides, override_advice
from gpuprobe.checks.gpu.standing import severity_of
from gpuprobe.fixes.actions import ANOTHER_BUILD, Action, Manual, SetEnv
from gpuprobe.gpu.amd import targets, variables
from gpuprobe.gpu.amd.variables import Device
from gpuprobe.model.cuda import CudaNeeds
from gpuprobe.model.finding import NotChecked, Rule, Severity, Topic
from gpuprobe.model.host import Host
from gpuprobe.model.importance import Importance
from gpuprobe.model.phrases import some
from gpuprobe.model.rocm import SPIRV, AmdCode, Store, processor

_SYMPTOMS = {
    Store.BUNDLES: '"invalid device function" or "no kernel image is available"',
    Store.KPACK: '"device kernel image is invalid" or "invalid kernel file"',
    Store.TENSILE: '"Cannot read ... TensileLibrary"',
}


class Gap(NamedTuple):
    """A file of which half or more has no code for a GPU."""

    code: AmdCode
    severity: Severity
    doubt: str = ""
    """Why it is no error, where it otherwise would be."""
    mode: str = ""
    """A mode of the GPU in which it does run."""


def judge(needs: CudaNeeds, host: Host) -> Iterator[Result]:
    if not host.amd_gpus:
        unknown = "the host does not say which AMD GPUs it has"
        why = unknown if host.amd_gpus is None else "no AMD GPU on this host"
        yield Topic.GPUS.not_checked(f"{why}; try --gpu")
        return
    if not needs.amd_code and not needs.unread:
        yield Topic.GPUS.not_checked(_why_no_code(needs))
    yield from judge_overrides(host)
    devices = list(variables.devices(host.amd_gpus, host.environment))
    for device in {(each.gpu.target, *each[1:]): each for each in reversed(devices)}.values():
        if device.target:
            yield from _OnGpu(needs.amd_code, device, device.target, devices).results()
        elif not device.variable:
            yield Topic.GPUS.not_checked(f"the target of {device.label} is not known; try --gpu")


def _why_no_code(needs: CudaNeeds) -> str:
    if any(each.amd_targets for each in needs.platforms):
        return "these requirements were saved without their AMD kernels; save them again"
    return "the build has no precompiled kernels for AMD's GPUs"


class _OnGpu:
    """A build's kernels on one kind of GPU."""

    def __init__(
        self, codes: Sequence[AmdCode], device: Device, target: str, devices: Sequence[Device]
    ) -> None:
        self._codes, self._device, self._devices = codes, device, devices
        self._target, self._name = target, processor(target)
        self._usual, *self._other_modes = targets.modes(target)
        self._label = f"{device.label} as {self._name}" if device.variable else device.label
        self._working = [code for code in codes if not _mostly_lacks(code, self._usual)]

    def results(self) -> Iterator[Result]:
        failing = [code for code in self._codes if code not in self._working]
        names = (name for code in failing for name in code.all_architectures())
        if not targets.is_known(self._target) and any("generic" in each for each in names):
            yield Topic.GPUS.not_checked(f"{self._label} is not in gpuprobe's tables")
            return
        gaps = sorted(
            map(self._gap, failing), key=lambda g: (g.severity.rank, bool(g.code.library))
        )
        # ROCm's libraries are replaced together, and with a package that has no code either.
        lead = next((g.code for g in gaps if not g.code.library and not g.severity.rank), None)
        causes: dict[str | None, list[Gap]] = {}
        for gap in gaps:
            cause = (lead and lead.package) if gap.code.library else gap.code.package
            causes.setdefault(cause, []).append(gap)
        yield from map(self._no_code, causes.values())
        if not gaps:
            yield from self._remarks()

    def _gap(self, code: AmdCode) -> Gap:
        severity = self._severity(code)
        mode = next((each for each in self._other_modes if not _mostly_lacks(code, each)), "")
        if doubt := self._doubt(code, mode):
            severity = max(severity, Severity.WARNING, key=lambda each: each.rank)
        return Gap(code, severity, doubt, mode)

    def _severity(self, code: AmdCode) -> Severity:
        own = [each for each in self._codes if not each.library]
        if not code.library:
            return severity_of(code, (each for each in self._working if each in own))
        # Nearly all work multiplies matrices. The other libraries serve a few operations each.
        vital = code.library == "librocblas" or (not own and code is self._codes[0])
        sure = vital and code.standing is Importance.REQUIRED
        return Severity.ERROR if sure else Severity.WARNING

    def _doubt(self, code: AmdCode, mode: str) -> str:
        if mode:
            return f"it has code for that GPU as {mode}, which is not its usual mode"
        if targets.lacking(code, self._usual) < code.total:
            return "the rest of it has, so it depends on which kernels are used"
        if code.distribution and self._sibling([code]):
            return "nixpkgs, Debian and Gentoo have patched some releases to run a sibling's code"
        if self._other_gpus(code):
            return "that GPU is part of the CPU, and it has code for the host's other one"
        return ""

    def _other_gpus(self, code: AmdCode) -> list[int]:
        """For an integrated GPU that was probed: the numbers of the cards that run the code."""
        if self._device.gpu.node is None or not targets.is_integrated(self._device.gpu.target):
            return []
        usual = (each.target and targets.modes(each.target)[0] for each in self._devices)
        return [at for at, mode in enumerate(usual) if mode and not _mostly_lacks(code, mode)]

    def _sibling(self, codes: Sequence[AmdCode]) -> str | None:
        """A processor that the GPU can pass for, and that all of these have code for."""
        signs = targets.stated(self._target)
        for name in targets.siblings(self._device.gpu.target or self._target):
            mode = targets.modes(targets.with_features(name, signs))[0]
            if not any(_mostly_lacks(code, mode) for code in codes):
                return name
        return None

    def _no_code(self, gaps: Sequence[Gap]) -> Diagnostic:
        gap, code = gaps[0], gaps[0].code
        name, has = _name(code), self._has(code)
        lacking = targets.lacking(code, self._usual)
        share = "" if lacking == code.total else f" in {lacking} of its {code.total} source files"
        message = f"{name} has no code for {self._label}{share}: {has}"
        message += f"; {code.feature} will fail" if code.feature else ""
        others = list(
            dict.fromkeys(_name(each.code) for each in gaps if each.code.file != code.file)
        )
        when = "at its first use" if gap.severity is Severity.ERROR else "if its kernels are used"
        evidence = {
            "needs": f"code for {self._label}{share}",
            "but": has,
            "also": some(others),
            "fails": code.feature,
            "doubt": gap.doubt,
            "says": f"{_SYMPTOMS[code.store]}, {when}",
        }
        return Diagnostic(
            Rule.GPU_UNSUPPORTED,
            gap.severity,
            code.file,
            self._name,
            f"{message}; {gap.doubt}" if gap.doubt else message,
            list(self._fixes(gap)),
            self._details(code, [each.code for each in gaps]),
            [(label, text) for label, text in evidence.items() if text],
        )

    def _has(self, code: AmdCode) -> str:
        if hiding := self._hiding(code):
            return f"the kpack archive for {hiding} lacks its kernels, and hides the one with them"
        names = " ".join(code.architectures())
        if code.store is Store.BUNDLES:
            return f"it is built for {names}"
        return f"{code.place} has its kernels for {names or 'no GPU at all'}"

    def _hiding(self, code: AmdCode) -> str | None:
        """The target of an archive that is chosen in place of one that would do."""
        fitting = [each for each in targets.candidates(self._usual) if each in code.archives]
        return fitting[0] if set(fitting[1:]) & set(code.architectures()) else None

    def _fixes(self, gap: Gap) -> Iterator[Action]:
        code, name = gap.code, self._name
        if hiding := self._hiding(code):
            yield Manual(f"move the archive for {hiding} out of {os.path.dirname(code.place)}")
            return
        if cards := self._other_gpus(code):
            listed = ",".join(map(str, cards))
            yield SetEnv("HIP_VISIBLE_DEVICES", listed, before="hide that GPU with ")
        if gap.mode and targets.stated(gap.mode).get("xnack") == "+":
            yield SetEnv(
                "HSA_XNACK", "1", before="run it with ", after=" if the kernel allows that"
            )
        if code.store is Store.KPACK:
            yield Manual(f"install its device package for {name}, from the index that it came from")
        elif code.library:
            caller = "none if its callers avoid it on that GPU, as PyTorch does; else "
            yield Manual(f"{caller * (code.library == 'libhipblaslt')}use a ROCm built for {name}")
        else:
            yield Manual(
                f"rebuild for {name} (add it to PYTORCH_ROCM_ARCH, GPU_TARGETS, "
                "CMAKE_HIP_ARCHITECTURES or gpuTargets)"
            )
            yield ANOTHER_BUILD
        vital = [each for each in self._codes if self._severity(each) is Severity.ERROR]
        yield from override_advice(self._device, self._devices, self._sibling([code, *vital]))

    def _remarks(self) -> Iterator[Result]:
        """On a build that runs."""
        for code in self._codes:
            if lacking := targets.lacking(code, self._usual):
                share = f"{lacking} of the {code.total} source files in {_name(code)}"
                fix = f"none if those kernels are for other GPUs; else rebuild for {self._name}"
                verb = "has" if lacking == 1 else "have"
                yield self._note(code, f"{share} {verb} no code for {self._label}", fix)
                break
        native = set(targets.candidates(self._usual)) - {SPIRV}
        if compiled := [c for c in self._codes if not native & set(c.architectures())]:
            message = f"{_name(compiled[0])} runs on {self._label} by JIT, from its SPIR-V"
            yield self._note(compiled[0], message, f"to avoid the delay, rebuild for {self._name}")
        no_ecc = self._usual.replace("sramecc+", "sramecc-")
        if no_ecc in self._other_modes and any(_mostly_lacks(c, no_ecc) for c in self._codes):
            yield NotChecked(
                f"whether {self._label} has sramecc on",
                f"the build needs that; state it, as in --gpu {self._name}:sramecc+",
            )

    def _note(self, code: AmdCode, message: str, fix: str) -> Diagnostic:
        details = self._details(code, [code])
        return Diagnostic(
            Rule.GPU_UNSUPPORTED,
            Severity.NOTE,
            code.file,
            self._name,
            message,
            [Manual(fix)],
            details,
        )

    def _details(self, code: AmdCode, affected: Sequence[AmdCode]) -> dict[str, object]:
        return {
            "files": sorted({each.file for each in affected}),
            "gpu": self._target,
            "store": code.store.value,
            "architectures": code.architectures(),
            "all_architectures": code.all_architectures(),
        }


def _mostly_lacks(code: AmdCode, mode: str) -> bool:
    """Most builds have a few kernels that are tuned for some GPUs and built for no others."""
    return 2 * targets.lacking(code, mode) >= code.total


def _name(code: AmdCode) -> str:
    return os.path.basename(code.file)
