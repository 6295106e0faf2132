"""`tree` and `why` as text."""

from collections.abc import Iterator, Sequence

from gpuprobe.model.inquiry import SymbolStory, SymbolUse, TreeNode
from gpuprobe.report.escape import plain
from gpuprobe.report.style import Style
from gpuprobe.report.text import labelled, under
from gpuprobe.report.wrapping import cells

_MOST_SYMBOLS, _MOST_FILES = 20, 8


def tree_text(root: TreeNode, style: Style, repeats: bool) -> str:
    def lines(node: TreeNode, first: str, rest: str) -> Iterator[str]:
        name = plain(node.name if first else node.path or node.name)
        where = plain(node.path or "") if first and node.path != node.name else ""
        parts = [
            (f"=> {where}" if where else "", ""),
            (f"[{node.via}]" if first and node.via else "", "dim"),
            (plain(node.problem or ""), "error"),
        ]
        below = rest + ("│  " if any(repeats or not e.repeated for e in node.needs) else "   ")
        yield from _folded(first + name, below, parts, style)
        for folder, via in node.searched:
            text = f"looked in {folder} [{via}]"
            yield style.paragraph(text, f"{rest}  ", tone="dim", indent=f"{rest}    ")
        needs = [each for each in node.needs if repeats or not each.repeated]
        for each in needs:
            last = each is needs[-1]
            yield from lines(
                each, rest + ("└── " if last else "├── "), rest + ("    " if last else "│   ")
            )

    return "\n".join(lines(root, "", ""))


def _folded(start: str, below: str, parts: list[tuple[str, str]], style: Style) -> Iterator[str]:
    """A node's line. A part that does not fit goes to the next, beside the tree's branches."""
    line, used = start, cells(start)
    for text, tone in parts:
        if text and style.width and used + 1 + cells(text) > style.width:
            yield line
            *whole, line = style.paragraph(text, below, tone=tone, indent=below).split("\n")
            yield from whole
            used = len(below) + cells(text)
        elif text:
            line, used = f"{line} {style.paint(text, tone)}", used + 1 + cells(text)
    yield line


def symbols_text(symbols: Sequence[SymbolStory], style: Style, asked: str) -> str:
    blocks = [_symbol(each, style) for each in symbols[:_MOST_SYMBOLS]]
    if len(symbols) > _MOST_SYMBOLS:
        blocks.append(f"and {len(symbols) - _MOST_SYMBOLS} more; --format json lists them all")
    return "\n\n".join(blocks) or style.paragraph(f"no file needs or defines a symbol like {asked}")


def _symbol(symbol: SymbolStory, style: Style) -> str:
    lines = [("mangled", symbol.mangled)] if symbol.mangled != symbol.demangled else []
    needs = [f"{_file(use)} → {use.bound_to or 'nothing in its scope'}" for use in symbol.needed_by]
    lines += _listed("needed by", needs or ["nothing"])
    lines += _listed(
        "defined by", [_file(use) for use in symbol.defined_by] or ["nothing exports it"]
    )
    lines += _listed("hidden in", [f"{path} (defined, not exported)" for path in symbol.hidden_in])
    return (
        style.paragraph(symbol.demangled, tone="bold", indent="    ")
        + "\n"
        + labelled(lines, style)
    )


def _file(use: SymbolUse) -> str:
    remarks = [*filter(None, [use.version]), *(["weak"] if use.weak else [])]
    return use.file + (f" ({', '.join(remarks)})" if remarks else "")


def _listed(label: str, texts: list[str]) -> list[tuple[str, str]]:
    more = [f"and {len(texts) - _MOST_FILES} more"] if len(texts) > _MOST_FILES else []
    return under(label, [*texts[:_MOST_FILES], *more])
