"""`tree` and `why` as text."""

from collections.abc import Iterator, Sequence

from gpuprobe.model.inquiry import SymbolStory, SymbolUse, TreeNode
from gpuprobe.report.colour import paint
from gpuprobe.report.escape import plain
from gpuprobe.report.text import labelled, under

_MOST_SYMBOLS, _MOST_FILES = 20, 8


def tree_text(root: TreeNode, colour: bool, repeats: bool) -> str:
    def lines(node: TreeNode, first: str, rest: str) -> Iterator[str]:
        name = plain(node.name if first else node.path or node.name)
        where = f" => {plain(node.path)}" if first and node.path and node.path != node.name else ""
        rule = paint(f" [{node.via}]", "dim", colour) if first and node.via else ""
        problem = " " + paint(plain(node.problem), "error", colour) if node.problem else ""
        yield f"{first}{name}{where}{rule}{problem}"
        for folder, via in node.searched:
            yield f"{rest}  " + paint(f"looked in {plain(folder)} [{via}]", "dim", colour)
        needs = [each for each in node.needs if repeats or not each.repeated]
        for each in needs:
            last = each is needs[-1]
            yield from lines(
                each, rest + ("└── " if last else "├── "), rest + ("    " if last else "│   ")
            )

    return "\n".join(lines(root, "", ""))


def symbols_text(symbols: Sequence[SymbolStory], colour: bool, asked: str) -> str:
    blocks = [_symbol(each, colour) for each in symbols[:_MOST_SYMBOLS]]
    if len(symbols) > _MOST_SYMBOLS:
        blocks.append(f"and {len(symbols) - _MOST_SYMBOLS} more; --format json lists them all")
    return "\n\n".join(blocks) or f"no file needs or defines a symbol like {plain(asked)}"


def _symbol(symbol: SymbolStory, colour: bool) -> str:
    lines = [("mangled", symbol.mangled)] if symbol.mangled != symbol.demangled else []
    needs = [f"{_file(use)} → {use.bound_to or 'nothing in its scope'}" for use in symbol.needed_by]
    lines += _listed("needed by", needs or ["nothing"])
    lines += _listed(
        "defined by", [_file(use) for use in symbol.defined_by] or ["nothing exports it"]
    )
    lines += _listed("hidden in", [f"{path} (defined, not exported)" for path in symbol.hidden_in])
    return paint(plain(symbol.demangled), "bold", colour) + "\n" + labelled(lines, colour)


def _file(use: SymbolUse) -> str:
    remarks = [*filter(None, [use.version]), *(["weak"] if use.weak else [])]
    return use.file + (f" ({', '.join(remarks)})" if remarks else "")


def _listed(label: str, texts: list[str]) -> list[tuple[str, str]]:
    more = [f"and {len(texts) - _MOST_FILES} more"] if len(texts) > _MOST_FILES else []
    return under(label, [*texts[:_MOST_FILES], *more])
