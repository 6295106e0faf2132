"""Tables, for a terminal and in Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuprobe.report.escape import code_span, markdown, plain
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.wrapping import cells, longest_word

_NARROWEST = 20


class Cell(NamedTuple):
    """A text in a table, not yet escaped."""

    text: str
    style: str = ""
    """A tone of `Style.paint`."""
    is_name: bool = False


class Table(NamedTuple):
    """Headings, and rows of as many cells."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def name_cell(text: str) -> Cell:
    return Cell(text, is_name=bool(text))


def text_table(table: Table, style: Style = PLAIN) -> str:
    """Where it is too wide, the last column wraps; failing that, each row becomes a list."""
    rows = [[Cell(heading, "dim") for heading in table.headings], *table.rows]
    rows = [[cell._replace(text=plain(cell.text)) for cell in row] for row in rows]
    *widths, last = (max(cells(cell.text) for cell in each) for each in zip(*rows, strict=True))
    indent = " " * (sum(widths) + 2 * len(widths))
    room = style.width - len(indent) if style.width else last
    if widths and room < min(last, _NARROWEST):
        return "\n\n".join(_listed(table.headings, row, style) for row in rows[1:])
    lines = []
    for *leading, end in rows:
        start = "".join(
            style.paint(cell.text, cell.style) + " " * (width - cells(cell.text) + 2)
            for cell, width in zip(leading, widths, strict=True)
        )
        if widths and style.width and longest_word(end.text) > room:  # A long path goes below.
            lines += [start.rstrip(), style.paragraph(end.text, "    ", tone=end.style)]
        else:
            text = style.paragraph(end.text, indent, tone=end.style)
            lines.append((start + text.removeprefix(indent)).rstrip())
    return "\n".join(lines)


def _listed(headings: Sequence[str], row: Sequence[Cell], style: Style) -> str:
    width = max(map(len, headings))
    return "\n".join(
        style.paragraph(cell.text, f"{heading:{width}}  ", tone=cell.style, lead_tone="dim")
        for heading, cell in zip(headings, row, strict=True)
        if cell.text
    )


def markdown_table(table: Table) -> str:
    rows = [table.headings, ["---"] * len(table.headings)]
    rows += ([_markdown_cell(cell) for cell in row] for row in table.rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _markdown_cell(cell: Cell) -> str:
    text = code_span(cell.text, in_table=True) if cell.is_name else markdown(cell.text)
    return f"**{text}**" if cell.style in ("error", "fail", "unchecked") else text
