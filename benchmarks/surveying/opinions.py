"""The two opinions on an environment: a real import's, and gpuprobe's."""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import GPUPROBE
from tests.support.environments import python_of, site_packages

WITNESS = Path(__file__).with_name("witness.py")
TIMEOUT = 900


class Import(NamedTuple):
    error: str
    """Empty where it succeeded."""
    refusals: list
    """The loader's messages, caught or not."""
    mapped: list
    seconds: float
    """Of CPU time."""


class Check(NamedTuple):
    errors: list
    warnings: list
    seconds: float


def really_import(folder, names, variables):
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        done = _run([python_of(folder), WITNESS, report, *names], variables, cwd=scratch)
        if report.exists():
            return Import(**json.loads(report.read_text()), seconds=done.seconds)
    # The loader ends the process itself where a lazily bound call is missing.
    death = f"exit status {done.returncode}: {done.stderr[-300:]}"
    return Import(death, [death], [], done.seconds)


def check(folder, module, variables):
    """Of the whole environment where `module` is None."""
    scope = ["--import", module] if module else []
    done = _run([GPUPROBE, "check", folder, *scope, "--format", "json"], variables)
    if done.returncode == 2 and f"--import {module}: no such module" in done.stderr:
        refusal = {"message": done.stderr.strip(), "file": module, "details": {}}
        return Check([refusal], [], done.seconds)
    if done.returncode not in (0, 1) or not done.stdout:
        sys.exit(f"{done.args} exited with {done.returncode}:\n{done.stderr}")
    findings = json.loads(done.stdout)["findings"]
    graded = ([f for f in findings if f["severity"] == each] for each in ("error", "warning"))
    return Check(*graded, done.seconds)


def is_confirmed(folder, finding, variables):
    """Whether the real loader refuses what a finding blames, after the imports that it names."""
    chain = finding["details"].get("chain", [])
    names = [step.removeprefix("import ") for step in chain if step.startswith("import ")][:1]
    entry = next((step for step in chain if not step.startswith("import ")), finding["file"])
    places = (site_packages(folder) / entry, folder / entry)
    path = next((each for each in places if each.exists()), places[0])
    if path.parent.name == "bin":
        said = _run([path, "--version"], variables).stderr
        return bool(re.search("error while loading|symbol lookup error|version .* not found", said))
    outcome = really_import(folder, [*names, str(path)], variables)
    if outcome.error and not outcome.refusals:  # The import fails before it gets to the file.
        outcome = really_import(folder, [str(path)], variables)
    return bool(outcome.error and (outcome.refusals or not path.exists()))


def _run(command, variables, cwd=None):
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    before = _cpu_seconds()
    done = subprocess.run(
        command,
        env=inherited | variables,
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=TIMEOUT,
    )
    done.seconds = _cpu_seconds() - before
    return done


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
