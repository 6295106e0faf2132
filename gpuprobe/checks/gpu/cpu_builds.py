"""The part of `unexpected-build` for a CPU build of a framework where a GPU is required."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Action, Install, Manual
from gpuprobe.gpu.libraries import is_nvidia_package
from gpuprobe.model.build import Installer
from gpuprobe.model.cuda import CudaNeeds, Flavour, Platform
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.nix_store import store_path
from gpuprobe.model.options import Options
from gpuprobe.tables import table


def cpu_builds(needs: CudaNeeds, options: Options) -> Iterator[Diagnostic]:
    cpu = [p for p in needs.platforms if p.flavour is Flavour.CPU and _row(p.package)]
    idle = {name for each in cpu for name in _row(each.package).get("companions", ())}
    gpu = [p for p in needs.platforms if p.flavour is not Flavour.CPU and p.package not in idle]
    if not all(is_auxiliary(each.package) for each in cpu):
        gpu = [each for each in gpu if not is_nvidia_package(each.package)]  # Leftovers.
    named = {each.partition(".")[0] for each in options.imports}
    for each in cpu:
        if each.package in named:
            severity, more = Severity.ERROR, "it is what is imported"
        elif gpu:
            severity, more = Severity.NOTE, f"{gpu[0].package or 'the build'} is built for {gpu[0]}"
        else:
            severity, more = Severity.ERROR, "no other framework here can use one"
        yield Diagnostic(
            Rule.UNEXPECTED_BUILD,
            severity,
            each.file,
            each.package,
            f"a GPU is required, but {each.package} is a CPU build; {more}",
            [_fix(each)],
            {"expected": "GPU", "found": Flavour.CPU.label},
        )


def is_auxiliary(package: str) -> bool:
    return bool(_row(package).get("auxiliary"))


def _fix(platform: Platform) -> Action:
    row = _row(platform.package)
    if store_path(platform.file):
        return Manual(f"build {platform.package} with `config.cudaSupport = true`, or rocmSupport")
    if "advice" in row:
        return Manual(row["advice"])
    return Install(Installer.PIP, (row["install"],), replaces=tuple(row.get("replaces", ())))


def _row(package: str) -> dict[str, Any]:
    return dict(table("checks/frameworks.toml").get(package, {}))
