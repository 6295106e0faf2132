"""What fails nothing: files that nothing loads, and closure-bloat."""

from __future__ import annotations

from gpuprobe.checks.wording import name_of
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.nix_store import without_hash
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import KeptAlive, UnusedFailures

_SHOWN = 3


def kept_alive(problem: KeptAlive) -> Finding:
    name = without_hash(problem.store_path)
    return Finding(
        Rule.CLOSURE_BLOAT,
        Severity.NOTE,
        problem.files[0],
        name,
        f"its RUNPATH names {problem.store_path}, which keeps {name} in the run-time closure",
        "drop that entry (patchelf --shrink-rpath), and add the path to disallowedReferences",
        {"files": list(problem.files), "store_path": problem.store_path},
    )


def unused_failures(problem: UnusedFailures) -> Finding:
    path, rule, subject, _ = problem.failures[0]
    count = len(problem.failures)
    files = f"{count} files" if count > 1 else "a file"
    summary = (
        f"{files}{f' in {problem.package}' if problem.package else ''} that nothing is known to "
        "load would not load"
    )
    lines = [f"{name_of(each[0])} {each[3]}" for each in problem.failures]
    evidence = [("unused", summary), *(("", line) for line in lines[:_SHOWN])]
    return Finding(
        Rule(rule),
        Severity.NOTE,
        path,
        subject,
        f"{summary}: {some(lines, 1)}",
        "nothing, unless you use one: gpuprobe check FILE says more",
        {
            "files": [each[0] for each in problem.failures],
            "unused": [
                dict(zip(("file", "rule", "subject", "problem"), map(str, each), strict=True))
                for each in problem.failures
            ],
        },
        (*evidence, *([("", f"and {count - _SHOWN} more")] if count > _SHOWN else [])),
    )
