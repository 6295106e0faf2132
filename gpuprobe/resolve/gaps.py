"""What the loading analysis could not check."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from gpuprobe.loader.assumed import PYTHON
from gpuprobe.model.finding import NotChecked, Topic
from gpuprobe.model.phrases import some
from gpuprobe.resolve.resolution import Resolution

_SHOWN = 4
# As setuptools, meson-python and scikit-build-core name theirs.
_IMPORT_HOOK = re.compile(r"__editable___\w+_finder\.py|_\w+_editable(?:_loader)?\.py")


MUSL = NotChecked(Topic.MUSL, "only glibc's loader is modelled")


def system_gap(guessed: Collection[str], why_no_symbols: str) -> NotChecked:
    """For libraries of a host that is not at hand. It is not known to have the `guessed` ones."""
    if guessed:
        what = f"system libraries ({some(sorted(guessed), _SHOWN)})"
        return NotChecked(what, "the profile does not list them")
    return NotChecked("symbols of system libraries", why_no_symbols)


def loading_gaps(resolution: Resolution, *, of_host: bool = True) -> Iterator[NotChecked]:
    if resolution.processes.musl:
        yield MUSL
    scope = {each.stand_in for e in resolution.entries for each in e.load.scope if each.stand_in}
    if PYTHON in scope:
        yield NotChecked(
            "the Python C API", "the interpreter's files are not at hand; try --python"
        )
    libraries = [each for each in scope if each is not PYTHON and not each.driver]
    if libraries and of_host:
        guessed = [each.name for each in libraries if each.guessed]
        yield system_gap(guessed, "a profile has only their names and version nodes")
    for path in resolution.build.inputs:
        if not resolution.fs.lexists(path):
            yield NotChecked(f"the input {path}", "it was garbage-collected, or never copied here")
    for path, what, may_hide in resolution.build.oddities:
        if may_hide:
            yield NotChecked(resolution.short(path), what)
    if resolution.entry_points.followed:
        tracer = resolution.entry_points.tracer
        if any(trace.exhausted for trace in tracer.traces):
            yield NotChecked("some imports", "their sources are too much to follow")
        for folder in sorted(tracer.unread_folders - {o.path for o in resolution.build.oddities}):
            yield NotChecked(resolution.short(folder), "a folder that cannot be read")
    yield from _source_gaps(resolution)
    for site in resolution.build.sites:
        hooks = (
            filter(_IMPORT_HOOK.fullmatch, resolution.fs.names(site))
            if site.startswith(resolution.build.root)
            else ()
        )
        for name in hooks:
            yield NotChecked(
                f"the editable install behind {name}",
                "an import hook finds its files; check its folder, or use `gpuprobe imports`",
            )


def _source_gaps(resolution: Resolution) -> Iterator[NotChecked]:
    sites = tuple(f"{site}/" for site in resolution.build.sites)
    by_reason: dict[str, list[str]] = {}
    for path, reason in sorted(resolution.caches.sources.doubts.items()):
        if path.startswith(sites):
            by_reason.setdefault(reason, []).append(resolution.short(path))
    for reason, paths in by_reason.items():
        yield NotChecked(f"what {some(paths, 1)} may load", f"the source {reason}")
