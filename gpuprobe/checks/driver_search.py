"""`stub-driver` and `driver-unreachable`: what the build's loader finds in the driver's place."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any

from gpuprobe.cuda.records import CudaFacts, DriverConsumer, DriverSearch, Reached
from gpuprobe.loader.records import Via
from gpuprobe.model.driver_stack import LIBCUDA
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.host import NIXOS_DRIVER_FOLDER, Driver, Host
from gpuprobe.model.importance import Importance

_ADD_DRIVER_RUNPATH = (
    f"add {NIXOS_DRIVER_FOLDER} to its RUNPATH: put autoAddDriverRunpath in nativeBuildInputs"
)


def judge_searches(facts: CudaFacts, host: Host) -> Iterator[Finding]:
    for search in facts.searches:
        if search.reached is Reached.STUB:
            yield _stub(search, host.driver)
        elif search.reached is Reached.PLACEHOLDER:
            yield _placeholder(search, host.driver)
        elif search.reached is Reached.NOTHING and host.driver:
            yield _unreachable(search, host.driver)
    if facts.without_driver_path:
        yield _without_driver_path(facts.without_driver_path)


def _severity(search: DriverSearch, driver: Driver | None) -> Severity:
    seeker = search.seekers[0]
    if seeker.standing is Importance.SECONDARY:
        return Severity.NOTE
    if driver is None:
        return Severity.WARNING if search.built_in else Severity.NOTE
    return Severity.WARNING if seeker.helped else Severity.ERROR


def _stub(search: DriverSearch, driver: Driver | None) -> Finding:
    seeker, folder = search.seekers[0], os.path.dirname(search.path)
    if search.built_in and seeker.nix:
        fix = (
            f"replace {folder} with {NIXOS_DRIVER_FOLDER} in the {search.via}: put "
            "cudaPackages.removeStubsFromRunpathHook in nativeBuildInputs"
        )
    elif search.via is Via.LIBRARY_PATH:
        fix = f"take {folder} off LD_LIBRARY_PATH wherever a GPU is to be used"
    elif search.via is Via.PRELOAD:
        fix = "take it off LD_PRELOAD wherever a GPU is to be used"
    elif search.built_in:
        fix = f"link against the stub, but neither ship it nor keep {folder} in the {search.via}"
    else:
        fix = f"remove {search.path}, or take {folder} out of /etc/ld.so.conf.d; run ldconfig"
    result = "no GPU can be used" if driver or not search.built_in else "it will fail on a GPU host"
    found = f"{search.via} leads to the toolkit's stub, {search.path}"
    return Finding(
        Rule.STUB_DRIVER,
        _severity(search, driver),
        search.path,
        search.name,
        f"{_asks(seeker, search.name)}, but {found}, so {result}",
        fix,
        _details(search),
        _evidence(search, f"{found}, so {result}"),
    )


def _placeholder(search: DriverSearch, driver: Driver | None) -> Finding:
    found = f"{search.via} leads to {search.path}, which {search.reason}"
    return Finding(
        Rule.DRIVER_UNREACHABLE,
        _severity(search, driver),
        search.path,
        search.name,
        f"{_asks(search.seekers[0], search.name)}, but {found}, and the search ends there",
        "delete that file and run ldconfig; in a container it is a mount point left from another "
        "run: start the container with `--gpus all`, and do not commit it while it has a GPU",
        _details(search),
        _evidence(search, found),
    )


def _unreachable(search: DriverSearch, driver: Driver) -> Finding:
    seeker = search.seekers[0]
    if search.reason:
        cause = f"the driver in {driver.folder} {search.reason}"
    else:
        cause = f"its search does not reach the driver in {driver.folder or 'its folder'}"
    if search.reason and search.name.endswith(".so"):
        fix = f"link against {search.name}.1, the name that every driver has, and rebuild"
    elif search.reason:
        fix = "install that part of the driver; in a container, set NVIDIA_DRIVER_CAPABILITIES=all"
    elif driver.folder == NIXOS_DRIVER_FOLDER and seeker.nix:
        fix = _ADD_DRIVER_RUNPATH
    elif seeker.nix:
        fix = (
            f"Nix's loader does not search the system's folders; link the driver's libraries into "
            f"{NIXOS_DRIVER_FOLDER} and have that in the RUNPATH, or run it through nix-gl-host"
        )
    elif driver.folder == NIXOS_DRIVER_FOLDER:
        fix = f"add {driver.folder} to LD_LIBRARY_PATH"
    else:
        folder = driver.folder or "the driver's folder"
        fix = f"add {folder} to LD_LIBRARY_PATH, or to /etc/ld.so.conf.d and run ldconfig"
    places = ", ".join(dict.fromkeys(place.folder for place in search.searched))
    return Finding(
        Rule.DRIVER_UNREACHABLE,
        _severity(search, driver),
        seeker.file,
        search.name,
        f"{_asks(seeker, search.name)}, but {cause}",
        fix,
        {**_details(search), "driver_folder": driver.folder},
        (*_evidence(search, cause), *([("looked", places)] if places else [])),
    )


def _without_driver_path(seekers: Sequence[DriverConsumer]) -> Finding:
    seeker = seekers[0]
    cause = f"its search path lacks {NIXOS_DRIVER_FOLDER}, so on NixOS it will not find the driver"
    return Finding(
        Rule.DRIVER_UNREACHABLE,
        Severity.NOTE if seeker.standing is Importance.SECONDARY else Severity.WARNING,
        seeker.file,
        LIBCUDA,
        f"{_asks(seeker, 'the driver')}, but {cause}",
        _ADD_DRIVER_RUNPATH,
        {"files": sorted({each.file for each in seekers}), "chain": list(seeker.chain)},
    )


def _asks(seeker: DriverConsumer, name: str) -> str:
    file = os.path.basename(seeker.file)
    return f"{file} opens {name} by name" if seeker.by_name else f"{file} needs {name}"


def _evidence(search: DriverSearch, but: str) -> tuple[tuple[str, str], ...]:
    seeker = search.seekers[0]
    file = os.path.basename(seeker.file)
    needs = f"{search.name}, " + (
        f"which {file} opens by name" if seeker.by_name else f"for {file}"
    )
    unless = [("unless", "another library has loaded the driver before")] if seeker.helped else []
    return (("needs", needs), ("but", but), *unless, ("loaded", " → ".join(seeker.chain)))


def _details(search: DriverSearch) -> dict[str, Any]:
    return {
        "files": sorted({each.file for each in search.seekers}),
        "chain": list(search.seekers[0].chain),
        "found": search.path or None,
        "via": search.via and str(search.via),
        "searched": [{"folder": each.folder, "via": str(each.via)} for each in search.searched],
    }
