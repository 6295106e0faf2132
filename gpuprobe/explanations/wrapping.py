"""A message that a terminal or a log wrapped over lines, put together again.

Nothing marks a line as wrapped, or a break as lying inside a word. So each way in which the lines
may read is offered, the likeliest first, and the pattern of a message chooses among them.
"""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from gpuprobe.elf.demangle import demangle

_NARROWEST = 38
_USUAL_WIDTHS = (72, 78, 79, 80, 100, 120, 132)
_NEIGHBOURS = 4
_MOST_LINES = 128
_MOST_DOUBTS = 6
# How many lines before and after its cue the rest of a message may take, names apart.
_REACHES = ((0, 0), (0, 1), (1, 0), (1, 1), (0, 2), (2, 0), (1, 2))

_END_OF_SYMBOL = re.compile(r"""[\w$][\w$.]*(?:,(?: version\b.*)?|[\\'")]*)""")
_NO_WORD = re.compile(r"[a-z]+[A-Z_]\w*$|.*, version ")
_START_OF_FILE = re.compile(r"""['"(]?lib|.*/|.*\.so""")
_WHOLE_LIBRARY = re.compile(r"\.so(?:\.\d+)*$")
_LABELS = ("Error:", "error:", "libraries:", "library")


class Row(NamedTuple):
    """A line as it was shown."""

    text: str
    """Without its margins."""
    width: int
    """With them."""
    after_space: bool
    """It starts with one space, which is no indentation but was the next to be printed."""


class Wrapped:
    """Joins wrapped lines."""

    def __init__(self, row: Callable[[int], Row]) -> None:
        """`row` gives a line by its number, and an empty one where there is none."""
        self._row = row

    def may_continue(self, at: int) -> bool:
        """Whether the next line's first word can have been too much for this one."""
        line, rest = self._row(at).text, self._row(at + 1).text
        filled = len(line) + 1 + len(rest.partition(" ")[0])
        return bool(line and rest) and filled >= max(_NARROWEST, len(rest))

    def readings(self, first: int, last: int, taken: Callable[[int], bool]) -> Iterator[str]:
        """Of the lines that a cue lies in. Those that are `taken` hold another message."""
        first, last = self._with_whole_names(first, last)
        for before, after in _REACHES:
            added = (*range(first - before, first), *range(last + 1, last + after + 1))
            breaks = (*range(first - before, first), *range(last, last + after))
            if all(map(self.may_continue, breaks)) and not any(map(taken, added)):
                yield from self._joined(*self._with_whole_names(first - before, last + after))

    def _with_whole_names(self, first: int, last: int) -> tuple[int, int]:
        while last - first < _MOST_LINES and self._cuts_a_name(last):
            last += 1
        while last - first < _MOST_LINES and self._cuts_a_name(first - 1):
            first -= 1
        return first, last

    def _joined(self, first: int, last: int) -> Iterator[str]:
        texts = [self._row(at).text for at in range(first, last + 1)]
        joints: list[Sequence[str]] = [self._joints(at) for at in range(first, last)]
        for chosen in itertools.islice(itertools.product(*joints, [""]), 1 << _MOST_DOUBTS):
            yield "".join(text + joint for text, joint in zip(texts, chosen, strict=True))

    def _joints(self, at: int) -> Sequence[str]:
        return ("",) if self._cuts_a_name(at) else (" ", "")

    def _cuts_a_name(self, at: int) -> bool:
        """A name that is cut short matches as well as a whole one, so this takes evidence."""
        line, rest = self._row(at), self._row(at + 1)
        if not self.may_continue(at) or rest.width > line.width or rest.after_space:
            return False
        if line.width < _NARROWEST or (len(rest.text) > len(line.text) and " " in rest.text):
            return False
        before, _, head = line.text.rpartition(" ")
        symbol = not before or before.endswith("symbol:") or head.startswith("_Z")
        if symbol and _END_OF_SYMBOL.fullmatch(rest.text):
            return self._cuts_a_symbol(at, head, re.split(r"[^\w$.]", rest.text)[0])
        return self._cuts_a_path(at, before, head, rest.text)

    def _cuts_a_symbol(self, at: int, head: str, tail: str) -> bool:
        if not (head + tail).startswith("_Z"):
            return bool(_NO_WORD.match(self._row(at + 1).text)) or self._is_full(at)
        if demangle(head) == head:
            return True
        # Most words can be read as further parameters.
        a_word = tail.isalpha() and "(" in demangle(head) and not self._is_full(at)
        return not a_word and demangle(head + tail) != head + tail

    def _cuts_a_path(self, at: int, before: str, head: str, rest: str) -> bool:
        tail = rest.partition(" ")[0]
        if head.endswith((":", ",", ";")) or (before and "/" not in head and tail[:3] == "lib"):
            return False
        if _WHOLE_LIBRARY.search(head[-100:]) and tail[0] not in ".:0123456789":
            return False
        labelled = before.endswith(_LABELS)
        if ".so" in head + tail and (labelled or ".so" in head[-2:] + tail[:3]):
            return True
        starts = labelled or not before or _START_OF_FILE.match(head)
        goes_on = ".so" in head + tail or "/" in tail or tail == rest
        return bool(starts and goes_on) and self._is_full(at)

    def _is_full(self, at: int) -> bool:
        """Whether it is as wide as the screen, by its neighbours or by a usual width."""
        line = self._row(at)
        near = [self._row(each) for each in range(at - _NEIGHBOURS, at + _NEIGHBOURS + 1)]
        if any(self._row(each).width > line.width for each in (at - 1, at + 2)):
            return False
        # A message that repeats, with another rank or name, is as long as itself.
        twins = (
            each.width == line.width
            and each.text[:12] != line.text[:12]
            and each.text[-12:] != line.text[-12:]
            for each in near
        )
        return line.width in _USUAL_WIDTHS or len(line.text) in _USUAL_WIDTHS or any(twins)
