"""Applies each load of native code to the modelled process, and records the attempt."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from gpuprobe.model.importance import Unseen
from gpuprobe.pyimport.budget import STEPS_PER_LOAD
from gpuprobe.pyimport.context import Context
from gpuprobe.pyimport.effects import RTLD_GLOBAL, RTLD_NOW
from gpuprobe.pyimport.raising import Kind, Thrown
from gpuprobe.pyimport.trace import Attempt
from gpuprobe.pyimport.values import Value, made_from, words_of


class Stopped(Exception):
    """The trace has shown what was asked."""


def open_library(at: Context, name: Value, mode: Value) -> None:
    """`dlopen`, of a name and with a mode that may be unknown."""
    mode = mode if type(mode) is int else RTLD_GLOBAL
    if type(name) is str and name.startswith("./"):
        name = made_from([name])  # The source may have changed the working directory.
    if type(name) is str and name and "\0" not in name:
        load_any(at, [os.path.normpath(name) if "/" in name else name], False, mode)
        return
    if name is None or name == "":  # The program itself.
        return
    words = words_of(name)
    at.lapse(Unseen.OPEN, "opens a library whose name gpuprobe cannot work out", words)
    if named := _named_libraries(at, words):
        load_any(at, named, False, mode)
    else:
        # A search of sys.path ends in another package: torch's, in NVIDIA's wheels.
        paths = (word for word in words if word[:1] == "/" and ".so" in word)
        found = [path for path in paths if at.state.effects.finder.fs.is_file(path)]
        if len(words) == 1 and words[0].endswith(".so*") and words[0].count("*") == 1:
            system = at.state.effects.system_library(at.state.trace.process, f"{words[0][:-1]}.*")
            found += [system] if system else []  # As `find_library` names it.
        load_any(at, found[:1], False, mode, guess=True)


def import_extension(at: Context, words: Iterable[str], name: str | None = None) -> bool:
    """Import a file that one of these strings may name, if there is one."""
    paths = _named_libraries(at, words)
    load_any(at, paths, True, at.state.flags, name=name)
    return bool(paths)


def _named_libraries(at: Context, words: Iterable[str]) -> list[str]:
    """Of the package whose code this is, or else of the one being imported."""
    for module in (at.frame.module, at.execution.module):
        site = module.path.rsplit("/", module.name.count(".") + 1 + bool(module.folders))[0]
        if module.path and (found := at.state.effects.libraries(words, site, module.top)):
            return found
    return []


def load_any(
    at: Context,
    paths: list[str],
    imported: bool,
    mode: int,
    guess: bool = False,
    name: str | None = None,
) -> None:
    """With several paths, the source loads some of them, and it is not known which. `name` is
    the module's, where it is not taken from the file's: empty if it is not known."""
    state, trace, execution = at.state, at.state.trace, at.execution
    kind = Kind.IMPORT if imported else Kind.OPEN
    if imported and paths == [execution.module.path] and paths[0] in state.effects.finder.gone:
        kind = Kind.ABSENT
    guarded, exact = kind in at.caught, len(paths) == 1 and not guess
    # An extension module has no statements: its load is its importer's.
    compiled = execution.module.path.endswith(".so")
    failed = []
    messages: tuple[str, ...] = ()
    for path in paths:
        state.budget.spend(STEPS_PER_LOAD)
        opened = state.effects.dlopen(trace.process, path, imported if name is None else name, mode)
        after, opened = opened.process, state.broken.get(path, opened)
        attempt = Attempt(
            opened.path,
            opened.load,
            trace.process,
            execution.module,
            execution.importer if compiled else execution.module,
            execution.chain,
            imported,
            sure=False,
            direct=exact and (execution.direct if compiled else at.direct),
            fatal=not guarded or not (at.may_swallow or opened.refused),
            place=at.place,
            earlier=len(trace.lapses),
            conditional=exact and not imported and at.pending is not None and not opened.refused,
        )
        messages = opened.messages if len(paths) == 1 else ()
        if kind is Kind.ABSENT:
            messages = (f"No module named {execution.module.name!r}",)
        trace.attempts.append(attempt)
        failed += [attempt] * opened.refused
        if not opened.refused or (not guarded and len(paths) == 1):
            trace.process = after
            state.broken.update({path: opened} if opened.refused else {})
        if exact:
            at.when_sure(path, partial(setattr, attempt, "sure", True))
        if not imported and opened.lacks_driver:
            at.may_raise(Kind.OPEN)  # As a test for the driver does on a host without one.
        if state.enough and state.enough(trace):
            raise Stopped
    if paths and len(failed) == len(paths) and not guess:
        for attempt in failed:
            at.when_sure(attempt.path, partial(setattr, attempt, "sure", True))
        # With nothing to catch it, it still ends a branch that only may have been taken.
        if guarded or at.undecided:
            raise Thrown(kind, failed, messages)
        _blame_gone_files(at, failed)


def _blame_gone_files(at: Context, failed: list[Attempt]) -> None:
    """The system's library is only a fallback where the package's own was tried first."""
    gone = [each for each in at.execution.swallowed if each.path in at.state.effects.finder.gone]
    if gone and at.sure and not any("/" in each.path for each in failed):
        for each in (*gone, *failed):
            each.fatal = each in gone


def probed_missing_files(at: Context) -> list[Attempt]:
    """A module that raises after looking for a file that is gone, or for a library that the
    host lacks, fails for want of it."""
    attempts, gone = at.state.trace.attempts, at.state.effects.finder.gone
    start = len(attempts)
    if at.sure and gone:  # The source of a compiled module may refuse to stand in for it.
        stem = at.execution.module.path.removesuffix(".py")
        twins = (stem + each for each in at.state.effects.finder.suffixes)
        at.state.probed.update(each for each in twins if each in gone)
    for asked in sorted(at.state.probed) if at.sure and gone else ():
        paths = fnmatch.filter(gone, asked) if "*" in asked else [asked]
        if paths and paths[0] in gone:
            at.state.probed.remove(asked)
            with suppress(Thrown):
                load_any(at, paths[:1], False, RTLD_NOW)
    if at.sure and len(attempts) == start and at.execution.unfound:
        with suppress(Thrown):
            load_any(at, [f"lib{at.execution.unfound[0]}.so"], False, RTLD_NOW)
        at.execution.unfound.clear()
    for attempt in attempts[start:]:
        attempt.fatal = False  # That depends on what catches the module's own exception.
    return attempts[start:]
