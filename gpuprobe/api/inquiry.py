"""`gpuprobe tree` and `gpuprobe why`."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from gpuprobe.api.paths import stories_for_user, tree_for_user
from gpuprobe.fs.local import LOCAL
from gpuprobe.host.select import hosts_for
from gpuprobe.images.forms import source_of
from gpuprobe.model.errors import InputError
from gpuprobe.model.inquiry import SymbolStory, TreeNode
from gpuprobe.model.options import Options
from gpuprobe.resolve.builds import Opened, open_build, target_caches
from gpuprobe.resolve.resolution import Resolution, resolve
from gpuprobe.resolve.tree import tree_of
from gpuprobe.resolve.validation import validate
from gpuprobe.resolve.why import SymbolQuery, symbol_reports, unread


def tree(file: str | os.PathLike[str], **options: Any) -> TreeNode:
    """Which libraries load with a file, and by which rule. The keywords are those of `check`.

    An image stands for the program that it starts.
    """
    path = os.fspath(file)
    if LOCAL.is_dir(path) and not source_of(path):
        raise InputError(f"{path}: a folder; tree takes one program, library or extension module")
    with ExitStack() as stack:
        (resolution,), (opened,) = _resolutions([path], Options.of(**options), stack, True)
        given = [file.path for file in resolution.caches.files(resolution.build)]
        if len(given) != 1:
            raise InputError(f"{path}: tree takes one program, library or extension module")
        entry = next(entry for entry in resolution.entries if entry.path == given[0])
        return tree_for_user(tree_of(entry), opened)


def why(symbol: str, *paths: str | os.PathLike[str], **options: Any) -> tuple[SymbolStory, ...]:
    """Who needs and who defines each match: mangled, demangled, or a part of either."""
    if not symbol.strip() or not paths:
        raise InputError("why takes a symbol, and at least one path")
    with ExitStack() as stack:
        resolutions, builds = _resolutions(
            [os.fspath(p) for p in paths], Options.of(**options), stack
        )
        found = tuple(symbol_reports(resolutions, SymbolQuery(symbol.strip())))
        if not found and (gap := next((why for each in resolutions for why in unread(each)), None)):
            raise InputError(f"no file that could be read has a symbol like {symbol}, but {gap}")
    return stories_for_user(found, builds)


def _resolutions(
    paths: list[str], options: Options, stack: ExitStack, program: bool = False
) -> tuple[list[Resolution], list[Opened]]:
    validate(options)
    host, *others = hosts_for(options, paths)
    if others:
        raise InputError("--host: give one profile here")
    caches = target_caches(options, host)
    opened = [stack.enter_context(open_build(path, options, caches, host)) for path in paths]
    builds = [part for each in opened for part in (each.program() if program else each.parts())]
    return [resolve(each.build, each.target(host, options)) for each in builds], builds
