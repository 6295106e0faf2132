"""Holds `gpuprobe check` against real imports of real packages, intact and then broken.

The method is in docs/survey.md. The exit status is 1 where the two disagree.
"""

import argparse
import shutil
import signal
import statistics
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

from benchmarks.harness import machine, print_table
from benchmarks.surveying import breaks, opinions

RECIPES = tomllib.loads(Path(__file__).with_name("surveying").joinpath("recipes.toml").read_text())
MOST_WARNINGS = 10


class Survey:
    """Of one environment."""

    def __init__(self, folder, recipe):
        self.folder, self.recipe = folder, recipe
        self.healthy, self.seconds, self.disagreements = {}, {}, []
        self.counts = Counter()

    def intact(self):
        for module in self.recipe["modules"]:
            # The first import compiles bytecode, and the second is timed.
            for _ in range(2):
                real = self.healthy[module] = opinions.really_import(self.folder, [module], {})
            self._log("intact", module, real)
            found = self._judge("intact", module, {}, fails=bool(real.error and real.refusals))
            if not real.error:
                self.seconds[module] = (found.seconds, real.seconds)
        fails = any(each.error and each.refusals for each in self.healthy.values())
        whole = self._judge("intact", None, {}, fails)
        together = opinions.really_import(self.folder, list(self.seconds), {})
        self.seconds[None] = (whole.seconds, together.seconds)
        self.counts["warnings"] = len(whole.warnings)
        if len(whole.warnings) > MOST_WARNINGS:
            self._disagree("intact", None, "too many warnings", len(whole.warnings))

    def broken(self, lots):
        for lot in lots:
            self._removals(lot)
        for kind, breaking in (("swap", breaks.swapped), ("shadow", breaks.shadowed)):
            for requirement, module in self.recipe.get(kind, {}).items():
                change = breaking(self.folder, requirement)
                self._break(f"{kind} {requirement}", change, module, [module, None])

    def _removals(self, lot):
        taken, fatal, survived = set(), [], []
        for module, real in self.healthy.items():
            # The interpreter's own files, and those of the modules before it, are spared.
            own = {path for path in real.mapped if path.startswith(f"{self.folder}/")}
            fresh = {path for path in own - taken if "/lib-dynload/" not in path}
            taken |= own
            if fresh and not real.error:
                path = Path(breaks.victim(module, lot, fresh))
                removal = breaks.removed(self.folder, [path])
                fails = self._break(f"without {path.name}", removal, module, [module])
                (fatal if fails else survived).append(path)
        self._without_all(fatal, survived)

    def _without_all(self, fatal, survived):
        """The whole environment is checked once for each kind of removal, with all of that kind."""
        names = {path: breaks.names_of(path) for path in fatal}
        with breaks.removed(self.folder, fatal):
            told = str(self._judge("without every needed file", None, {}, bool(fatal)).errors)
        for path in fatal:
            if not any(name in told for name in names[path]):
                self._disagree(f"without {path.name}", None, "missed failure", "no error names it")
        if survived:
            with breaks.removed(self.folder, survived):
                self._judge("without every other file", None, {}, fails=False)

    def _break(self, state, breaking, module, scopes):
        with breaking as variables:
            real = opinions.really_import(self.folder, [module], variables)
            self._log(state, module, real)
            refused = bool(set(real.refusals) - set(self.healthy[module].refusals))
            fails = bool(real.error) and (refused or state.startswith("without"))
            kind = "caught" if refused else "fails in Python" if real.error else "harmless"
            self.counts["fails to load" if fails else kind] += 1
            for scope in scopes:
                found = self._judge(state, scope, variables, fails)
                if refused and not fails and not (found.errors or found.warnings):
                    self._disagree(state, scope, "silent on a caught failure", real.refusals[-1])
        return fails

    def _judge(self, state, module, variables, fails):
        found = opinions.check(self.folder, module, variables)
        counts = f"{len(found.errors)} errors, {len(found.warnings)} warnings"
        print(f"    {module or 'everything'}: {counts}, {found.seconds:.2f} s", flush=True)
        if fails and not found.errors:
            self._disagree(state, module, "missed failure", [f["message"] for f in found.warnings])
        for finding in () if fails else found.errors:
            if state == "intact" or not opinions.is_confirmed(self.folder, finding, variables):
                self._disagree(state, module, "false error", finding["message"])
        return found

    def _log(self, state, module, real):
        outcome = " ".join(real.error.split()) or "imports"
        print(f"  {module}, {state}: {outcome:.200}, {real.seconds:.2f} s", flush=True)

    def _disagree(self, state, module, kind, detail):
        self.disagreements.append((self.folder.name, state, module or "everything", kind))
        print(f"! {module or 'everything'}, {state}: {kind}: {detail!s:.600}", flush=True)


def _survey(name, home, keep, lots):
    print(name, flush=True)
    survey = Survey(home / name, RECIPES[name])
    if not survey.folder.exists():
        breaks.install(survey.folder, survey.recipe)
    survey.intact()
    survey.broken(lots)
    for folder in () if keep else home.glob(f"{name}*"):
        shutil.rmtree(folder)
    return survey


def _print_tables(surveys):
    print(f"\n{machine()}\n")
    kinds = ("fails to load", "caught", "fails in Python", "harmless")
    print_table(
        ("Environment", "Modules", "Warnings", *(f"Breaks: {k}" for k in kinds), "Disagreements"),
        [
            (
                each.folder.name,
                len(each.healthy),
                *(each.counts[kind] for kind in ("warnings", *kinds)),
                len(each.disagreements),
            )
            for each in surveys
        ],
    )
    rows = []
    for each in surveys:
        *ratios, _ = (check / real for check, real in each.seconds.values())
        quicker = f"{sum(ratio < 1 for ratio in ratios)} of {len(ratios)}"
        rows.append((each.folder.name, *each.seconds[None], statistics.median(ratios), quicker))
    timed = ("Whole check, s", "All imports, s", "--import / import, median", "--import quicker")
    print_table(("Environment", *timed), rows)
    if disagreements := [row for each in surveys for row in each.disagreements]:
        print_table(("Environment", "State", "Checked", "Disagreement"), disagreements)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="ENVIRONMENT", help=", ".join(RECIPES))
    parser.add_argument("--keep", metavar="DIR", type=Path, help="keep and reuse them here")
    parser.add_argument(
        "--lots", metavar="N", type=int, nargs="+", default=[0], help="each draws files to remove"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(RECIPES):
        parser.error(f"no such environment: {', '.join(sorted(unknown))}")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that a break is undone.
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(arguments.keep or scratch).resolve()
        names, lots = arguments.names or RECIPES, arguments.lots
        surveys = [_survey(name, home, arguments.keep, lots) for name in names]
    _print_tables(surveys)
    return any(each.disagreements for each in surveys)


if __name__ == "__main__":
    sys.exit(main())
