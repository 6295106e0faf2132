"""`stub-driver`: the loader finds the toolkit's link-time stub in the driver's place."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.checks.gpu.searches import describe_search
from gpuprobe.fixes.actions import Action, EditLibraryPath, Manual
from gpuprobe.gpu.records import CudaFacts, DriverSearch, Reached
from gpuprobe.loader.records import Via
from gpuprobe.model.driver_stack import Reach
from gpuprobe.model.finding import Rule, Severity
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER, Driver

if TYPE_CHECKING:
    from gpuprobe.model.machine import Machine


def judge_searches(facts: CudaFacts, driver: Driver | None) -> Iterator[Diagnostic]:
    for search in facts.searches:
        if search.reached is Reached.STUB:
            elsewhere = search.built_in and not driver
            result = "it will fail on a GPU host" if elsewhere else "no GPU can be used"
            cause = f"{search.via} leads to the toolkit's stub, {search.path}, so {result}"
            yield describe_search(Rule.STUB_DRIVER, search, driver, cause, _fix(search))


def _fix(search: DriverSearch) -> Action:
    folder, via = os.path.dirname(search.path), search.via
    if search.built_in and search.consumers[0].nix:
        return Manual(
            f"replace {folder} with {NIXOS_DRIVER_FOLDER} in the {via}: put "
            "cudaPackages.removeStubsFromRunpathHook in nativeBuildInputs"
        )
    if via is Via.LIBRARY_PATH:
        return EditLibraryPath(folder, add=False, after=" wherever a GPU is to be used")
    if via is Via.PRELOAD:
        return Manual("take it off LD_PRELOAD wherever a GPU is to be used")
    if search.built_in:
        return Manual(f"link against the stub, but neither ship it nor keep {folder} in the {via}")
    return _out_of_cache(folder)


def _out_of_cache(folder: str) -> Action:
    return Manual(f"take {folder} out of /etc/ld.so.conf.d, or move the stub; run ldconfig")


def judge_machine(machine: Machine, require_gpu: bool) -> Iterator[Diagnostic]:
    """One for each folder, since a toolkit keeps its stubs together."""
    stack = machine.stack
    reported = set()
    for files in (stack.cuda_files, stack.nvml_files, machine.link_names):
        if not (files and files[0].stub and files[0].reach is not Reach.NONE):
            continue
        stub = files[0]
        folder, name = os.path.split(stub.path)
        # Nothing that is linked against the driver asks for it by the linker's name.
        by_link_name = files is machine.link_names
        if folder in reported or (by_link_name and stack.driver is None):
            continue
        reported.add(folder)
        hidden = next((file.path for file in files if file.real), None)
        message = f"{stub.reach} gives programs a stub for {name}, which is only for linking"
        if stub.reach is Reach.LIBRARY_PATH:
            after = "; give it to the linker alone (LIBRARY_PATH)"
            fix: Action = EditLibraryPath(folder, add=False, after=after)
        else:
            fix = _out_of_cache(folder)
        yield Diagnostic(
            Rule.STUB_DRIVER,
            Severity.WARNING if by_link_name else Severity.ERROR,
            stub.path,
            name,
            f"{message}, in place of {hidden}" if hidden else message,
            [fix],
            {"found_by": str(stub.reach), "hides": hidden},
        )
