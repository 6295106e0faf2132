"""load-order."""

from __future__ import annotations

from gpuprobe.checks.wording import library_details, loaded, use_details, with_origin
from gpuprobe.elf.demangle import demangle
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.phrases import some
from gpuprobe.model.problems import LoadOrder


def load_order(problem: LoadOrder) -> Finding:
    use, first, second = problem.use, problem.first, problem.second
    lacks = some([demangle(each) for each in problem.lacks], 2) or "what it needs"
    winner = with_origin(problem.winner.path, problem.winner.origin)
    state = f"after {first}, {problem.soname} is already {winner}, which lacks {lacks}"
    when = (
        f"{problem.fixed_by} always takes that order"
        if problem.fixed_by
        else f"only when {first} comes first"
    )
    one_copy = f"make both use one {problem.soname}"
    fix = (
        f"import {second} before {first}; or {one_copy}"
        if problem.other_order_works
        else f"neither order works: {one_copy}, or keep them in separate processes"
    )
    return Finding(
        Rule.LOAD_ORDER,
        Severity.ERROR if problem.fixed_by and not use.spare else Severity.WARNING,
        use.file,
        problem.soname,
        f"{second} fails to load: {state}",
        fix,
        {
            **use_details(use),
            "failing_order": [first, second],
            "working_order": [second, first] if problem.other_order_works else None,
            "library": library_details(problem.winner),
            "working_copy": library_details(problem.wanted),
            "lacks": list(problem.lacks),
        },
        (
            ("needs", with_origin(problem.wanted.path, problem.wanted.origin)),
            ("but", state),
            ("fails", when),
            *loaded(use),
        ),
    )
