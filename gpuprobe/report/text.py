"""A report for a terminal or a log."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from gpuprobe.model.report import Report
from gpuprobe.report.escape import plain
from gpuprobe.report.style import PLAIN, Style, Verbosity
from gpuprobe.report.summary import gap_text, import_text, summary_text

if TYPE_CHECKING:
    from gpuprobe.report.causes import FindingGroup


def render(report: Report, style: Style = PLAIN) -> str:
    blocks, folded = [], []
    if report.findings:
        from gpuprobe.report.causes import causes_of, unused_text

        verbose = style.verbosity is Verbosity.VERBOSE
        causes = causes_of(report, notes=not style.quiet)
        blocks = [cause_text(each, report, style) for each in causes if verbose or not each.unused]
        if not verbose and (unused := [each for each in causes if each.unused]):
            text = f"{unused_text(unused)}; see --verbose"
            folded = [style.paragraph(text, "note: ", lead_tone="note", indent="  ")]
    return "\n\n".join([*blocks, closing_text(report, style, folded)]) + "\n"


def closing_text(report: Report, style: Style = PLAIN, notes: Sequence[str] = ()) -> str:
    """What follows the findings: the tables, what was not checked, and the verdict."""
    summary = summary_text(report, count_gaps=style.quiet)
    verdict = style.paragraph(summary, f"{report.verdict.upper()}  ", lead_tone=report.verdict)
    if style.quiet:
        return verdict
    blocks = []
    if len(report.paths) > 1 or len(report.hosts) > 1:
        from gpuprobe.report.overview import host_matrix, path_table
        from gpuprobe.report.table import text_table

        tables = ((path_table, report.paths), (host_matrix, report.hosts))
        blocks = [text_table(make(report), style) for make, rows in tables if len(rows) > 1]
    closing = [*notes, *(style.paragraph(each, indent="  ") for each in _remarks(report))]
    closing += [gap_line(gap_text(gap, report), style) for gap in report.not_checked]
    return "\n\n".join([*blocks, "\n".join([*closing, verdict])])


def _remarks(report: Report) -> Iterator[str]:
    if len(report.paths) == 1:
        yield from (f"build: {plain(path.summary)}" for path in report.paths if path.summary)
        yield from (f"not checked: {plain(path.error)}" for path in report.paths if path.error)
    yield from (f"import {plain(each.module)}: {import_text(each)}" for each in report.imports)
    yield from (f"passed: {plain(each)}" for each in report.passed)


def gap_line(text: str, style: Style) -> str:
    return style.paragraph(f"not checked: {plain(text)}", tone="dim", indent="  ")


def cause_text(cause: FindingGroup, report: Report, style: Style = PLAIN) -> str:
    finding = cause.first
    lead = f"{finding.severity}[{finding.rule}] "
    heading = style.paragraph(
        cause.title, lead, tone="bold", lead_tone=finding.severity, indent="  "
    )
    lines = cause.lines(report, whole=style.verbosity is Verbosity.VERBOSE)
    return f"{heading}\n{labelled(lines, style, cause.commands)}"


def labelled(
    lines: Sequence[tuple[str, str]], style: Style = PLAIN, commands: Collection[str] = ()
) -> str:
    """Indented lines of a label and a text, in two columns. Both are escaped here."""
    width = max([6, *(len(label) for label, _ in lines)])
    listed = {at - above for at, (label, _) in enumerate(lines) if not label for above in (0, 1)}
    return "\n".join(
        style.paragraph(
            text,
            f"  {plain(label):{width}}  ",
            lead_tone="dim",
            # In a list, the rest of an item must not look like the next.
            indent=" " * (width + (6 if at in listed else 4)),
            commands=commands,
        )
        for at, (label, text) in enumerate(lines)
    )


def under(label: str, texts: Sequence[str]) -> list[tuple[str, str]]:
    """Lines for `labelled`, of which only the first shows the label."""
    return [("" if index else label, text) for index, text in enumerate(texts)]
