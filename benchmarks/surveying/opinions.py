"""The two opinions on an environment: a real import's, and gpuprobe's."""

import functools
import importlib
import json
import os
import pkgutil
import re
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import gpuprobe.cli
from benchmarks.surveying.installs import spare_of
from tests.support.environments import python_of, site_packages

WITNESS = Path(__file__).with_name("witness.py")
# Some packages report to their makers as they are imported.
OFFLINE = ("unshare", "--net", "--map-root-user")
TIMEOUT = 900


class Import(NamedTuple):
    """What really happened."""

    error: str
    """Empty where it succeeded."""
    refusals: list
    """The loader's messages, caught or not."""
    mapped: list
    seconds: float
    """Of CPU time."""


class Check(NamedTuple):
    """What gpuprobe said."""

    errors: list
    warnings: list
    trouble: str
    """Why there is no report."""
    seconds: float


def really_import(folder, names, variables):
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        # Bytecode inside the environment would outlast a swap, and keep its folders importable.
        own = {"HOME": scratch, "PYTHONPYCACHEPREFIX": str(spare_of(folder) / "bytecode")}
        done = _run([python_of(folder), WITNESS, report, *names], variables | own, cwd=scratch)
        if report.exists():
            return Import(**json.loads(report.read_text()), seconds=done.seconds)
    # The loader ends the process itself where a lazily bound call is missing.
    death = f"exit status {done.returncode}: {done.stderr[-300:]}"
    return Import(death, [death], [], done.seconds)


def check(folder, module, variables):
    """Of the whole environment where `module` is None."""
    scope = ["--import", module] if module else []
    done = _gpuprobe(["check", str(folder), *scope, "--format", "json"], variables)
    if done.returncode == 2 and f"--import {module}: no such module" in done.stderr:
        refusal = {
            "message": done.stderr.strip(),
            "fix": "",
            "file": module,
            "details": {},
            "rule": "",
        }
        return Check([refusal], [], "", done.seconds)
    if done.returncode not in (0, 1) or not done.stdout:
        return Check([], [], f"exit status {done.returncode}: {done.stderr}", done.seconds)
    findings = json.loads(done.stdout)["findings"]
    graded = ([f for f in findings if f["severity"] == each] for each in ("error", "warning"))
    return Check(*graded, "", done.seconds)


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


def _gpuprobe(arguments, variables):
    """The command line in a forked process, which spares each check Python's start."""
    _import_gpuprobe()
    before = _cpu_seconds()
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        sys.stdout.flush()
        if not (child := os.fork()):
            status = 2
            try:
                signal.alarm(TIMEOUT)
                os.dup2(out.fileno(), 1)
                os.dup2(err.fileno(), 2)
                os.environ.update(variables)
                sys.argv[1:] = arguments
                status = gpuprobe.cli.run()
                sys.stdout.flush()
            finally:
                os._exit(status)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        out.seek(0)
        err.seek(0)
        done = subprocess.CompletedProcess(arguments, status, out.read(), err.read())
    done.seconds = _cpu_seconds() - before
    return done


@functools.cache
def _import_gpuprobe():
    for module in pkgutil.walk_packages(gpuprobe.__path__, "gpuprobe."):
        importlib.import_module(module.name)


def _run(command, variables, cwd=None):
    inherited = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    before = _cpu_seconds()
    done = subprocess.run(
        [*OFFLINE, *command],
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
