"""What the loading analysis could not check."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

from gpuprobe.loader.assumed import PYTHON
from gpuprobe.model.finding import NotChecked, Topic
from gpuprobe.model.importance import Caveat
from gpuprobe.model.phrases import some
from gpuprobe.model.suffixes import NEWEST_PYTHON
from gpuprobe.pyimport.finder import UNLISTED
from gpuprobe.resolve.resolution import Resolution

_SHOWN = 4
# As setuptools, meson-python and scikit-build-core name theirs.
_IMPORT_HOOK = re.compile(r"__editable___\w+_finder\.py|_\w+_editable(?:_loader)?\.py")
# Every Python has pip's wheel, and many packages have archives among their test data.
_NEVER_LOADED = re.compile(r"/(?:ensurepip|tests?)/")
MUSL = Topic.MUSL.not_checked("only glibc's loader is modelled")


def system_gap(guessed: Collection[str], why_no_symbols: str) -> NotChecked:
    """For libraries of a host that is not at hand. It is not known to have the `guessed` ones."""
    if guessed:
        what = f"system libraries ({some(sorted(guessed), _SHOWN)})"
        return NotChecked(what, "the profile does not list them")
    return NotChecked("symbols of system libraries", why_no_symbols)


def loading_gaps(resolution: Resolution, *, of_host: bool = True) -> Iterator[NotChecked]:
    entries = (*resolution.entries, resolution.interpreter)
    if any(map(resolution.processes.is_on_musl, filter(None, entries))):
        yield MUSL
    scope = {each.stand_in for e in resolution.entries for each in e.load.scope if each.stand_in}
    if PYTHON in scope:
        yield NotChecked(
            "the Python C API", "the interpreter's files are not available; try --python"
        )
    if (version := resolution.processes.version) and version > NEWEST_PYTHON:
        yield NotChecked(
            f"what Python 3.{version[1]} has changed in finding and starting modules",
            f"this gpuprobe knows Python up to 3.{NEWEST_PYTHON[1]}",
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
    yield from _unread_gaps(resolution)
    yield from _caveat_gaps(resolution, resolution.caveats)
    for site in (each for each in resolution.build.sites if each.startswith(resolution.build.root)):
        for name in filter(_IMPORT_HOOK.fullmatch, resolution.fs.names(site)):
            yield NotChecked(
                f"the editable install behind {name}",
                "an import hook finds its files; check its folder, or use `gpuprobe imports`",
            )


def _unread_gaps(resolution: Resolution) -> Iterator[NotChecked]:
    """Under `--import`, only what the import reaches is asked about."""
    build = resolution.build
    if resolution.options.imports:
        return
    names = (resolution.short(each) for each in build.archives)
    if archives := [name for name in names if not _NEVER_LOADED.search(name)]:
        yield NotChecked(f"what is in {some(archives, 2)}", "archives are not opened")
    for site in build.stale_sites:
        yield NotChecked(resolution.short(site), "the venv runs another version of Python")
    if build.user_site and build.layout.is_environment:
        why = "its Python imports from there too; give it as a path, or name a module with --import"
        yield NotChecked(f"the user site {build.user_site}", why)


def further_gaps(resolution: Resolution, caveats: Iterable[Caveat]) -> Iterator[NotChecked]:
    """For the caveats of answers that were used after `resolve`, less those of `loading_gaps`."""
    return _caveat_gaps(resolution, set(caveats) - resolution.caveats)


def _caveat_gaps(resolution: Resolution, caveats: Iterable[Caveat]) -> Iterator[NotChecked]:
    sites = tuple(f"{site}/" for site in resolution.build.sites)
    sources: dict[str, list[str]] = {}
    for path, reason in sorted(caveats):
        if not path:
            yield NotChecked("some imports", reason)
        elif reason == UNLISTED:
            if all(path != each.path for each in resolution.build.oddities):
                yield NotChecked(resolution.short(path), reason)
        elif path.startswith(sites):
            sources.setdefault(reason, []).append(resolution.short(path))
    for reason, paths in sources.items():
        yield NotChecked(f"what {some(paths, 1)} may load", reason)
