"""Reads a scenario, builds one of its twins, and runs gpuprobe or the real thing on it."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).parent
TWINS = ("broken", "healthy")
_REPLACED = ("LD_LIBRARY_PATH", "LD_PRELOAD", "LD_BIND_NOW", "PYTHONPATH")


def names():
    return sorted(path.parent.name for path in ROOT.glob("*/scenario.toml"))


def read(name, kind):
    """One twin of a scenario: the file's top-level keys, and over them the twin's own table."""
    settings = tomllib.loads((ROOT / name / "scenario.toml").read_text())
    tables = {each: settings.pop(each, {}) for each in TWINS}
    return Twin(name, kind, **{**settings, **tables[kind]})


@dataclass(frozen=True)
class Twin:
    name: str
    kind: str
    summary: str
    programs: list[str] = field(default_factory=list)
    environment: str | None = None
    variables: dict[str, str] = field(default_factory=dict)
    gpuprobe: str = "check site"
    findings: list[dict] = field(default_factory=list)
    real: str | None = None
    says: str | None = None
    unconfirmed: str | None = None
    steps: list[str] = field(default_factory=list)
    untried: str | None = None

    def build(self, folder, tools=None, script="build.sh"):
        """Fills a new folder. `tools` is the folder of the scenario's `environment`."""
        source = ROOT / self.name
        if (source / "files").is_dir():
            shutil.copytree(source / "files", folder)
        else:
            folder.mkdir(parents=True)
        variables = {
            **_inherited(folder, tools),
            "TWIN": self.kind,
            "SOURCE": source,
            "COMMON": ROOT / "common",
            "SUFFIX": sysconfig.get_config_var("EXT_SUFFIX"),
        }
        line = f'set -euo pipefail; source "$COMMON/functions.sh"; source "$SOURCE/{script}"'
        subprocess.run(["bash", "-c", line], cwd=folder, env=variables, check=True)

    def run_gpuprobe(self, folder, *flags, tools=None, **options):
        command = [sys.executable, "-P", "-m", "gpuprobe", *shlex.split(self.gpuprobe), *flags]
        return subprocess.run(command, cwd=folder, env=self._variables(folder, tools), **options)

    def run_real(self, folder, tools=None):
        """What the real command prints as it fails, with its signal; "" where it succeeds."""
        done = subprocess.run(
            ["bash", "-c", self.real],
            cwd=folder,
            env={"PYTHONPATH": folder / "site", **self._variables(folder, tools)},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=300,
        )
        if done.returncode < 0:
            return f"{done.stdout}killed by {signal.Signals(-done.returncode).name}\n"
        return (done.stdout or f"status {done.returncode}\n") if done.returncode else ""

    def _variables(self, folder, tools):
        own = {name: text.replace("$HERE", str(folder)) for name, text in self.variables.items()}
        return {**_inherited(folder, tools), **own}


def _inherited(folder, tools):
    variables = {name: value for name, value in os.environ.items() if name not in _REPLACED}
    return {**variables, "HERE": folder, "PYTHON": sys.executable, "TOOLS": tools or ""}
