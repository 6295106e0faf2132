"""Judges the records of trials, and counts the outcomes."""

import json
import re
from collections import Counter
from itertools import groupby
from pathlib import Path

from benchmarks.harness import print_table

FAILING = ("error", "warning", "silent failure")
WORKING = ("pass", "doubt", "caught break", "false error")
DISAGREEMENTS = ("silent failure", "false error", "no report")
ABI_BREAKS = ("undefined-symbol", "missing-version")


def outcome(trial):
    """One of FAILING or WORKING, or why the trial is neither."""
    if trial["trouble"]:
        return "no report"
    if trial["kind"] == "whole":
        return "false error" if trial["unconfirmed"] else "pass"
    if not trial["error"]:
        return _outcome_of_working(trial)
    if trial["kind"] == "intact" and not trial["refusals"]:
        return "unusable"  # As where a package's Python code asks for a GPU.
    if _new(trial, "errors"):
        return "error"
    return "warning" if _new(trial, "warnings") else "silent failure"


def _outcome_of_working(trial):
    if not trial["errors"]:
        return "doubt" if any(f["details"].get("undecided") for f in trial["warnings"]) else "pass"
    # An ABI break is an error even where the package catches it, as xformers does.
    refused = " ".join(trial["refusals"])
    real = (f["rule"] in ABI_BREAKS and Path(f["file"]).name in refused for f in trial["errors"])
    return "caught break" if all(real) else "false error"


def names_the_packages(trial):
    """Whether one finding's message and fix name every package of a swap."""
    for finding in _new(trial, "errors") + _new(trial, "warnings"):
        text = f"{finding['message']} {finding['fix']}".lower().replace("_", "-")
        if set(trial["packages"]) <= set(re.findall(r"[a-z0-9]+(?:-[a-z][a-z0-9]*)*", text)):
            return True
    return False


def describe(trial):
    """A line for the log, with the evidence where the two opinions differ."""
    verdict = outcome(trial)
    lines = [f"{verdict}: {trial['module'] or 'everything'}, {trial['state']}"]
    if verdict not in ("pass", "error"):
        findings = trial.get("unconfirmed") or trial["errors"] or _new(trial, "warnings")
        lines += [trial.get("error"), trial["trouble"], *(each["message"] for each in findings[:3])]
    return "\n    ".join(f"{json.dumps(line)[1:-1]:.300}" for line in lines if line)


def print_tables(trials):
    for lot, group in groupby(trials, key=lambda trial: trial["lot"]):
        records = list(group)
        imports = [each for each in records if each["kind"] != "whole"]
        mapped = {name for each in imports for name in each["distributions"]}
        modules = {each["module"] for each in imports}
        print(f"\nLot {lot}: {len(modules)} modules, which map {len(mapped)} distributions\n")
        _print_imports(imports)
        _print_whole([each for each in records if each["kind"] == "whole"])
        pairs = [each for each in imports if len(each.get("packages", ())) == 2 and each["error"]]
        if pairs:
            named = sum(map(names_the_packages, pairs))
            print(f"Of {len(pairs)} failing pairs, {named} get a finding that names both.\n")


def _print_imports(trials):
    columns = (*FAILING, *WORKING, "unusable", "no report")
    kinds = dict.fromkeys(each["kind"] for each in trials)
    groups = {kind: [each for each in trials if each["kind"] == kind] for kind in kinds}
    counts = {
        name: Counter(map(outcome, each)) for name, each in (groups | {"all": trials}).items()
    }
    print_table(
        ("State", *columns),
        [(name, *(count[column] for column in columns)) for name, count in counts.items()],
    )


def _print_whole(trials):
    header = ("Errors", "Unconfirmed", "Warnings", "CPU s", "Files removed", "Named by an error")
    rows = [
        (
            each["environment"],
            *(len(each[key]) for key in ("errors", "unconfirmed", "warnings")),
            each["seconds"],
            each["removed"],
            each["removed"] - len(each["unnamed"]),
        )
        for each in trials
    ]
    if rows:
        print_table(("Whole environment", *header), rows)


def _new(trial, severity):
    """What the intact environment gets too says nothing of a break."""
    return [each for each in trial[severity] if each["message"] not in trial.get("known", ())]
