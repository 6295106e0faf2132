"""`flavour-mismatch`: a package is built for another flavour of its framework."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.loading.cases import Case, Diagnosis, grouped, use_of
from gpuprobe.loader.records import Missing
from gpuprobe.model.build import Installer, Origin
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.importance import Importance
from gpuprobe.model.phrases import some
from gpuprobe.packages.known import package_rows
from gpuprobe.resolve.entry import EntryPoint
from gpuprobe.resolve.resolution import Resolution

if TYPE_CHECKING:
    from gpuprobe.fixes.actions import Action
    from gpuprobe.model.problems import Use


class FlavourMismatch(NamedTuple):
    """A package beside the wrong build of its framework: CUDA torchvision, CPU torch."""

    use: Use
    package: str
    """Its name where no distribution owns it."""
    framework: Origin
    built_for: str
    installed: str
    missing: tuple[str, ...]
    """Empty where it links cleanly, and only lacks its GPU code."""

    def diagnostic(self, require_gpu: bool) -> Diagnostic:
        from gpuprobe.checks.loading.wording import diagnostic_of, load_chain, origin_details

        use, framework = self.use, self.framework
        name = use.origin.name or self.package
        user, base = str(use.origin) or name, framework.name
        state = f"{framework} is a {self.installed} build"
        built = f"{user} was built for a {self.built_for} {base}"
        evidence = [("built", built)]
        if self.missing:
            message = f"{built}, but {state}, with no {self.missing[0]}"
            needs = f"a {self.built_for} {base} ({some(self.missing)})"
            evidence += [("needs", needs), ("but", state)]
        else:
            message = (
                f"{user} is a CPU build, but {state}: its operators fail on tensors on the GPU"
            )
            evidence.append(("but", message))
        return diagnostic_of(
            self,
            Rule.FLAVOUR_MISMATCH,
            Severity.ERROR if self.missing or require_gpu else Severity.WARNING,
            self.missing[0] if self.missing else name,
            message,
            self._fixes(name),
            evidence,
            Symptoms(not_found=self.missing, guarded=(use.file, *use.files)),
            loaded=load_chain(use._replace(required=True)),
            built_for=self.built_for,
            installed=self.installed,
            framework=origin_details(framework),
            libraries=list(self.missing),
        )

    def _fixes(self, name: str) -> list[Action]:
        from gpuprobe.fixes.actions import Install, Manual
        from gpuprobe.fixes.provenance import other_build

        own, base = self.use.origin, self.framework.name
        if own.installer is Installer.NIX:
            return [Manual(f"build {name} and {base} with the same cudaSupport and rocmSupport")]
        if Installer.CONDA in (own.installer, self.framework.installer):
            conda = own.installer is Installer.CONDA
            build = f"{name}=*={self.installed}*" if conda else f"{base}=*={self.built_for}*"
            before = "install builds of one flavour: "
            return [Install(Installer.CONDA, (build.lower(),), before=before)]
        ways = (
            (own, self.installed, self.framework, name),
            (self.framework, self.built_for, own, base),
        )
        fixes: list[Action] = []
        for package, flavour, partner, called in ways:
            words = f"install the {flavour} build of {called}"
            install = other_build(package, flavour, partner)
            fixes.append(replace(install, before=f"{words}: ") if install else Manual(words))
        return fixes


def diagnose(diagnosis: Diagnosis) -> Iterator[FlavourMismatch]:
    """One for each package. It accounts for every failure of the entry points concerned."""
    resolution = diagnosis.resolution
    for framework, core in package_rows("core"):
        flavour_of = _flavours(framework)
        lacking = (case for case in diagnosis.of(Missing) if case.failure.name in flavour_of)
        suspects = [
            c for c in lacking if c.entry.package != framework and c.level > Importance.VARIANT
        ]
        owners = grouped(suspects, lambda c: (resolution.origin(c.entry.path), c.entry.package))
        for group in owners.values():
            first = group[0]
            paths = [each.path for each in first.entry.load.link_map if each.name in core]
            paths = paths or [c.path for name in core for c in diagnosis.copies.named(name, None)]
            if not paths or os.path.dirname(paths[0]) == os.path.dirname(first.file):
                continue
            origin, installed = _installed(resolution, framework, paths[0])
            if installed != (wanted := flavour_of[first.failure.name]):
                names = tuple(dict.fromkeys(case.failure.name for case in group))
                entries = {case.entry for case in group}
                diagnosis.cases = [case for case in diagnosis.cases if case.entry not in entries]
                use, package = use_of(resolution, group), _package(resolution, first.entry)
                yield FlavourMismatch(use, package, origin, wanted, installed, names)


def detect(diagnosis: Diagnosis) -> Iterator[FlavourMismatch]:
    """A CPU build of a companion links cleanly to a GPU framework. Only its version tells."""
    resolution = diagnosis.resolution
    for framework, prefixes in package_rows("prefixes"):
        core, seen = dict(package_rows("core"))[framework], {framework}
        for entry in resolution.entries:
            root = entry.load.root
            if not root or not root.elf or not entry.package or entry.package in seen:
                continue
            if not any(name.startswith(prefixes) for name in root.elf.needed):
                continue
            if path := next((e.path for e in entry.load.link_map if e.name in core), None):
                seen.add(entry.package)
                if _says_cpu(resolution, entry):
                    origin, installed = _installed(resolution, framework, path)
                    if installed != "CPU":
                        use = use_of(resolution, [Case(entry, None, root, Importance.OPTIONAL)])
                        yield FlavourMismatch(use, entry.package, origin, "CPU", installed, ())


def _package(resolution: Resolution, entry: EntryPoint) -> str:
    return entry.package or resolution.short(entry.path).partition("/")[0]


def _flavours(framework: str) -> dict[str, str]:
    """The flavour of each library that only one has."""
    listed = (values for package, values in package_rows("flavour") if package == framework)
    return {library: flavour for flavour, *libraries in listed for library in libraries}


def _installed(resolution: Resolution, framework: str, core: str) -> tuple[Origin, str]:
    """The package and the flavour of the framework that has that core library."""
    folder, origin = os.path.dirname(core), resolution.origin(core)
    flavours = _flavours(framework).items()
    present = (kind for name, kind in flavours if resolution.fs.exists(f"{folder}/{name}"))
    return origin._replace(name=origin.name or framework), next(present, "CPU")


def _says_cpu(resolution: Resolution, entry: EntryPoint) -> bool:
    distribution = resolution.distribution(entry.path)
    stated = resolution.fs.read_text(f"{entry.site}/{entry.package}/version.py", 1 << 16) or ""
    tagged = distribution is not None and "+cpu" in distribution.version
    return tagged or re.search(r"__version__\b.*\+cpu", stated) is not None
