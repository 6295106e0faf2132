"""Puts the build that suits every host first among the fixes for a driver, a GPU or a CPU."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fitting.suits import cudnn_bounds, suits
from gpuprobe.fitting.table import Build, Family, family_of
from gpuprobe.fixes.actions import ANOTHER_BUILD, Action, Manual, OtherRelease, name_in
from gpuprobe.model.build import Distribution, Installer
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import Host, has_only_amd_gpus
from gpuprobe.model.phrases import some
from gpuprobe.model.rocm import Store
from gpuprobe.model.secrets import without_login
from gpuprobe.packages.declared import DeclaredRequirement
from gpuprobe.resolve.resolution import Resolution

_RUNNERS_UP = 2
# NVIDIA's libraries whose wheels for two CUDAs have one folder and one SONAME.
_SAME_FILES = ("cudnn", "cusparselt", "nccl", "nvshmem")
_SAME_FILES_BEFORE_13 = (*_SAME_FILES, "curand", "cusolver", "nvtx")


class Adviser:
    """For one environment and all the hosts of a run. `online` is whether wheels can be tried."""

    def __init__(self, resolution: Resolution, hosts: Sequence[Host], online: bool) -> None:
        self._origins, self._python = resolution.origins, resolution.processes.version
        self._hosts, self._online = hosts, online
        self._installed = {each.name: each for each in reversed(self._origins.distributions)}

    def advised(self, found: Diagnostic) -> Diagnostic:
        """conda's and Nix's builds of the same releases are others, so only wheels get advice."""
        owner = self._origins.origin(found.file)
        if owner.installer is not Installer.PIP or owner.name not in self._installed:
            return found
        # No other release brings a device package, or the kernels that ROCm's libraries lack.
        store = found.details.get("store")
        if store == Store.KPACK or (store and found.severity is not Severity.ERROR):
            return found
        family = family_of(owner.name) or self._user_of(owner.name)
        builds = self._candidates(family, found.rule) if family else []
        if family and builds:
            first = [*self._from_table(family, builds)]
        elif self._online:
            first = [self._neighbours(self._installed[owner.name])]
        else:
            return found
        if not first:
            return found
        rest = [replace(each, separator="; or ") for each in found.fixes if each != ANOTHER_BUILD]
        return found._replace(fixes=[*first, *rest])

    def _user_of(self, name: str) -> Family | None:
        """The one framework that a library of NVIDIA's is installed for."""
        users = self._origins.dependents(name) if name.startswith("nvidia-") else ()
        families = set(filter(None, (family_of(each.name) for each in users)))
        return families.pop() if len(families) == 1 else None

    def _candidates(self, family: Family, rule: Rule) -> list[Build]:
        """Those for this Python and machine with every companion that is installed."""
        machines = {host.machine for host in self._hosts}
        of_cpu = rule is Rule.CPU_LEVEL
        vendors = {"none"} if of_cpu and not self._variants(family) else self._vendors(family)
        builds = [each for each in family.builds() if each.vendor in vendors]
        builds = [each for each in builds if not (of_cpu and each.cpu is None)]
        companions = {name_in(pin) for each in builds for pin in each.companions}
        return [
            each
            for each in builds
            if (not self._python or self._python[1] in each.python)
            and (each.machine in machines or None in machines)
            and companions & self._installed.keys() <= set(map(name_in, each.companions))
        ]

    def _vendors(self, family: Family) -> set[str]:
        """Where a host would take either's build, that of the one that is installed."""
        own = (each for each in self._installed.values() if re.fullmatch(family.members, each.name))
        rocm = any("rocm" in each.name + each.version for each in own)
        return {
            "amd"
            if has_only_amd_gpus(host)
            or (rocm and (host.amd_gpus or not (host.gpus or host.driver)))
            else "nvidia"
            for host in self._hosts
        }

    def _from_table(self, family: Family, builds: list[Build]) -> Iterator[Action]:
        suited = [(each, [h for h in self._hosts if suits(each, h)]) for each in builds]
        fitting = [each for each, hosts in suited if len(hosts) == len(self._hosts)]
        if not fitting:
            yield Manual(_split(family, suited, self._hosts, self._python))
            return
        # What the other packages accept comes first. The sort keeps the table's order otherwise.
        fitting.sort(key=lambda each: bool(self._objections(family, each)))
        on_pypi = [each for each in fitting if not each.index][:1]
        tried = [*fitting[: 1 + _RUNNERS_UP]]
        tried += [each for each in on_pypi if each not in tried]
        # What is installed has been seen to fail, whatever the table says.
        installs = [each for build in tried if (each := self._install(family, build))]
        if not installs:
            return
        best, *others = installs
        whom = "every host" if len(self._hosts) > 1 else "this host"
        yield replace(best, before=f"the newest {family.name} for {whom}: ", others=(*others,))
        if best.index and (plain := next((each for each in others if not each.index), None)):
            yield replace(plain, before="from PyPI: ", separator="; or ")

    def _install(self, family: Family, build: Build) -> OtherRelease | None:
        pins = [build.pin]
        pins += [
            each + build.label for each in build.companions if name_in(each) in self._installed
        ]
        bounds = tuple(cudnn_bounds(build, self._hosts))
        toolkit = re.search(r"(?:cuda|rocm-?)\d+", build.install)
        replaces = tuple(
            name for name in self._variants(family) if toolkit and toolkit[0] not in name
        )
        own = f"-cu{build.toolkit.partition('.')[0]}"
        overwritten = [*self._overwritten(family, own)] if build.vendor == "nvidia" else []
        if not (bounds or replaces) and all(self._version(p) == p.partition("==")[2] for p in pins):
            return None
        remarks = [*self._objections(family, build)]
        remarks += (
            [] if build.verified else ["by its maker's list, not verified against its wheels"]
        )
        if build.vendor == "amd" and not build.index:  # Only PyTorch's bring their own.
            remarks.append(f"it needs ROCm {build.toolkit} on the host")
        return OtherRelease(
            Installer.PIP,
            (*map(self._exact, pins), *bounds, *(n for n in overwritten if n.endswith(own))),
            index=without_login(family.address(build)),
            address=family.address(build),
            replaces=(*replaces, *overwritten),
            family=family.name,
            after=f" ({'; '.join(remarks)})" if remarks else "",
        )

    def _overwritten(self, family: Family, suffix: str) -> Iterator[str]:
        """NVIDIA's wheels for another CUDA, over whose files those with that suffix would land.

        What is left of them does not load. A twin that is installed already loses files as they go.
        """
        for name in self._installed:
            stem, _, major = name.rpartition("-cu")
            shared = _SAME_FILES if "13" in (major, suffix[3:]) else _SAME_FILES_BEFORE_13
            if name.endswith(suffix) or stem.removeprefix("nvidia-") not in shared:
                continue
            if any(re.fullmatch(family.members, d.name) for d in self._origins.dependents(name)):
                yield from (each for each in (name, stem + suffix) if each in self._installed)

    def _variants(self, family: Family) -> list[str]:
        return [name for name in self._installed if re.fullmatch(family.variants, name)]

    def _version(self, pin: str) -> str:
        installed = self._installed.get(name_in(pin))
        return installed.version if installed else ""

    def _exact(self, pin: str) -> str:
        """`==2.9.1` is met by the 2.9.1+cu130 that is installed."""
        labelled = self._version(pin).startswith(f"{pin.partition('==')[2]}+")
        return pin.replace("==", "===") if labelled else pin

    def _objections(self, family: Family, build: Build) -> list[str]:
        asked = self._asked_of(name_in(build.install))
        return [
            f"{asker} asks for {wanted.text}"
            for asker, wanted in asked
            if not re.fullmatch(family.members, asker) and wanted.rejects(build.version)
        ][:2]

    def _asked_of(self, name: str) -> Iterator[tuple[str, DeclaredRequirement]]:
        for each in self._origins.dependents(name):
            for wanted in self._origins.declared(each):
                if wanted.name == name and wanted.applies(self._python):
                    yield each.name, wanted

    def _neighbours(self, owner: Distribution) -> OtherRelease:
        ranges = (str(wanted.specifier) for _, wanted in self._asked_of(owner.name))
        wanted = owner.name + ",".join(filter(None, (f"!={owner.version}", *ranges)))
        doubt = " (no other release is known to fix it)"
        return OtherRelease(Installer.PIP, (wanted,), family=owner.name, search=True, after=doubt)


def _split(
    family: Family,
    suited: list[tuple[Build, list[Host]]],
    hosts: Sequence[Host],
    python: tuple[int, int] | None,
) -> str:
    """The fewest builds, chosen greedily, that serve the hosts between them."""
    left, parts = [host.name for host in hosts], []
    while served := max(([h.name for h in on if h.name in left] for _, on in suited), key=len):
        build = next(each for each, on in suited if {h.name for h in on} >= set(served))
        index = f" from {without_login(family.address(build))}" if build.index else ""
        parts.append(f"{build.pin}{index} for {some(served)}")
        left = [name for name in left if name not in served]
    known = f"no {family.name} build" + (" for Python {}.{}".format(*python) if python else "")
    if not parts:
        whom = "any of these hosts" if len(hosts) > 1 else "this host"
        return f"{known} in gpuprobe's table suits {whom}"
    parts += [f"none in gpuprobe's table for {some(left)}"] if left else []
    return f"{known} suits every host, so split them: {'; '.join(parts)}"
