"""A report for a terminal or a log."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpuprobe.model.report import Report
from gpuprobe.report.colour import paint
from gpuprobe.report.escape import plain
from gpuprobe.report.summary import gap_text, import_text, summary_text

if TYPE_CHECKING:
    from gpuprobe.report.causes import FindingGroup


def render(report: Report, colour: bool = False) -> str:
    blocks = []
    if report.findings:
        from gpuprobe.report.causes import causes_of

        blocks = [cause_text(cause, report, colour) for cause in causes_of(report)]
    return "\n\n".join([*blocks, closing_text(report, colour)]) + "\n"


def closing_text(report: Report, colour: bool = False) -> str:
    """What follows the findings: the tables, what was not checked, and the verdict."""
    blocks = []
    if len(report.paths) > 1 or len(report.hosts) > 1:
        from gpuprobe.report.overview import host_matrix, path_table
        from gpuprobe.report.table import text_table

        tables = ((path_table, report.paths), (host_matrix, report.hosts))
        blocks = [text_table(make(report), colour) for make, rows in tables if len(rows) > 1]
    closing = []
    if len(report.paths) == 1:
        closing += [f"build: {plain(path.summary)}" for path in report.paths if path.summary]
        closing += [f"not checked: {plain(path.error)}" for path in report.paths if path.error]
    closing += [f"import {plain(each.module)}: {import_text(each)}" for each in report.imports]
    closing += [f"passed: {plain(each)}" for each in report.passed]
    closing += [
        paint(f"not checked: {plain(gap_text(gap, report))}", "dim", colour)
        for gap in report.not_checked
    ]
    verdict = paint(report.verdict.upper(), report.verdict, colour)
    closing.append(f"{verdict}  {summary_text(report)}")
    return "\n\n".join([*blocks, "\n".join(closing)])


def cause_text(cause: FindingGroup, report: Report, colour: bool = False) -> str:
    finding = cause.first
    heading = paint(f"{finding.severity}[{finding.rule}]", finding.severity, colour)
    title = paint(plain(cause.title), "bold", colour)
    return f"{heading} {title}".rstrip() + "\n" + labelled(cause.lines(report), colour)


def labelled(lines: Sequence[tuple[str, str]], colour: bool = False) -> str:
    """Indented lines of a label and a text, in two columns. Both are escaped here."""
    width = max([6, *(len(label) for label, _ in lines)])
    return "\n".join(
        f"  {paint(plain(label).ljust(width), 'dim', colour)}  {plain(text)}".rstrip()
        for label, text in lines
    )


def under(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    """Lines for `labelled`, of which only the first shows the label."""
    return [("" if index else label, text) for index, text in enumerate(texts)]
