"""Breaks real environments as the survey does, sources the script of `gpuprobe fix` once, and
imports again.

The method is in docs/fix.md. The exit status is 1 where fewer than nine in ten are mended, or
where a plan of verified steps does not work.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import machine, print_table
from benchmarks.surveying import breaks, installs, opinions
from tests.support.environments import Recipe, create

RECIPES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
# The scripts call uv, which is installed beside this interpreter.
TOOLS = {"PATH": f"{os.environ['PATH']}:{Path(sys.executable).parent}", "PIP_COMPILE": "false"}


class Outcome(NamedTuple):
    installer: str
    state: str
    module: str
    steps: int
    verified: int
    strict: bool
    works: bool


def install(folder, recipe):
    packages = recipe["packages"]
    if recipe["installer"] != "pip":
        installs.install(folder, {"conda" if recipe["installer"] == "conda" else "pip": packages})
    elif not folder.exists():
        create(folder, Recipe(pip=("--no-compile", *packages)))


def breaks_of(folder, recipe, draw):
    """Each one's name, its module, and the context in which it holds."""
    taken = set()
    for at, module in enumerate(recipe["modules"]):
        real = opinions.really_import(folder, [module], {})
        assert not real.error, real.error
        own = {p for p in real.mapped if p.startswith(f"{folder}/") and "/lib-dynload/" not in p}
        victims = breaks.victims(module, own - taken, len(own))
        taken |= own
        path = Path(victims[draw % len(victims)])
        yield f"without {path.name}", module, breaks.removed(folder, [path])
        if at % 3 == draw % 3:
            path = Path(victims[(draw + 1) % len(victims)])
            yield f"half of {path.name}", module, cut_short(folder, path)
    for kind, breaking in (("swap", breaks.swapped), ("shadow", breaks.shadowed)):
        for requirement, module in recipe.get(kind, {}).items():
            yield f"{kind} {requirement}", module, breaking(folder, [requirement])


@contextmanager
def cut_short(folder, path):
    data = path.read_bytes()
    with breaks.removed(folder, [path]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data[: len(data) // 2])
        yield {}


@contextmanager
def kept_broken(folder, breaking):
    """A copy takes the environment's place, since a repair cannot be undone by renaming."""
    broken, intact = (folder.with_name(f"{folder.name}.{each}") for each in ("broken", "intact"))
    with breaking as variables:
        subprocess.run(["cp", "-al", folder, broken], check=True)
    folder.rename(intact)
    broken.rename(folder)
    try:
        yield variables
    finally:
        shutil.rmtree(folder)
        intact.rename(folder)


def repair(folder, variables):
    """The steps, whether they took the --strict that an empty plan points to, the LD_LIBRARY_PATH
    that the script leaves, and its log."""
    options = {"env": os.environ | TOOLS | variables, "capture_output": True, "text": True}
    command = [sys.executable, "-P", "-m", "gpuprobe", "fix", folder, "--format", "sh"]
    script = subprocess.run(command, **options).stdout
    if strict := "# 1. " not in script and "--strict adds steps" in script:
        script = subprocess.run([*command, "--strict"], **options).stdout
    steps = re.findall(r"(?m)^# \d+\. (verified|unverified).*\n(.*)", script)
    report = '\nprintf "\\n%s" "$LD_LIBRARY_PATH"'
    done = subprocess.run(["sh", "-c", script + report], stdin=subprocess.DEVNULL, **options)
    left = {"LD_LIBRARY_PATH": done.stdout.rpartition("\n")[2]}
    return steps, strict, left, script + done.stderr[-600:]


def trials(folder, recipe, draw):
    for state, module, breaking in breaks_of(folder, recipe, draw):
        with kept_broken(folder, breaking) as variables:
            if not opinions.really_import(folder, [module], variables).error:
                print(f"  {module}, {state}: still imports, and is not counted", flush=True)
                continue
            steps, strict, variables, log = repair(folder, variables)
            error = opinions.really_import(folder, [module], variables).error
        print(f"{'!' if error else ' '} {module}, {state}: {error or 'mended':.300}", flush=True)
        print(log if error else "".join(f"      {line}\n" for _, line in steps), end="", flush=True)
        verified = sum(mark == "verified" for mark, _ in steps)
        yield Outcome(recipe["installer"], state, module, len(steps), verified, strict, not error)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ENVIRONMENT", help=", ".join(RECIPES))
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep and reuse them here")
    parser.add_argument("--draw", type=int, default=0, help="another number takes other files")
    arguments, outcomes = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.names or RECIPES:
            print(name, flush=True)
            folder = Path(arguments.keep or scratch).resolve() / name
            install(folder, RECIPES[name])
            outcomes += trials(folder, RECIPES[name], arguments.draw)
    print(f"\n{machine()}\n")
    groups = {o.installer: [e for e in outcomes if e.installer == o.installer] for o in outcomes}
    rows = [
        (name, len(group), *(sum(getattr(o, f) for o in group) for f in Outcome._fields[:2:-1]))
        for name, group in (groups | {"all": outcomes}).items()
    ]
    print_table(
        ("Installer", "Breaks", "Work in one round", "With --strict", "Verified steps", "Steps"),
        rows,
    )
    belied = any(0 < each.steps == each.verified and not each.works for each in outcomes)
    return belied or sum(each.works for each in outcomes) < 0.9 * len(outcomes)


if __name__ == "__main__":
    sys.exit(main())
