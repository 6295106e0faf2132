"""The edge at which a rule's fixes become commands for the environment that was checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, TypeGuard

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.fs.local import RootedFS
from gpuprobe.model.build import Inventory
from gpuprobe.model.finding import Outcome, Rule, Severity
from gpuprobe.model.host import Host
from gpuprobe.resolve.resolution import Resolution
from gpuprobe.resolve.target import Target

if TYPE_CHECKING:
    from gpuprobe.fixes.binding import Binding

_OF_HARDWARE = (Rule.DRIVER_TOO_OLD, Rule.GPU_UNSUPPORTED, Rule.PTX_TOO_NEW, Rule.CPU_LEVEL)


def with_other_builds(
    results: Iterable[Diagnostic | Outcome],
    resolution: Resolution,
    hosts: Sequence[Host],
    online: bool,
) -> list[Diagnostic | Outcome]:
    """A rule sees one host, and the build to name must suit them all."""
    results = list(results)
    if not any(map(_asks_for_another_build, results)):
        return results
    from gpuprobe.fitting.advice import Adviser
    from gpuprobe.fitting.together import together

    adviser = Adviser(resolution, hosts, online)
    advised = [adviser.advised(each) if _asks_for_another_build(each) else each for each in results]
    return together(advised, resolution)


def _asks_for_another_build(each: Diagnostic | Outcome) -> TypeGuard[Diagnostic]:
    if not isinstance(each, Diagnostic):
        return False
    return bool(each.file) and each.severity is not Severity.NOTE and each.rule in _OF_HARDWARE


def with_installers(
    results: Iterable[Diagnostic | Outcome], target: Target, build: Inventory | None
) -> Iterator[Diagnostic | Outcome]:
    """`build` is None for saved requirements."""

    @cache
    def binding() -> Binding:
        from gpuprobe.fixes.binding import Binding
        from gpuprobe.fixes.installers import Installers

        caches = target.caches
        origins = caches.origins(build.sites if build else ())
        # A Dockerfile's commands are not run by this machine's user, and need no sudo.
        packed = caches.image and not isinstance(caches.root, RootedFS)
        host = replace(target.host, live=False) if packed else target.host
        return Binding(Installers(caches.fs, host, caches.sysroot, build, origins), caches.store)

    def bound(diagnostic: Diagnostic) -> Diagnostic:
        from gpuprobe.fixes.actions import Manual

        fixes, file = diagnostic.fixes, diagnostic.file
        return diagnostic._replace(
            fixes=[each if type(each) is Manual else binding().bound(each, file) for each in fixes],
            undoubted=diagnostic.undoubted and bound(diagnostic.undoubted),
        )

    return (bound(each) if isinstance(each, Diagnostic) else each for each in results)
