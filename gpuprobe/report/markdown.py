"""A report to paste into a pull request."""

from gpuprobe.model.finding import Severity
from gpuprobe.model.report import Report
from gpuprobe.report.causes import FindingGroup, causes_of
from gpuprobe.report.escape import code_block, code_span, markdown
from gpuprobe.report.overview import host_matrix, path_table
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.summary import counted, gap_text, import_text, summary_text
from gpuprobe.report.table import markdown_table
from gpuprobe.report.text import cause_text

# GitHub refuses a comment of more than 65,536 characters.
_ROOM = 60_000


def render(report: Report, style: Style = PLAIN) -> str:
    return f"### gpuprobe: {report.verdict.upper()}\n\n{body(report, style)}\n"


def body(report: Report, style: Style = PLAIN) -> str:
    opening = [summary_text(report, count_gaps=style.quiet)]
    if style.quiet:
        causes = causes_of(report, notes=False)
        return "\n\n".join([*opening, *_findings(causes, report, _ROOM, style)])
    if report.paths:
        opening.append(markdown_table(path_table(report)))
    if len(report.hosts) > 1:
        opening.append(markdown_table(host_matrix(report)))
    closing = [f"- import {code_span(e.module)}: {import_text(e)}" for e in report.imports]
    closing += [f"- passed: {markdown(each)}" for each in report.passed]
    closing += [f"- not checked: {markdown(gap_text(gap, report))}" for gap in report.not_checked]
    room = _ROOM - sum(map(len, opening + closing))
    blocks = [*opening, *_findings(causes_of(report), report, room, style), "\n".join(closing)]
    return "\n\n".join(filter(None, blocks))


def _findings(causes: list[FindingGroup], report: Report, room: int, style: Style) -> list[str]:
    """Errors and warnings in the open, notes folded away."""
    blocks: list[str] = []
    notes: list[str] = []
    for cause in causes:
        block = code_block(cause_text(cause, report, style))
        room -= len(block) + 2
        if room < 0:
            break
        (notes if cause.first.severity is Severity.NOTE else blocks).append(block)
    left_out = len(causes) - len(blocks) - len(notes)
    if notes:
        blocks += [
            f"<details><summary>{counted(len(notes), 'note')}</summary>",
            *notes,
            "</details>",
        ]
    if left_out:
        blocks.append(f"{counted(left_out, 'more finding')} did not fit; `--format text` has all.")
    return blocks
