"""What code that was not followed may have done. It is asked only when the answer matters."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gpuprobe.model.importance import Doubt, Unseen
from gpuprobe.pyimport.finder import absolute
from gpuprobe.pyimport.outline import IMPORTERS, OPENERS, code_only
from gpuprobe.pyimport.parsing import parse
from gpuprobe.pyimport.raising import Kind, caught_by, holds
from gpuprobe.pyimport.state import State
from gpuprobe.pyimport.trace import Lapse
from gpuprobe.pyimport.values import Class, Frame, Function, Instance, Module, Value, may_load

_CALLED = re.compile(r"(?<![\w.])(?<!def )[A-Za-z_][\w.]*+(?=\()")
_IMPORT = re.compile(r"(?m)^[ \t]+(?:from ([\w.]+) )?import (\([^()]*\)|[\w., ]+)")
_LIBRARY = re.compile(r"lib[\w+-]+[\w.+*-]*\.so[\w.*]*")
_SPECIAL = r"__(?!init__|call__|enter__|exit__)\w+__"
_SPECIAL_METHOD = re.compile(rf"(?m)^([ \t]++)def {_SPECIAL}\(.*\n?(?:(?:\1[ \t)].*\n?|\n))*+")
# Such a class imports when it is asked for a name, which `imports.attribute` sees.
_STANDS_FOR_A_MODULE = re.compile("Lazy|Module|Delayed")
_OPENER = re.compile(rf"\b(?:{'|'.join(OPENERS)})\b")
_DEEPEST = 3


class _Abilities(NamedTuple):
    """What a piece of code may do, itself or through what it calls."""

    opens: bool = False
    computes_import: bool = False
    imports: frozenset[str] = frozenset()
    """Those that the trace has not seen."""
    tried: frozenset[str] = frozenset()
    """The same, inside a `try` that does not raise again."""


class Lapses:
    """Turns the lapses of a finished trace into doubts, and drops those that are harmless."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._known: dict[tuple[ast.AST, int], _Abilities] = {}
        self._doubts: dict[Lapse, list[Doubt]] = {}

    def doubts(self, lapses: Iterable[Lapse]) -> Iterator[Doubt]:
        for lapse in lapses:
            if lapse not in self._doubts:
                self._doubts[lapse] = [*map(_doubt, self._effects(lapse))]
            yield from self._doubts[lapse]

    def _effects(self, lapse: Lapse) -> Iterator[Lapse]:
        if not lapse.code:
            yield lapse
            return
        opens, computes, imports, tried = self._abilities(*lapse.code, _DEEPEST)
        if opens:
            yield lapse._replace(kind=Unseen.OPEN)
        if computes and not _STANDS_FOR_A_MODULE.search(getattr(lapse.code[0], "name", "")):
            yield lapse._replace(kind=Unseen.IMPORT)
        for kind, names in ((Unseen.NAMED_IMPORT, imports), (Unseen.TRIED_IMPORT, tried)):
            if names:
                yield lapse._replace(kind=kind, words=tuple(sorted(names)))

    def _abilities(self, node: ast.AST, frame: Frame, depth: int) -> _Abilities:
        if (node, depth) not in self._known:
            called, imported = _mentions(node, frame.module)
            last = {name.rpartition(".")[2] for name in called}
            if "exec" in last and frame.module.outline and frame.module.outline.only_generates:
                last.remove("exec")
            opens, computes = not last.isdisjoint(OPENERS), not last.isdisjoint(IMPORTERS)
            imports = {name for name in imported if self._is_new(name)}
            tried = imports & _tried(node, frame.module) if imports else set()
            imports -= tried
            for value in (self._resolve(name, frame) for name in called) if depth else ():
                value = value.kind if type(value) is Instance else value
                opens = opens or may_load(value)
                if type(value) is Function:
                    inner = self._abilities(value.node, value.frame, depth - 1)
                    opens, computes = opens or inner.opens, computes or inner.computes_import
                    imports, tried = imports | inner.imports, tried | inner.tried
            self._known[node, depth] = _Abilities(
                opens, computes, frozenset(imports), frozenset(tried)
            )
        return self._known[node, depth]

    def _is_new(self, name: str) -> bool:
        """Whether it is a module that was not imported, or leads to one."""
        state, parts = self._state, name.split(".")
        folders: Iterable[str] = state.sites
        for depth, part in enumerate(parts, 1):
            if (module := state.modules.get(".".join(parts[:depth]))) is None:
                return state.effects.finder.find(part, folders) is not None
            folders = module.folders
        return False

    def _resolve(self, dotted: str, frame: Frame) -> Value:
        first, *rest = dotted.split(".")
        while frame.parent and first not in frame.names:
            frame = frame.parent
        heap = self._state.heap
        value = (frame.names if frame.parent else heap.names(frame.module)).get(first)
        for name in rest:
            if type(value) is Module:
                value = heap.names(value).get(name, self._state.modules.get(f"{value.name}.{name}"))
            elif type(value) not in (Class, Instance):
                return None
        return value


def _mentions(node: ast.AST, module: Module) -> tuple[set[str], set[str]]:
    """The dotted names that it calls, and those that it imports. Of a class, only the methods
    count that Python calls unasked and the evaluator does not."""
    text = module.outline.text_of(node) if module.outline else None
    if type(node) is ast.ClassDef and text is not None and "(type):" not in text:
        text = "".join(found[0] for found in _SPECIAL_METHOD.finditer(text))
    elif type(node) is ast.ClassDef and text is None and "type" not in map(dotted_name, node.bases):
        special = (each for each in node.body if re.fullmatch(_SPECIAL, getattr(each, "name", "")))
        node = ast.Module(list(special), [])
    statements: list[tuple[str, list[str]]] = []
    if text is not None:
        text = code_only(text)
        called = {*_CALLED.findall(text), *_OPENER.findall(text)}
        for source, listed in _IMPORT.findall(text) if "import " in text else ():
            items = (each.split() for each in listed.strip("()").split(","))
            statements.append((source, [each[0] for each in items if each]))
    else:
        called = set()
        for each in ast.walk(node):
            if type(each) is ast.Call:
                called.add(dotted_name(each.func))
            elif type(each) is ast.Attribute and each.attr in OPENERS:
                called.add(each.attr)
            elif type(each) is ast.Constant and type(each.value) is str and len(each.value) < 80:
                called.update(_OPENER.findall(each.value))
            elif isinstance(each, ast.Import | ast.ImportFrom):
                source = "." * getattr(each, "level", 0) + (getattr(each, "module", "") or "")
                statements.append((source, [alias.name for alias in each.names]))
    return called, {
        f"{absolute(source, module.package)}.{name}" if source else name
        for source, names in statements
        for name in names
    }


def _tried(node: ast.AST, module: Module) -> set[str]:
    """What it imports under a handler that goes on without."""
    text = module.outline.text_of(node) if module.outline else None
    parsed = [node] if text is None else (parse(text) or []) if "try:" in text else []
    return {
        name
        for each in (inner for whole in parsed for inner in ast.walk(whole))
        if type(each) is ast.Try
        and Kind.IMPORT in caught_by(h.type for h in each.handlers if not holds(h, ast.Raise))
        for statement in each.body
        for name in _mentions(statement, module)[1]
    }


def dotted_name(node: ast.expr) -> str:
    """It starts with a dot where the first part is not a name."""
    parts = []
    while type(node) is ast.Attribute:
        parts.append(node.attr)
        node = node.value
    return ".".join([getattr(node, "id", ""), *reversed(parts)])


def _doubt(lapse: Lapse) -> Doubt:
    kind, (module, statement), importing, what, words, code = lapse
    line = module.outline.line_of(statement) if module.outline and statement else 0
    packages = [module.top, importing.top, *([code[1].module.top] if code else [])]
    names: tuple[str, ...] = ()
    if kind is Unseen.OPEN:
        files = tuple(dict.fromkeys(word.rpartition("/")[2] for word in words))
        names = files if all(map(_LIBRARY.fullmatch, files)) else ()
    elif kind in (Unseen.NAMED_IMPORT, Unseen.TRIED_IMPORT):
        names, packages = words, [word.partition(".")[0] for word in words]
    elif kind is Unseen.CATCH:
        names = words
    elif kind is Unseen.IMPORT:
        names = words if len(words) == 1 and re.fullmatch(r"\w[\w.]*\.\*", words[0]) else ()
        packages += filter(str.isidentifier, (word.partition(".")[0] for word in words))
    return Doubt(kind, module.path, line, what, tuple(filter(None, dict.fromkeys(packages))), names)
