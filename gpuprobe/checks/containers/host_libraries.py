"""Apptainer binds libraries of the host's system, which may need a newer glibc than the image's."""

from __future__ import annotations

import os
from collections.abc import Iterator

from gpuprobe.checks.diagnostic import Diagnostic, Result
from gpuprobe.fixes.actions import Manual
from gpuprobe.loader.records import Via
from gpuprobe.model.container import Container, Runtime
from gpuprobe.model.finding import NotChecked, Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.model.phrases import some
from gpuprobe.model.version import Version
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.runtimes.apptainer import system_libraries

# What the image finds in these ways comes before Apptainer's folder.
_BEFORE = (Via.RPATH, Via.LIBRARY_PATH, Via.PRELOAD, Via.PATH)


def judge_unread(resolution: Resolution, container: Container) -> Iterator[Result]:
    """Where their files are read, the loader's own rules have judged them."""
    outside = resolution.target.outside
    if container.runtime is not Runtime.APPTAINER or outside is None:
        return
    bound, read = dict(container.bound), container == resolution.host.container
    users: dict[str, str] = {}
    glibc, listed = None, set(system_libraries())
    for elf, ((entry, user), *_) in resolution.files.items():
        for name in sorted(listed.intersection(elf.needed)):
            found = entry.load.edges.get(user, {}).get(name)
            if not (found and found.via in _BEFORE and not found.path.startswith(container.folder)):
                users.setdefault(name, user.path)
                glibc = resolution.process_of(entry).search.runtime.glibc
    names = [each for each in users if each in bound and not (read and bound[each])]
    newer = outside.libc.version if outside.libc else None
    if names and glibc and newer and newer > glibc:
        yield _too_new(users[names[0]], names, glibc, newer)
    elif users and read and not outside.live and (outside.libraries is None or not newer):
        why = "the host does not say which it has, or for which glibc"
        yield NotChecked(f"the host's {some(list(users))}, which apptainer binds", why)


def _too_new(file: str, names: list[str], glibc: Version, newer: Version) -> Diagnostic:
    but = f"apptainer binds the host's, from glibc {newer}, and the image has {glibc}"
    message = f"{os.path.basename(file)} needs {some(names)}, but {but}, so it may not load"
    evidence = [("needs", some(names)), ("but", but)]
    evidence.append(("unsure", "the host's files were not read; check it there, under apptainer"))
    details = {"runtime": Runtime.APPTAINER.value, "host_glibc": str(newer)}
    return Diagnostic(
        Rule.MISSING_VERSION,
        Severity.WARNING,
        file,
        names[0],
        message,
        _fixes(newer),
        details,
        evidence,
    )


def of_hosts_file(diagnostic: Diagnostic, container: Container, outside: Host) -> Diagnostic:
    """A fault of a bound library is not mended where the loader's rules would mend it."""
    folder, name = os.path.split(diagnostic.file)
    if folder != container.folder or not (path := dict(container.bound).get(name)):
        return diagnostic
    line = ("runtime", f"{container.runtime}, which binds the host's {path} over the image's")
    evidence = (*(diagnostic.evidence or [("cause", diagnostic.message)]), line)
    fixes = diagnostic.fixes
    if diagnostic.subject.startswith("GLIBC_"):
        fixes = _fixes(outside.libc.version if outside.libc else None)
    details = {**diagnostic.details, "runtime": container.runtime.value}
    return diagnostic._replace(evidence=evidence, fixes=fixes, details=details)


def _fixes(glibc: Version | None) -> list[Manual]:
    base = f"glibc {glibc} or newer" if glibc else "the host's glibc"
    return [
        Manual(f"build the image on a base with {base}"),
        Manual("take libGL, libEGL, libGLX and libGLdispatch out of the host's nvliblist.conf"),
    ]
