"""Tables, for a terminal and in Markdown."""

from collections.abc import Sequence
from typing import NamedTuple

from gpuprobe.report.colour import paint
from gpuprobe.report.escape import code_span, markdown, plain


class Cell(NamedTuple):
    """A text in a table, not yet escaped."""

    text: str
    style: str = ""
    """As `paint` takes it."""
    is_name: bool = False


class Table(NamedTuple):
    """Headings, and rows of as many cells."""

    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


def name_cell(text: str) -> Cell:
    return Cell(text, is_name=bool(text))


def text_table(table: Table, colour: bool = False) -> str:
    rows = [[Cell(heading, "dim") for heading in table.headings], *table.rows]
    texts = [[plain(cell.text) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    return "\n".join(
        "  ".join(
            paint(text, cell.style, colour) + " " * (width - len(text))
            for text, cell, width in zip(line, row, widths, strict=True)
        ).rstrip()
        for line, row in zip(texts, rows, strict=True)
    )


def markdown_table(table: Table) -> str:
    rows = [table.headings, ["---"] * len(table.headings)]
    rows += ([_markdown_cell(cell) for cell in row] for row in table.rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _markdown_cell(cell: Cell) -> str:
    text = code_span(cell.text, in_table=True) if cell.is_name else markdown(cell.text)
    return f"**{text}**" if cell.style in ("error", "fail", "unchecked") else text
