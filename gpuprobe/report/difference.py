"""A difference: in a terminal, in Markdown and as JSON."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from gpuprobe.model.difference import Difference, RemovedExports
from gpuprobe.model.phrases import some
from gpuprobe.model.requirements import OutsideLibrary
from gpuprobe.report.escape import markdown
from gpuprobe.report.requirements import LABELS, library_row
from gpuprobe.report.style import PLAIN, Style
from gpuprobe.report.table import Cell, Table, markdown_table, name_cell, text_table
from gpuprobe.report.text import gap_line

Demangle = Callable[[str], str]
"""Only the names that are shown are demangled: a new major version may drop many thousands."""

_ROWS_SHOWN = 20
_SYMBOLS_SHOWN = 5
_LONGEST_SYMBOL = 160
_SCHEMA = 1


class _Part(NamedTuple):
    """A table, and how many rows were left out of it."""

    table: Table
    hidden: int = 0

    @property
    def more(self) -> list[str]:
        return [f"and {self.hidden:,} more; see --format json"] if self.hidden > 0 else []


def as_text(difference: Difference, demangle: Demangle, style: Style = PLAIN) -> str:
    parts = ["\n".join((text_table(p.table, style), *p.more)) for p in _parts(difference, demangle)]
    gaps = [gap_line(f"{gap.what} ({gap.why})", style) for gap in difference.not_checked]
    word, reason = _verdict(difference)
    verdict = style.paragraph(reason, f"{word}  ", lead_tone="fail" if difference.worse else "pass")
    return "\n\n".join((*parts, "\n".join((*gaps, verdict)))) + "\n"


def as_markdown(difference: Difference, demangle: Demangle) -> str:
    word, reason = _verdict(difference)
    sides = Table(("old", "new"), [(name_cell(difference.old), name_cell(difference.new))])
    parts = [f"**{word}**: {reason}", markdown_table(sides)]
    for part in _parts(difference, demangle):
        parts += [markdown_table(part.table), *part.more]
    if gaps := [markdown(f"{gap.what} ({gap.why})") for gap in difference.not_checked]:
        parts.append("\n".join(f"- not checked: {gap}" for gap in gaps))
    return "\n\n".join(parts) + "\n"


def _verdict(difference: Difference) -> tuple[str, str]:
    same = difference.files.same
    counted = f"; {same:,} ELF file{'s are' if same > 1 else ' is'} the same" if same else ""
    ways = {"needs more": difference.needs_more, "supports less": difference.supports_less}
    if difference.worse:
        return "FAIL", f"the new build {' and '.join(way for way in ways if ways[way])}{counted}"
    kept = "the new build needs no more and supports no less"
    return "PASS", ("no difference" if difference.same else kept) + counted


def _parts(difference: Difference, demangle: Demangle) -> Iterator[_Part]:
    floors = [
        (
            Cell(LABELS.get(each.what, each.what)),
            Cell(each.old or "none"),
            Cell(each.new or "none", "fail" if each.worse else ""),
            name_cell(each.file),
        )
        for each in difference.floors
    ]
    yield from _table(("needs", "old", "new", "set by"), floors)
    architectures = [
        (
            Cell(" ".join(each.added)),
            Cell(" ".join(each.dropped), "fail" if each.dropped else ""),
            name_cell(each.file),
        )
        for each in difference.architectures
    ]
    yield from _table(("GPU architectures added", "dropped", "in"), architectures)
    yield from _libraries("outside library, newly needed", difference.libraries_added)
    yield from _libraries("outside library, no longer needed", difference.libraries_dropped)
    defects = [(Cell(each.rule, "fail"), Cell(each.message)) for each in difference.defects]
    yield from _table(("newly fails on any host", "cause"), defects)
    exports = difference.files.exports
    if rows := [row for each in exports[:_ROWS_SHOWN] for row in _exports(each, demangle)]:
        yield _Part(Table(("exports removed from", "symbol"), rows), len(exports) - _ROWS_SHOWN)
    changed = [
        (
            name_cell(each.new),
            Cell(some(each.parts)),
            name_cell("" if each.old == each.new else each.old),
        )
        for each in difference.files.changed
    ]
    width = 3 if any(row[2].text for row in changed[:_ROWS_SHOWN]) else 2
    yield from _table(("ELF file that differs", "in", "was")[:width], [r[:width] for r in changed])
    yield from _table(("ELF file added",), [(name_cell(each),) for each in difference.files.added])
    yield from _table(
        ("ELF file removed",), [(name_cell(each),) for each in difference.files.removed]
    )


def _table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> Iterator[_Part]:
    if rows:
        yield _Part(Table(headings, rows[:_ROWS_SHOWN]), len(rows) - _ROWS_SHOWN)


def _libraries(heading: str, libraries: Sequence[OutsideLibrary]) -> Iterator[_Part]:
    return _table((heading, "use", "by"), list(map(library_row, libraries)))


def _exports(removed: RemovedExports, demangle: Demangle) -> Iterator[Sequence[Cell]]:
    for at, (name, node) in enumerate(removed.symbols[:_SYMBOLS_SHOWN]):
        symbol = demangle(name) + (f"@{node}" if node else "")
        symbol = symbol if len(symbol) <= _LONGEST_SYMBOL else f"{symbol[:_LONGEST_SYMBOL]}..."
        yield name_cell("" if at else removed.library), name_cell(symbol)
    if (more := len(removed.symbols) - _SYMBOLS_SHOWN) > 0:
        yield Cell(""), Cell(f"and {more:,} more")


def document(difference: Difference, demangle: Demangle) -> dict[str, Any]:
    files = difference.files
    return {
        "schema": _SCHEMA,
        "kind": "diff",
        "verdict": "fail" if difference.worse else "pass",
        "old": difference.old,
        "new": difference.new,
        "needs_more": difference.needs_more,
        "supports_less": difference.supports_less,
        "floors": [each._asdict() for each in difference.floors],
        "gpu_architectures": [each._asdict() for each in difference.architectures],
        "libraries": {
            "added": [each._asdict() for each in difference.libraries_added],
            "dropped": [each._asdict() for each in difference.libraries_dropped],
        },
        "defects": [
            {"rule": each.rule, "file": each.file, "subject": each.subject, "message": each.message}
            for each in difference.defects
        ],
        "exports_removed": [
            {
                "library": each.library,
                "symbols": [
                    {"mangled": name, "demangled": demangle(name), "version": node}
                    for name, node in each.symbols
                ],
            }
            for each in files.exports
        ],
        "files": {
            "changed": [each._asdict() for each in files.changed],
            "added": files.added,
            "removed": files.removed,
            "same": files.same,
        },
        "not_checked": [{"what": gap.what, "why": gap.why} for gap in difference.not_checked],
    }
