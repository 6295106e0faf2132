"""The edge at which a rule's fixes become commands for the environment that was checked."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from gpuprobe.checks.diagnostic import Diagnostic
from gpuprobe.model.build import Inventory
from gpuprobe.model.finding import Outcome
from gpuprobe.resolve.target import Target

if TYPE_CHECKING:
    from gpuprobe.fixes.binding import Binding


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
        return Binding(
            Installers(caches.fs, target.host, caches.sysroot, build, origins), caches.store
        )

    def bound(diagnostic: Diagnostic) -> Diagnostic:
        from gpuprobe.fixes.actions import Manual

        fixes, file = diagnostic.fixes, diagnostic.file
        return diagnostic._replace(
            fixes=[each if type(each) is Manual else binding().bound(each, file) for each in fixes],
            undoubted=diagnostic.undoubted and bound(diagnostic.undoubted),
        )

    return (bound(each) if isinstance(each, Diagnostic) else each for each in results)
