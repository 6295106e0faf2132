"""Installs environments and breaks them. A break is undone by renaming, and yields variables."""

import csv
import json
import os
import random
import re
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.environments import python_of, site_packages
from tests.support.programs import require

PIP = ("-m", "pip", "install", "--no-cache-dir", "--no-compile", "--only-binary", ":all:")


def install(folder, recipe):
    if "conda" in recipe:
        _conda(folder, *recipe["conda"])
    else:
        _run(sys.executable, "-m", "venv", folder)
    if "pip" in recipe:
        _run(python_of(folder), *PIP, *recipe["pip"])


def victim(module, lot, candidates):
    """One of the files that an import maps. No later lot draws it while another is left."""
    order = random.Random(module).sample(sorted(candidates), len(candidates))
    return order[lot % len(order)]


def names_of(path):
    """Its own, and those of the links to it."""
    return [each.name for each in path.parent.iterdir() if each.resolve() == path]


@contextmanager
def removed(folder, paths):
    with ExitStack() as moves:
        for path in paths:
            moves.enter_context(_moved(path, _spare(folder) / "attic" / path.relative_to(folder)))
        yield {}


@contextmanager
def swapped(folder, requirement):
    """With another version of one package, as an install without dependencies leaves it."""
    staged, name = _staged(folder, requirement), re.split("[=<>]", requirement)[0]
    top = folder if _is_conda(folder) else site_packages(folder)
    with ExitStack() as moves:
        for path in _files_of(top, name):
            moves.enter_context(_moved(top / path, _spare(folder) / "attic" / path))
        for path in _files_of(staged, name):
            if os.path.lexists(top / path):
                moves.enter_context(_moved(top / path, _spare(folder) / "attic" / path))
            moves.enter_context(_moved(staged / path, top / path))
        yield {}


@contextmanager
def shadowed(folder, requirement):
    """With another version of one package's libraries on LD_LIBRARY_PATH."""
    folders = {str(path.parent) for path in _staged(folder, requirement).rglob("lib*.so*")}
    yield {"LD_LIBRARY_PATH": ":".join(sorted(folders))}


def _staged(folder, requirement):
    staged = _spare(folder) / re.sub(r"\W", "-", requirement)
    if not staged.exists() and _is_conda(folder):
        _conda(staged, "--no-deps", requirement)
    elif not staged.exists():
        _run(python_of(folder), *PIP, "--no-deps", "--target", staged, requirement)
    return staged


def _files_of(top, name):
    """What a package installed under `top`, by its own record."""
    paths = []
    for record in top.glob(f"conda-meta/{name}-[0-9]*.json"):
        paths += [str(record.relative_to(top)), *json.loads(record.read_text())["files"]]
    for record in top.glob(f"{name.replace('-', '_')}-*.dist-info/RECORD"):
        paths += [row[0] for row in csv.reader(record.read_text().splitlines())]
    return [path for path in paths if not path.startswith("..") and os.path.lexists(top / path)]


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
        if os.listdir(parent):
            break
        parent.rmdir()


def _spare(folder):
    return folder.with_name(f"{folder.name}.spare")


def _is_conda(folder):
    return (folder / "conda-meta").is_dir()


def _conda(prefix, *requirements):
    channel = ("--override-channels", "--channel", "conda-forge")
    command = (require("micromamba"), "create", "--yes", "--no-pyc", "--prefix", prefix, *channel)
    # The solver offers CUDA builds only where it believes in a driver.
    _run(*command, *requirements, variables={"CONDA_OVERRIDE_CUDA": "12.9"})


def _run(*command, variables=()):
    environment = os.environ | dict(variables)
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-2000:]}{done.stderr}")
