"""`driver-unreachable`: the driver is installed, but the search for it does not get there."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from gpuprobe.checks.diagnostic import Diagnostic, Symptoms
from gpuprobe.checks.gpu.searches import describe_need, describe_search
from gpuprobe.fixes.actions import Action, EditLibraryPath, Manual
from gpuprobe.gpu.records import CudaFacts, DriverConsumer, DriverSearch, Reached
from gpuprobe.model.driver_stack import LIBCUDA, Reach, SystemKind
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER, Driver, Host
from gpuprobe.model.phrases import some

if TYPE_CHECKING:
    from gpuprobe.model.machine import Machine

_ADD_DRIVER_RUNPATH = Manual(
    f"add {NIXOS_DRIVER_FOLDER} to its RUNPATH: put autoAddDriverRunpath in nativeBuildInputs"
)


def judge_searches(facts: CudaFacts, driver: Driver | None) -> Iterator[Diagnostic]:
    by_runtime: dict[Action, list[Diagnostic]] = {}
    for search in facts.searches:
        if search.reached is Reached.PLACEHOLDER:
            yield _placeholder(search, driver)
        elif search.reached is Reached.NOTHING and driver:
            found = _unreachable(search, driver)
            if search.container and not search.reason:
                by_runtime.setdefault(found.fixes[0], []).append(found)
            else:
                yield found
    yield from map(_as_one, by_runtime.values())
    if facts.without_driver_path:
        yield _without_driver_path(facts.without_driver_path)


def _as_one(alike: list[Diagnostic]) -> Diagnostic:
    """A runtime puts several libraries out of reach at one stroke."""
    first, *others = sorted(alike, key=lambda each: (each.severity.rank, each.subject))
    names = [name for each in others if (name := each.subject) != first.subject]
    if not names:
        return first
    files = sorted({file for each in alike for file in each.details["files"]})
    return first._replace(
        evidence=[*first.evidence, ("also", some(names))], details={**first.details, "files": files}
    )


def _placeholder(search: DriverSearch, driver: Driver | None) -> Diagnostic:
    cause = f"{search.via} leads to {search.path}, which {search.reason}"
    fix = Manual(
        "delete that file and run ldconfig; in a container it is a mount point left from another "
        "run: start the container with `--gpus all`, and do not commit it while it has a GPU"
    )
    found = describe_search(Rule.DRIVER_UNREACHABLE, search, driver, cause, fix)
    return found._replace(message=f"{found.message}, and the search ends there")


def _unreachable(search: DriverSearch, driver: Driver) -> Diagnostic:
    if search.reason:
        cause = f"the driver in {driver.folder or 'its folder'} {search.reason}"
    else:
        cause = f"its search does not reach the driver in {driver.folder or 'its folder'}"
    if search.container:
        from gpuprobe.checks.containers import searches

        cause = searches.cause(search, search.container) or cause
    places = ", ".join(dict.fromkeys(place.folder for place in search.searched))
    found = describe_search(Rule.DRIVER_UNREACHABLE, search, driver, cause, _fix(search, driver))
    return found._replace(
        details={**found.details, "driver_folder": driver.folder},
        evidence=[*found.evidence, *([("looked", places)] if places else [])],
        symptoms=Symptoms(not_found=(search.name,)),
    )


def _fix(search: DriverSearch, driver: Driver) -> Action:
    nix, on_nixos = search.consumers[0].nix, driver.folder == NIXOS_DRIVER_FOLDER
    if search.reason and search.name.endswith(".so"):
        fix = f"link against {search.name}.1, the name that every driver has, and rebuild"
    elif search.reason:
        fix = "install that part of the driver; in a container, set NVIDIA_DRIVER_CAPABILITIES=all"
    elif on_nixos:
        return _ADD_DRIVER_RUNPATH if nix else EditLibraryPath(NIXOS_DRIVER_FOLDER, add=True)
    elif nix:
        fix = (
            f"Nix's loader does not search the system's folders; link the driver's libraries into "
            f"{NIXOS_DRIVER_FOLDER} and have that in the RUNPATH, or run it through nix-gl-host"
        )
    elif driver.folder:
        after = ", or to /etc/ld.so.conf.d and run ldconfig"
        return EditLibraryPath(driver.folder, add=True, after=after)
    else:
        fix = "add the driver's folder to LD_LIBRARY_PATH, or to /etc/ld.so.conf.d and run ldconfig"
    return Manual(fix)


def _without_driver_path(consumers: Sequence[DriverConsumer]) -> Diagnostic:
    consumer = consumers[0]
    cause = f"its search path lacks {NIXOS_DRIVER_FOLDER}, so on NixOS it will not find the driver"
    return Diagnostic(
        Rule.DRIVER_UNREACHABLE,
        Severity.NOTE if consumer.secondary else Severity.WARNING,
        consumer.file,
        LIBCUDA,
        f"{describe_need(consumer, 'the driver')}, but {cause}",
        [_ADD_DRIVER_RUNPATH],
        {"files": sorted({each.file for each in consumers}), "chain": list(consumer.chain)},
        symptoms=Symptoms(not_found=(LIBCUDA,)),
    )


def judge_amd_devices(host: Host, require_gpu: bool) -> Iterator[Diagnostic]:
    if host.closed_devices:
        from gpuprobe.checks.gpu.amd_devices import closed

        yield from closed(host.closed_devices, require_gpu)


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Diagnostic]:
    """For libcuda a warning at most: a program may name the folder in its own RUNPATH."""
    stack = machine.stack
    yield from judge_amd_devices(machine.host, require_gpu and not stack.gpus)
    if stack.driver is None:
        return
    file = next((each for each in stack.cuda_files if each.real), None)
    if file is None:
        path, message = "", "NVML works, but libcuda.so.1 is in none of the usual places"
        fix = "install the driver's CUDA library"
        if SystemKind.CONTAINER in stack.platforms:
            fix = "start the container with NVIDIA_DRIVER_CAPABILITIES=compute,utility"
    elif file.reach is Reach.NONE and NIXOS_DRIVER_FOLDER not in file.path:
        path = file.path
        message = f"the driver is in {os.path.dirname(path)}, where the loader does not look"
        fix = "add that folder to /etc/ld.so.conf.d and run ldconfig, or to LD_LIBRARY_PATH"
    else:
        return
    yield Diagnostic(
        Rule.DRIVER_UNREACHABLE, Severity.WARNING, path, LIBCUDA, message, [Manual(fix)]
    )
