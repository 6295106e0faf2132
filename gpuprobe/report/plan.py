"""A plan of `gpuprobe fix`: for people, as a script, and as JSON."""

from collections.abc import Iterator
from typing import Any

from gpuprobe.fixes.plan import Plan, Step
from gpuprobe.model.phrases import some
from gpuprobe.model.report import Report
from gpuprobe.report.causes import causes_of
from gpuprobe.report.escape import plain
from gpuprobe.report.json import SCHEMA, finding_document
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.summary import gap_text
from gpuprobe.report.text import cause_text


def as_text(plan: Plan, style: Style = PLAIN) -> str:
    report = _report(plan)
    blocks = [
        style.paragraph(_comment(number, step, plan), tone="dim", indent="#    ")
        + f"\n{step.dockerfile or step.shell}"
        for number, step in enumerate(plan.steps, 1)
    ]
    blocks += [cause_text(cause, report, style) for cause in causes_of(report)]
    closing = [style.paragraph(line, indent="  ") for line in _closing(plan)]
    return "\n\n".join([*blocks, "\n".join(closing[-1:] if style.quiet else closing)]) + "\n"


def as_script(plan: Plan) -> str:
    """It can be sourced: it never exits, and sets no option of the shell's."""
    lines = ["# From `gpuprobe fix`. Source it, so that the variables that it sets are kept."]
    if any(step.dockerfile for step in plan.steps):
        lines = ["# From `gpuprobe fix`. Add each RUN and ENV line to the image's Dockerfile."]
    for number, step in enumerate(plan.steps, 1):
        lines += ["", _comment(number, step, plan), step.dockerfile or step.shell]
    lines.append("")
    for first in (cause.first for cause in causes_of(_report(plan))):
        lines += [f"# left: {plain(first.message)}", f"#   {plain(first.fix)}"]
    return "\n".join([*lines, *(f"# {line}" for line in _closing(plan))]) + "\n"


def document(plan: Plan) -> dict[str, Any]:
    return {
        "schema": SCHEMA,
        "steps": [
            {"shell": s.shell, "why": s.why, "verified": s.verified}
            | ({"dockerfile": s.dockerfile} if s.dockerfile else {})
            for s in plan.steps
        ],
        "remaining": list(map(finding_document, plan.remaining)),
    }


def _report(plan: Plan) -> Report:
    return Report(plan.remaining, plan.not_checked, plan.hosts)


def _comment(number: int, step: Step, plan: Plan) -> str:
    hosts = list(dict.fromkeys(each.host for each in step.findings))
    where = f", for {some(hosts)}" if len(hosts) < len(plan.hosts) else ""
    return plain(f"# {number}. {'verified' if step.verified else 'unverified'}{where}: {step.why}")


def _closing(plan: Plan) -> Iterator[str]:
    report = _report(plan)
    yield from (f"not checked: {plain(gap_text(gap, report))}" for gap in plan.not_checked)
    if plan.left_warnings:
        yield f"--strict adds steps for {_count(plan.left_warnings, 'warning')}"
    verified = sum(step.verified for step in plan.steps)
    steps = f"{_count(len(plan.steps), 'step')}, {verified} verified" if plan.steps else "no step"
    if left := len(causes_of(report)):
        yield f"{steps}; {_count(left, 'finding')} left to fix by hand"
    else:
        yield f"{steps}; every error has a step" if plan.steps else "no error to fix"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
