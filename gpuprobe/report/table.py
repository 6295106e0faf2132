"""Tables, for a terminal and in Markdown."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from gpuprobe.report.escape import code_span, markdown, plain
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.wrapping import cells, longest_word, wrap

_NARROWEST = 16
_GAP = "  "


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
    """Where it is too wide its cells wrap; failing that, each row becomes a list."""
    rows = [[Cell(heading, "dim") for heading in table.headings], *table.rows]
    rows = [[cell._replace(text=plain(cell.text)) for cell in row] for row in rows]
    columns = [[cell.text for cell in each] for each in zip(*rows, strict=True)]
    widths = [max(map(cells, each)) for each in columns]
    if style.width and not (widths := _narrowed(columns, widths, style.width)):
        return "\n\n".join(_listed(table.headings, row, style) for row in rows[1:])
    return "\n".join(line for row in rows for line in _lines(row, widths, style))


def _narrowed(columns: list[list[str]], widths: list[int], room: int) -> list[int]:
    """Widths that fit, or none. The last may be less than its column's longest word."""
    room -= len(_GAP) * (len(widths) - 1)
    if sum(widths) <= room or len(widths) == 1:
        return [*widths[:-1], min(widths[-1], room)]
    least = [
        max(min(width, _NARROWEST), *map(longest_word, texts))
        for texts, width in zip(columns, widths, strict=True)
    ]
    if sum(least) > room:
        left = room - sum(widths[:-1])
        return [*widths[:-1], left] if left >= _NARROWEST else []
    widths = [min(width, room) for width in widths]
    while sum(widths) > room:
        widths[max(range(len(widths)), key=lambda at: widths[at] - least[at])] -= 1
    return widths


def _lines(row: Sequence[Cell], widths: list[int], style: Style) -> Iterator[str]:
    below = style.width and len(row) > 1 and longest_word(row[-1].text) > widths[-1]
    beside = zip(row[:-1] if below else row, widths, strict=False)
    for texts in zip_longest(*(wrap(c.text, w, w) for c, w in beside), fillvalue=""):
        yield _GAP.join(
            style.paint(plain(text), cell.style) + " " * (width - cells(text))
            for text, cell, width in zip(texts, row, widths, strict=False)
        ).rstrip()
    if below:  # A long path.
        yield style.paragraph(row[-1].text, "    ", tone=row[-1].style)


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
