"""Saved needs against a host: the findings that are known beforehand, and the driver's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpuprobe.checks import gpu
from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.model.finding import Finding, NotChecked, Outcome
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER, Driver, Host, refuses_executable_stacks
from gpuprobe.model.options import Options
from gpuprobe.model.renaming import Renaming
from gpuprobe.model.requirements import HOSTS_DRIVER_FOLDER, HOSTS_GLIBC, BuildNeeds, When
from gpuprobe.model.version import Version


def known_findings(needs: BuildNeeds, host: Host, glibc: Version | None) -> Iterator[Finding]:
    holding = {When.ALWAYS, _driver_situation(host)}
    if refuses_executable_stacks(glibc, host.environment):
        holding.add(When.NO_EXECUTABLE_STACK)
    folder = host.driver.folder if host.driver else None
    rename = Renaming({HOSTS_DRIVER_FOLDER: folder or "its folder", HOSTS_GLIBC: str(glibc)})
    for when, finding in needs.known:
        if when in holding and not (when is not When.ALWAYS and _searches(finding, folder)):
            yield rename(finding)


def judge_gpu(needs: BuildNeeds, host: Host, options: Options) -> Iterator[Diagnostic | Outcome]:
    if needs.own_driver and host.driver:
        yield NotChecked("the build's own libcuda against the driver", "that takes the build")
        host = replace(host, driver=Driver())
    yield from gpu.judge_needs(needs.cuda, host, options, list(needs.driver_users))


def _driver_situation(host: Host) -> When:
    driver = host.driver
    if driver is None:
        return When.NO_DRIVER
    on_path = [each.rstrip("/") for each in host.environment.get("LD_LIBRARY_PATH", "").split(":")]
    if driver.folder is None or driver.folder in on_path:
        return When.DRIVER_ON_PATH
    if driver.cached:
        return When.DRIVER_IN_CACHE
    return When.DRIVER_ON_NIXOS if driver.folder == NIXOS_DRIVER_FOLDER else When.DRIVER_ELSEWHERE


def _searches(finding: Finding, folder: str | None) -> bool:
    """Whether a search that found no driver looks just where this host keeps it."""
    places = finding.details.get("searched")
    return folder is not None and any(
        isinstance(each, dict) and each.get("folder") == folder
        for each in (places if isinstance(places, list) else ())
    )
