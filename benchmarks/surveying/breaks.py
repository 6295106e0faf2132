"""Breaks environments. A break is undone by renaming, and yields variables."""

import os
import random
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.surveying import installs


def victims(module, candidates, draws):
    """Some of the files that an import maps, the same on every run."""
    return random.Random(module).sample(sorted(candidates), len(candidates))[:draws]


def names_of(path):
    """Its own, and those of the links to it."""
    return [each.name for each in path.parent.iterdir() if each.resolve() == path]


@contextmanager
def removed(folder, paths):
    with ExitStack() as moves:
        for path in paths:
            moves.enter_context(_moved(path, _attic(folder) / path.relative_to(folder)))
        yield {}


@contextmanager
def swapped(folder, requirements):
    """With other versions of some packages, as an install without dependencies leaves them."""
    top, installed = installs.top_of(folder), installs.distributions(installs.top_of(folder))
    with ExitStack() as moves:
        for requirement in requirements:
            staged, name = installs.staged(folder, requirement), installs.name_of(requirement)
            old, new = installed.get(name), installs.distributions(staged)[name]
            if old and old.version == new.version:
                continue
            for path in {*(old.files if old else ()), *new.files}:
                if os.path.lexists(top / path):
                    attic = _attic(folder) / name
                    moves.enter_context(_moved(top / path, attic / path))
            for path in new.files:
                if os.path.lexists(staged / path):
                    moves.enter_context(_moved(staged / path, top / path))
        yield {}


@contextmanager
def shadowed(folder, requirements):
    """With other versions of some packages' libraries on LD_LIBRARY_PATH."""
    stages = [installs.staged(folder, requirement) for requirement in requirements]
    folders = {str(path.parent) for stage in stages for path in stage.rglob("lib*.so*")}
    yield {"LD_LIBRARY_PATH": ":".join(sorted(folders))}


@contextmanager
def _moved(source, target):
    _rename(source, target)
    try:
        yield
    finally:
        _rename(target, source)


def _rename(source, target):
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.rename(source, target)
    # An empty folder would still be an installed distribution, or a namespace package.
    for parent in Path(source).parents:
        try:
            parent.rmdir()
        except OSError:
            break


def _attic(folder):
    return installs.spare_of(folder) / "attic"
