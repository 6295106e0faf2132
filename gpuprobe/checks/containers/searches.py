"""Why a search for the driver ends badly in a container, and what mends that there."""

from __future__ import annotations

import os

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fixes.actions import Action, EditLibraryPath, Manual, SetEnv
from gpuprobe.gpu.records import DriverSearch, Reached
from gpuprobe.loader.records import Via
from gpuprobe.model.container import CacheFolder, Container
from gpuprobe.model.finding import Severity
from gpuprobe.runtimes.variables import CAPABILITIES, DEVICES


def cause(search: DriverSearch, container: Container) -> str | None:
    """Of a search that finds nothing. None where it is the host's driver that lacks the name."""
    runtime, name = container.runtime, search.name
    if not container.visible:
        return f"{runtime} puts no driver into an image that does not set {DEVICES}"
    if capability := container.lacking_capability(name):
        given = ",".join(container.capabilities)
        return f"{runtime} leaves it out: it comes with {capability}, and the image gets {given}"
    if container.lacks_link(name):
        return f"{runtime} gives it only as {name}.1"
    if search.reason:
        return None
    if container.cache_folders is None:
        return f"{runtime} puts the driver in {container.folder}, where the loader does not look"
    return f"{runtime} puts the driver in {container.folder}, and this search does not get there"


def in_container(diagnostic: Diagnostic, search: DriverSearch) -> Diagnostic:
    """With the runtime's part in it, and the fix that an image takes."""
    container = search.container
    if container is None:
        return diagnostic
    lines = list(diagnostic.evidence or [("cause", diagnostic.message)])
    lines.append(("runtime", f"{container.runtime}{_part(search, container)}"))
    severity, listed = diagnostic.severity, _listed(search, container)
    unfound = search.reached is Reached.NOTHING and not search.reason
    if container.guessed and (unfound or (listed and listed.contested)):
        lines.append(("unsure", f"that is if the host keeps its driver in {container.folder}"))
        severity = Severity.WARNING if severity is Severity.ERROR else severity
    fix, undone = _fix(search, container), unfound and not container.visible
    return diagnostic._replace(
        subject=DEVICES if undone else diagnostic.subject,
        severity=severity,
        evidence=lines,
        fixes=[fix] if fix else diagnostic.fixes,
        details={**diagnostic.details, "runtime": container.runtime.value},
    )


def _listed(search: DriverSearch, container: Container) -> CacheFolder | None:
    folders = container.cache_folders if search.via is Via.CACHE else None
    return next((e for e in folders or () if e.path == os.path.dirname(search.path)), None)


def _part(search: DriverSearch, container: Container) -> str:
    listed = _listed(search, container)
    if search.path in dict(container.outranking).values():
        return ", whose ldconfig takes the higher of two versions in one folder"
    if listed and listed.path == container.compat:
        return ", which prefers a newer compat library, whatever the GPU"
    if listed and listed.listed_in:
        return f", which rebuilds the loader's cache from {listed.listed_in} and the rest"
    if container.cache_folders is None and container.visible:
        return ", which does not rebuild the loader's cache"
    return ""


def _fix(search: DriverSearch, container: Container) -> Action | None:
    """None where the fix is the same as outside a container."""
    name, listed = search.name, _listed(search, container)
    # The image's own search paths come first, whatever the runtime does.
    if search.via not in (None, Via.CACHE, Via.DEFAULT) and not container.outranking:
        return None
    capability = container.lacking_capability(name)
    if not container.visible:
        return SetEnv(DEVICES, "all")
    if capability:
        return SetEnv(CAPABILITIES, ",".join(sorted({*container.capabilities, capability})))
    if container.lacks_link(name):
        return Manual(f"link against {name}.1, the name that every driver has, and rebuild")
    if search.path in dict(container.outranking).values():
        return Manual("install no driver package in the image: the runtime brings the host's")
    if search.reason and search.reached is Reached.NOTHING:
        return Manual("install that part of the driver on the host")
    if listed and listed.path == container.compat:
        return Manual(f"upgrade the host's driver, or delete {listed.path} from the image")
    if listed and listed.listed_in:
        after = "; the runtime itself adds a compat library where the host needs one"
        after = after if search.reached is Reached.COPY else ""
        return Manual(f"take {listed.path} out of the image's {listed.listed_in}{after}")
    if search.via in (None, Via.CACHE, Via.DEFAULT):
        return EditLibraryPath(container.folder, add=True)
    return None
