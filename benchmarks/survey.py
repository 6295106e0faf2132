"""Holds `gpuprobe check` against real imports of real packages, intact and then broken.

The method is in docs/survey.md. The exit status is 1 where the two disagree.
"""

import argparse
import json
import signal
import sys
import tempfile
import tomllib
from pathlib import Path

from benchmarks.harness import machine
from benchmarks.surveying import installs, tally
from benchmarks.surveying.trials import Trials

LOTS = sorted(Path(__file__).with_name("surveying").glob("lots/*.toml"))
RECIPES = {
    name: recipe | {"lot": lot.stem}
    for lot in LOTS
    for name, recipe in tomllib.loads(lot.read_text()).items()
}


def _survey(name, home, arguments):
    print(name, flush=True)
    folder, recipe, trials = home / name, RECIPES[name], []
    installs.install(folder, recipe)
    draws = recipe.get("draws", 3) if arguments.draws is None else arguments.draws
    for trial in Trials(folder, recipe, blind=arguments.prepare).run(draws, arguments.module):
        trials.append(trial | {"lot": recipe["lot"], "environment": name})
        real = f"{trial['module']}, {trial['state']}: {trial.get('error') or 'imports'!r:.200}"
        print(f"  {real if arguments.prepare else tally.describe(trial)}", flush=True)
    if not arguments.keep:
        installs.delete(folder)
    if arguments.save and not arguments.prepare:
        arguments.save.mkdir(parents=True, exist_ok=True)
        (arguments.save / f"{name}.json").write_text(json.dumps(trials, indent=1))
    return trials


def _parse():
    parser = argparse.ArgumentParser(description=__doc__)
    lots = [lot.stem for lot in LOTS]
    add = parser.add_argument
    add("names", nargs="+", metavar="NAME", help=f"an environment, or a lot: {', '.join(lots)}")
    add("--keep", metavar="DIR", type=Path, help="keep and reuse the environments here")
    add("--save", metavar="DIR", type=Path, help="write each environment's trials here")
    add("--load", metavar="DIR", type=Path, help="count saved trials, and run nothing")
    add("--prepare", action="store_true", help="install and import, without gpuprobe")
    add("--draws", metavar="N", type=int, help="how many files to remove for each module")
    add("--module", action="append", help="try only this one; repeatable")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - {*RECIPES, *lots}:
        parser.error(f"no such environment or lot: {', '.join(sorted(unknown))}")
    return arguments


def main():
    arguments = _parse()
    names = [name for name, each in RECIPES.items() if {name, each["lot"]} & {*arguments.names}]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a break is undone.
    trials = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in names:
            if arguments.load:
                trials += json.loads((arguments.load / f"{name}.json").read_text())
            else:
                trials += _survey(name, Path(arguments.keep or scratch).resolve(), arguments)
    if arguments.prepare:
        return 0
    print(f"\n{machine()}")
    tally.print_tables(trials)
    return any(tally.outcome(trial) in tally.DISAGREEMENTS for trial in trials)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (installs.InstallError, FileNotFoundError) as error:
        sys.exit(str(error))
