"""A source file's statements, with each top-level function and class parsed only if it is used.

Those bodies are nine tenths of a package's text, and an import runs few of them.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import cached_property

from gpuprobe.model import limits
from gpuprobe.pyimport.parsing import parse
from gpuprobe.pyimport.raising import holds
from gpuprobe.pyimport.salvage import salvage

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

OPENERS = frozenset(
    {"CDLL", "PyDLL", "LoadLibrary", "dlopen", "load_library", "load_op_library"}
    | {"load_nvidia_dynamic_lib", "setdlopenflags"}
)
"""The names of calls that open a library, or change how one is opened."""
IMPORTERS = frozenset(
    {"import_module", "__import__", "module_from_spec", "load_module"}
    | {"resolve_name", "walk_packages", "exec"}
)

_OPENS = re.compile("|".join([*OPENERS, "cdll", "pydll"]))
_PROSE = re.compile(r"""(?s)\"\"\".*?\"\"\"|'''.*?'''|#(?<!\S#)[^\n]*""")
# Each with a word that it holds, which is found much faster than a pattern.
_LOADING = {
    **{word: word for word in ("CDLL", "LoadLibrary", "dlopen", "import_module", "__import__")},
    "ctypes.": r"ctypes\.(?:cdll|pydll|PyDLL)",
    "load_": "load_(?:library|op_library|nvidia_dynamic_lib)",
    ".so": r"""\.so["'.*]""",
}
# A line up to its comment or its first long string.
_CODE = re.compile(
    r"""(?:[^'"#\n]++|"(?!"")(?:[^"\\\n]++|\\.)*+"|'(?!'')(?:[^'\\\n]++|\\.)*+')*+"""
)
_STRING_ENDS = {
    3 * q: re.compile(rf"(?s)(?:[^{q}\\]++|\\.|{q}(?!{q}{q}))*+{q}{q}{q}") for q in "\"'"
}
_TEMPLATE = re.compile(r"""(?s)(\"\"\"|'''|["'])\s{0,80}+((?:def|class) .{0,4000}?)\1""")
_MARGIN = re.compile(r"\n(?=[^\s#)\]}])")
_DEFINITION = re.compile(r"(?:async\s+)?(def|class)\s+(\w+)")
_CONTINUES = re.compile(r"(?:else|elif|except|finally)\b")
_RUNS_IN_CLASS = re.compile(
    r"\n(?:  (?:  )?+|\t)(?! )(?:import |from \S+ import |try:|\w++ = \S*CDLL)"
)
_BLOCK_IN_CLASS = re.compile(r"\n    (?! )(?:if (?!\S*TYPE_CHECKING)|for |with )[^\n]*:\n")
_CALLS_IN_CLASS = re.compile(r"\n(?: {2}| {4}|\t)(?:\w+(?:: [^=\n]+)? = )?[\w.]+\(")
_TOO_LARGE = "is too large to parse"
_BAD_SYNTAX = "is not all in a syntax that gpuprobe reads"
_NO_PARAMETERS = ast.arguments([], [], None, [], [], None, [])
_SHORT = 600
_MOST_PIECES = 50_000


class Outline:
    """One source's top-level statements. No answer depends on what was asked before."""

    def __init__(self, text: str) -> None:
        text = text.replace("\r\n", "\n")
        self.loads = any(word in text and re.search(p, text) for word, p in _LOADING.items())
        """Whether it mentions loading native code at all."""
        self.doubts: dict[ast.stmt | None, str] = {}
        """Why a definition, or under None a part of `body`, was only searched for words."""
        self._texts: dict[ast.AST, str] = {}
        self._opens: dict[ast.AST, bool] = {}
        self._parsed: dict[ast.stmt, Definition | None] = {}
        self._generators: dict[ast.stmt, bool] = {}
        self._runs_code: dict[ast.stmt, bool] = {}
        self._decorators: dict[ast.stmt, str] = {}
        """Those of top-level definitions, until they are parsed."""
        self._within: dict[ast.stmt, set[ast.AST]] = {}
        self._room = limits.PARSED_BYTES
        pieces, certain = _pieces(text)
        self._pieces = pieces
        body = self._without_bodies(pieces) if certain else None
        if body is None:
            body = self._parse(text)
        if body is None:
            body = list(self._piecemeal(pieces))
        self.body = body
        self._oversized = set() if self._fits(text) else self._share_room()

    @property
    def _text(self) -> str:
        """Seldom needed, so it is kept only in pieces."""
        return "".join(self._pieces)

    def whole(self, node: Definition) -> Definition | None:
        """The definition with its body."""
        if node not in self._texts:
            return node
        if node not in self._parsed:
            text, oversized = self._texts[node], node in self._oversized
            parsed = None if oversized else parse(text)
            if parsed is None:
                self.doubts[node] = _TOO_LARGE if oversized else _BAD_SYNTAX
                if isinstance(node, ast.FunctionDef):
                    parsed = [function_of(node.name, node.args, salvage(text))]
            first = parsed[0] if parsed else None
            self._parsed[node] = first if isinstance(first, Definition) else None
        return self._parsed[node]

    def decorators(self, node: Definition) -> list[ast.expr]:
        if text := self._decorators.pop(node, None):
            parsed = parse(f"{text}def f(): pass")
            # One that cannot be read is an unknown one.
            node.decorator_list = getattr(parsed and parsed[0], "decorator_list", [ast.Slice()])
        return node.decorator_list

    def text_of(self, node: ast.AST) -> str | None:
        """Of a top-level definition."""
        return self._texts.get(node)

    def line_of(self, statement: ast.stmt) -> int:
        """In the source. The parser has seen each top-level definition apart."""
        line, left_out = getattr(statement, "lineno", 0), 0
        for node in self.body if self._texts and line else ():
            whole = self._parsed.get(node)
            if whole and statement in self._statements_in(whole):
                return node.lineno + left_out + line - 1
            if node.lineno <= line and statement in self._statements_in(node):
                return line + left_out
            if node in self._texts:
                left_out += self._line_counts[node] - 1
        return line

    def _statements_in(self, node: ast.stmt) -> set[ast.AST]:
        if node not in self._within:
            found, pending = set(), list[ast.AST]([node])
            while pending:
                found.add(each := pending.pop())
                for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                    pending += getattr(each, block, ())
            self._within[node] = found
        return self._within[node]

    @cached_property
    def _line_counts(self) -> dict[ast.AST, int]:
        return {node: text.count("\n") for node, text in self._texts.items()}

    def opens(self, node: ast.AST) -> bool:
        """Whether a definition names a way to open a library, or a definition here that does."""
        if node not in self._opens:
            if (text := self._texts.get(node)) is None:
                names = (getattr(e, "id", None) or getattr(e, "attr", "") for e in ast.walk(node))
                text = " ".join(names)
            self._opens[node] = self._opening.search(code_only(text)) is not None
        return self._opens[node]

    @cached_property
    def _opening(self) -> re.Pattern[str]:
        found = (node for node, text in self._texts.items() if _OPENS.search(text))
        names = [getattr(e, "name", "") for e in found if _OPENS.search(code_only(self._texts[e]))]
        return re.compile("|".join([_OPENS.pattern, *(rf"\b{name}\(" for name in names)]))

    @cached_property
    def has_opener(self) -> bool:
        return self.loads and _OPENS.search(code_only(self._text)) is not None

    @cached_property
    def strings(self) -> frozenset[str]:
        """The names that it has in quotes."""
        return frozenset(re.findall(r"""["'](\w+)(?=["'])""", self._text))

    @cached_property
    def binds_unseen(self) -> bool:
        """Whether the module may have variables that no statement of it names."""
        return any("import *" in each or "globals()" in each for each in self._pieces)

    @cached_property
    def only_generates(self) -> bool:
        """Whether what it gives to `exec` is definitions from its own templates, with no load."""
        templates = [found[2] for found in _TEMPLATE.finditer(self._text)]
        loading = any("import" in each or _OPENS.search(each) for each in templates)
        return bool(templates) and not loading and ".read" not in self._text

    @cached_property
    def may_give_version(self) -> bool:
        text = self._text
        return any(each in text for each in ("_version", "ersion(", "VERSION", "import *"))

    def has_only_by_star(self, name: str) -> bool:
        """Whether nothing but its one `from ... import *` can bind a name."""
        hidden = (name, "globals()", "locals()", "__getattr__", "sys.modules", "setattr", "exec(")
        text = self._text
        return text.count("import *") == 1 and not any(each in text for each in hidden)

    def mentions(self, node: Definition, word: str) -> bool:
        if node in self._texts:
            return word in self._texts[node]
        fields = (value for each in ast.walk(node) for _, value in ast.iter_fields(each))
        return node in self.body and any(type(each) is str and word in each for each in fields)

    def may_matter(self, node: Definition) -> bool:
        """Whether a function may import something, or is short enough to be a test or a wrapper."""
        text = self._texts.get(node, "")
        return len(text) < _SHORT or "import " in text

    def is_generator(self, node: ast.FunctionDef) -> bool:
        if node not in self._generators:
            whole = self.whole(node) if "yield" in self._texts.get(node, "yield") else None
            self._generators[node] = whole is not None and _yields(whole)
        return self._generators[node]

    def imports_to_construct(self, node: ast.ClassDef) -> bool:
        """Whether the `__init__` of a class has an import."""
        if node not in self._texts:
            starts = (each for each in node.body if getattr(each, "name", "") == "__init__")
            return any(holds(each, ast.Import, ast.ImportFrom) for each in starts)
        text = self._texts[node].partition("def __init__(")[2]
        return "import " in text.partition(" def ")[0]

    def has_class_hook(self, node: ast.ClassDef) -> bool:
        """Whether it is a metaclass, or runs code for each subclass."""
        if (text := self._texts.get(node)) is not None:
            return "__init_subclass__" in text or "(type):" in text
        names = (getattr(e, "name", getattr(e, "id", "")) for e in (*node.bases, *node.body))
        return not {"type", "__init_subclass__"}.isdisjoint(names)

    def runs_code(self, node: ast.ClassDef) -> bool:
        """Whether defining the class may import or load something."""
        if node not in self._runs_code:
            self._runs_code[node] = self._finds_code(node)
        return self._runs_code[node]

    def _finds_code(self, node: ast.ClassDef) -> bool:
        if (text := self._texts.get(node)) is None or _RUNS_IN_CLASS.search(text):
            return True
        block = _BLOCK_IN_CLASS.search(text)
        if block and "\n  def " not in text:  # Where that indent is a method's.
            return True
        return self.loads and _CALLS_IN_CLASS.search(text) is not None and self.opens(node)

    def _without_bodies(self, pieces: list[str]) -> list[ast.stmt] | None:
        """The parser is given a `pass` for each definition, which costs it a tenth as much."""
        kept, line, decorators = [], 1, ""
        stubs: dict[int, tuple[Definition, str, str]] = {}
        for piece in pieces:
            if header := _DEFINITION.match(piece):
                above = decorators.count("\n")
                stubs[line + above] = _stub(header[1], header[2], line + above), piece, decorators
                piece, decorators = "\n" * above + "pass\n", ""
            elif decorators or piece[:1] == "@":
                decorators += piece
                continue
            kept.append(piece)
            line += piece.count("\n")
        body = None if decorators else self._parse("".join(kept))
        marks = [at for at, e in enumerate(body or ()) if type(e) is ast.Pass and e.lineno in stubs]
        if body is None or len(marks) != len(stubs):
            return None
        for at in marks:
            stub, self._texts[stub], self._decorators[stub] = stubs[body[at].lineno]
            body[at] = stub
        return body

    def _parse(self, text: str) -> list[ast.stmt] | None:
        body = parse(text) if self._fits(text) else None
        self._room -= len(text) if body else 0
        return body

    def _piecemeal(self, pieces: list[str]) -> Iterator[ast.stmt]:
        lines = 0
        for text in _statements(pieces):
            for statement in self._parse_or_salvage(text):
                located = hasattr(statement, "lineno")
                yield ast.increment_lineno(statement, lines) if located else statement
            lines += text.count("\n")

    def _parse_or_salvage(self, text: str) -> list[ast.stmt]:
        if (body := self._parse(text)) is not None:
            return body
        self.doubts[None] = self.doubts.get(None, _BAD_SYNTAX) if self._fits(text) else _TOO_LARGE
        return salvage(text)

    def _share_room(self) -> set[ast.AST]:
        """Gives the room that is left to the shortest definitions, and returns the others."""
        nodes = sorted(self._texts, key=lambda node: -len(self._texts[node]))
        while nodes and self._fits(self._texts[nodes[-1]]):
            self._room -= len(self._texts[nodes.pop()])
        return set(nodes)

    def _fits(self, text: str) -> bool:
        return len(text) <= min(self._room, limits.PARSED_BYTES // 2)


def _stub(keyword: str, name: str, line: int) -> Definition:
    """A definition with no parameters, bases or body."""
    stub: Definition
    if keyword == "def":
        stub = function_of(name, _NO_PARAMETERS, [])
    else:
        stub = ast.ClassDef(name, [], [], [], [])  # type: ignore[call-overload,call-arg,unused-ignore]
    stub.lineno = line
    return stub


def code_only(text: str) -> str:
    """Without comments and long strings, as near as a search can tell."""
    return _PROSE.sub("", text)


def function_of(name: str, parameters: ast.arguments, body: list[ast.stmt]) -> ast.FunctionDef:
    return ast.FunctionDef(name, parameters, body, [])  # type: ignore[call-overload,call-arg,no-any-return,unused-ignore]


def _yields(node: ast.AST) -> bool:
    pending = [node]
    while pending and not isinstance(pending[-1], ast.Yield | ast.YieldFrom):
        inner = ast.iter_child_nodes(pending.pop())
        pending += [each for each in inner if not isinstance(each, Definition | ast.Lambda)]
    return bool(pending)


def _pieces(text: str) -> tuple[list[str], bool]:
    """Cut at each line that starts at the margin, and say whether the cuts can be trusted."""
    cuts, at, certain = [0], 0, True
    double, single = text.find('"""'), text.find("'''")
    while True:
        double = text.find('"""', at) if 0 <= double < at else double
        single = text.find("'''", at) if 0 <= single < at else single
        if (quote := min(double, single) if double >= 0 <= single else max(double, single)) < 0:
            break
        line = max(at, text.rfind("\n", at, quote) + 1)
        start = _CODE.match(text, line).end()  # type: ignore[union-attr]
        mark = text[start : start + 3]
        if mark in _STRING_ENDS:
            end = _string_end(text, mark, start + 3)
            after, certain = end or len(text), certain and end is not None
        else:  # The quotes are in a comment or a short string.
            certain = certain and mark[:1] in "#\n"
            after = text.find("\n", quote + 3) % (len(text) + 1)
        cuts += [found.end() for found in _MARGIN.finditer(text, at, line + 1)]
        at = after
    cuts += [found.end() for found in _MARGIN.finditer(text, at)]
    if "\\\n" in text:
        cuts = [
            cut for cut in cuts if not (text[cut - 2 : cut - 1] == "\\" and _goes_on(text, cut))
        ]
    if len(cuts) > _MOST_PIECES:
        cuts, certain = cuts[:_MOST_PIECES], False
    return [text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)], certain


def _string_end(text: str, mark: str, start: int) -> int | None:
    if (end := text.find(mark, start)) >= 0 and text[end - 1] != "\\":
        return end + 3
    found = _STRING_ENDS[mark].match(text, start)
    return found.end() if found else None


def _goes_on(text: str, cut: int) -> bool:
    """Whether the backslash before a cut surely continues its line, and ends no comment."""
    return cut > 1 and "#" not in text[text.rfind("\n", 0, cut - 1) + 1 : cut]


def _statements(pieces: list[str]) -> Iterator[str]:
    statement: list[str] = []
    for piece in pieces:
        if statement and not _CONTINUES.match(piece) and not statement[-1].startswith("@"):
            yield "".join(statement)
            statement = []
        statement.append(piece)
    yield "".join(statement)
