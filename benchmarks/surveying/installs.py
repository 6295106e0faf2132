"""Installs a recipe's environment, and reads who owns its files without gpuprobe's help."""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
from typing import NamedTuple

from packaging.utils import canonicalize_name

from tests.support.environments import python_of, site_packages
from tests.support.programs import require

UV = (sys.executable, "-m", "uv", "--quiet")


class Distribution(NamedTuple):
    """One installed package."""

    version: str
    files: list


def install(folder, recipe):
    """Does nothing where an earlier run installed the same."""
    stamp = spare_of(folder) / "recipe.json"
    wanted = json.dumps([recipe.get(key) for key in ("conda", "python", "pip", "bare")])
    if stamp.exists() and stamp.read_text() == wanted:
        return
    delete(folder)
    if "conda" in recipe:
        _conda(folder, *recipe["conda"])
    else:
        _run(*UV, "venv", "--python", recipe.get("python", "3.11"), folder)
    if "pip" in recipe:
        _pip(folder, *recipe["pip"])
    if "bare" in recipe:
        _pip(folder, "--no-deps", *recipe["bare"])
    stamp.parent.mkdir()
    stamp.write_text(wanted)


def delete(folder):
    for each in (folder, spare_of(folder)):
        shutil.rmtree(each, ignore_errors=True)


def staged(folder, requirement):
    """A folder that holds this one package, built for the environment's Python."""
    stage = spare_of(folder) / re.sub(r"\W", "-", requirement)
    if not stage.exists() and _is_conda(folder):
        _conda(stage, "--no-deps", requirement)
    elif not stage.exists():
        _pip(folder, "--no-deps", "--target", stage, requirement)
    return stage


def name_of(requirement):
    return canonicalize_name(re.split("[=<>]", requirement)[0])


def top_of(folder):
    """The folder that its packages' records count from."""
    return folder if _is_conda(folder) else site_packages(folder)


def spare_of(folder):
    """Where the survey keeps what belongs to an environment and must not be in it."""
    return folder.with_name(f"{folder.name}.spare")


def distributions(top):
    """By name, with the files that each one's own record lists under `top`."""
    found = {}
    for path in top.glob("conda-meta/*.json"):
        record = json.loads(path.read_text())
        files = [str(path.relative_to(top)), *record["files"]]
        found[canonicalize_name(record["name"])] = Distribution(record["version"], files)
    for path in top.glob("*.dist-info/RECORD"):
        name, _, version = path.parent.stem.rpartition("-")
        rows = csv.reader(path.read_text().splitlines())
        files = [row[0] for row in rows if row and not row[0].startswith("..")]
        found[canonicalize_name(name)] = Distribution(version, files)
    return found


def _is_conda(folder):
    return (folder / "conda-meta").is_dir()


def _pip(folder, *arguments):
    _run(*UV, "pip", "install", "--python", python_of(folder), "--no-build", *arguments)


def _conda(prefix, *requirements):
    channel = ("--override-channels", "--channel", "conda-forge")
    command = (require("micromamba"), "create", "--yes", "--no-pyc", "--prefix", prefix, *channel)
    # The solver offers CUDA builds only where it believes in a driver.
    _run(*command, *requirements, variables={"CONDA_OVERRIDE_CUDA": "12.9"})


def _run(*command, variables=()):
    environment = os.environ | dict(variables)
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        said = done.stdout[-2000:] + done.stderr
        raise InstallError(f"{' '.join(map(str, command))} failed:\n{said}")


class InstallError(Exception):
    """A package could not be installed."""
