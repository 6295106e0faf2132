"""What an expression is known to be when source is followed without being run.

Strings, numbers, None and tuples stand for themselves, and paths are strings.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, final

from gpuprobe.pyimport.budget import CURSORY, THOROUGH

if TYPE_CHECKING:
    from gpuprobe.pyimport.heap import Heap
    from gpuprobe.pyimport.outline import Outline
    from gpuprobe.pyimport.raising import Kind
    from gpuprobe.pyimport.trace import Attempt

Value: TypeAlias = (
    "bool | int | str | tuple[Value, ...] | dict[Value, Value] | Items | Unknown | External"
    " | Module | Function | Partial | Class | Instance | None"
)
Names: TypeAlias = "dict[str, Value]"

LONGEST_TEXT = 4096
MOST_ITEMS = 256
_LONGEST_WORD, _MOST_WORDS, _MOST_PARTS, _MOST_OPTIONS = 400, 48, 1024, 16
LOADER = "\0loader"
"""Among the words of an unknown value: something that opens libraries went into it."""
SUCCESSOR = "_\0successor"
"""Among a module's variables: the module that has taken its place in `sys.modules`."""
_OPENERS = frozenset(
    {"ctypes", "ctypes.CDLL", "ctypes.PyDLL", "ctypes.cdll", "ctypes.pydll", "_ctypes.dlopen"}
    | {"ctypes.cdll.LoadLibrary", "ctypes.pydll.LoadLibrary", "sys.setdlopenflags"}
)


class Caught(NamedTuple):
    """A loader's or an import's exception, or its text."""

    kind: Kind | None
    """None for the text."""
    messages: tuple[str, ...]
    """Its text is one of these."""


@final
class Unknown:
    """A value of which only the strings that went into it are known; `*` is an unknown part."""

    __slots__ = ("caught", "truth", "words")

    def __init__(
        self, words: Iterable[str] = (), truth: bool | None = None, caught: Caught | None = None
    ) -> None:
        self.caught = caught
        self.truth = truth
        """Known for `unknown or "text"`."""
        self.words = tuple(dict.fromkeys(words))[:_MOST_WORDS]


UNKNOWN = Unknown()
OBJECT = Unknown(truth=True)


@final
class External:
    """The dotted name of something in the standard library, or in a package that is absent."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name[:LONGEST_TEXT]


@final
class Items:
    """A list or a set. It is `exact` while nothing unseen can have changed it."""

    __slots__ = ("exact", "values")

    def __init__(self, values: Iterable[Value], exact: bool = True) -> None:
        self.values = list(islice(values, MOST_ITEMS))
        self.exact = exact and len(self.values) < MOST_ITEMS


@final
class Module:
    """An imported module. Its variables are in the `Heap` of each trace that has it."""

    def __init__(
        self, name: str, path: str = "", folders: Sequence[str] = (), outline: Outline | None = None
    ) -> None:
        self.name, self.path, self.folders, self.outline = name, path, folders, outline
        self.top = name.partition(".")[0]
        self.root = self.top
        """What a user imports first: the outermost package above it that is not a namespace."""
        self.loads = bool(outline and outline.loads)
        """Whether its source mentions loading native code."""
        self.effort = THOROUGH if self.loads else CURSORY
        self.package = name if folders else name.rpartition(".")[0]
        self.failed_star: Sequence[Attempt] = ()
        """The loads for which its `from ... import *` failed."""
        self.imports: dict[Module, bool] = {}
        """What it imports, and whether surely."""
        self.needs: dict[Module, None] = {}
        """What it surely imports, with no handler of its own that would go on without."""
        self.lacks: dict[str, None] = {}
        """The top-level packages that it needs in that way, and that are not on the path."""


@final
class Frame:
    """A scope: of a call, a class or a comprehension, or without a parent, of a module."""

    __slots__ = ("globals", "loads_before", "module", "names", "parent", "results", "statement")

    def __init__(self, module: Module, parent: Frame | None, names: Names) -> None:
        self.module, self.parent, self.names = module, parent, names
        self.globals: tuple[str, ...] = ()
        self.results: list[Value] = []
        self.loads_before: int | None = None
        """Of a call: how many attempts the trace had at its start."""
        self.statement: ast.stmt | None = None
        """The one that is being followed."""


@final
class Function:
    """A function of the source, or with an `owner`, a bound method."""

    __slots__ = ("certain", "frame", "node", "owner")

    def __init__(
        self, node: ast.FunctionDef, frame: Frame, owner: Value = None, certain: bool = True
    ) -> None:
        self.node, self.frame, self.owner = node, frame, owner
        self.certain = certain
        """False where its name may stand for something else."""


@final
class Partial:
    """What `functools.partial` returns."""

    __slots__ = ("arguments", "callee", "named")

    def __init__(self, callee: Value, arguments: list[Value], named: Names) -> None:
        self.callee, self.arguments, self.named = callee, arguments, named


@final
class Class:
    """A class of the source, whose body is followed when its `members` are first needed."""

    __slots__ = ("frame", "members", "node")

    def __init__(self, node: ast.ClassDef, frame: Frame) -> None:
        self.node, self.frame = node, frame
        self.members: Names | None = None


@final
class Instance:
    """An object of a `Class`."""

    __slots__ = ("changed", "kind", "names")

    def __init__(self, kind: Class) -> None:
        self.kind = kind
        self.changed = False
        """Its attributes have been set in a way that was not followed."""
        self.names: Names = {}


_CALLABLE = frozenset({External, Function, Partial, Class, Instance})
_WORDY = _CALLABLE | {str, Unknown}


def record(heap: Heap, **attributes: Value) -> Module:
    """An object of the standard library's, of which these attributes are known."""
    made = Module("<object>")
    heap.create(made, attributes)
    return made


def may_load(value: Value) -> bool:
    """Whether calling it, or something that it holds, may open a library."""
    return LOADER in " ".join(words_of(value))


def _opens(value: Value) -> bool:
    value = value.callee if type(value) is Partial else value
    if type(value) is External:
        return value.name in _OPENERS
    value = value.kind if type(value) is Instance else value
    if type(value) is not Function and type(value) is not Class:
        return False
    module = value.frame.module
    return module.loads and module.outline is not None and module.outline.opens(value.node)


def is_external(value: Value, *names: str) -> bool:
    return type(value) is External and value.name in names


def is_constant(value: Value, depth: int = 2) -> bool:
    if type(value) is tuple:
        return depth > 0 and all(is_constant(each, depth - 1) for each in value)
    return value is None or type(value) in (str, int, bool)


def truth(value: Value) -> bool | None:
    """None where it cannot be decided."""
    if isinstance(value, Unknown):
        return value.truth
    if isinstance(value, Items):
        return bool(value.values) if value.exact else None
    return None if isinstance(value, (External, Instance, Partial, dict)) else bool(value)


def words_of(value: Value) -> tuple[str, ...]:
    if isinstance(value, Unknown):
        return value.words
    if isinstance(value, str):
        return (value,) if 0 < len(value) < _LONGEST_WORD else ()
    if not isinstance(value, (tuple, Items, dict)):
        return (LOADER,) if type(value) in _CALLABLE and _opens(value) else ()
    parts = (each for each in islice(_parts(value, 3), _MOST_PARTS) if type(each) in _WORDY)
    return tuple(islice((word for part in parts for word in words_of(part)), _MOST_WORDS))


def _parts(whole: tuple[Value, ...] | Items | dict[Value, Value], depth: int) -> Iterator[Value]:
    """Depth first. Collections share their parts, so a few lines of source can make billions."""
    parts = whole.values if isinstance(whole, Items) else whole
    for part in chain(parts, parts.values()) if isinstance(parts, dict) else parts:
        yield part
        if depth > 1 and isinstance(part, (tuple, Items, dict)):
            yield from _parts(part, depth - 1)


def made_from(values: Iterable[Value]) -> Unknown:
    words: tuple[str, ...] = ()
    for value in values:
        if value is not UNKNOWN and value is not None:
            more = value.words if type(value) is Unknown else words_of(value)
            words = (
                tuple(dict.fromkeys(words + more))[:_MOST_WORDS]
                if words and more
                else words or more
            )
    return Unknown(words) if words else UNKNOWN


def either(first: Value, second: Value) -> Value:
    """What a name is after an assignment that may not have happened."""
    if first is second or (is_constant(first) and is_constant(second) and first == second):
        return first
    callables = (Module, External, Function, Class)
    if type(first) in callables or type(second) in callables:
        if _opens(first) != _opens(second) and type(first) in (External, Function):
            return Unknown([LOADER])
        if type(first) is Function and type(second) in callables:
            return Function(first.node, first.frame, first.owner, certain=False)
        # Which of the two it is can decide no condition, so only a pair of them is kept.
        if type(first) in callables and type(second) in callables:
            return first
        return Unknown([LOADER]) if _opens(first) or _opens(second) else UNKNOWN
    return made_from((first, second))


def joined(parts: Iterable[Value]) -> Value:
    """Strings put end to end, with `*` for each that is unknown."""
    texts, known = [""], True
    for part in parts:
        if type(part) in (str, int):
            options: tuple[str, ...] = (str(part),)
        else:
            options, known = (*words_of(part)[:_MOST_OPTIONS], "*"), False
        texts = [(text + option)[:LONGEST_TEXT] for text in texts for option in options]
        texts = texts if len(texts) <= _MOST_WORDS else [*texts[: _MOST_WORDS - 1], texts[-1]]
    return texts[0] if known else Unknown(text for text in texts if text.strip("*"))
