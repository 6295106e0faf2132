"""Finds the lines that hold a cue (an error's fixed words) in a log, in bounded memory."""

import codecs
import functools
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import BinaryIO, NamedTuple

from gpuprobe.explanations.wrapping import Row, Wrapped

_BLOCK = 1 << 20
_REACH = 5000
"""How much of a long line is kept on each side of a cue. Mangled names run to some 4,000 bytes."""
_COLOUR = re.compile(rb"\x1b\[[0-9;]{0,32}[A-Za-z]")
_SITE = re.compile(rb"""(?<![\w.~-])/[^\s"':(]{1,500}/(?:site|dist)-packages\Z""")
_BOX = "│"
_BLANKS = f" \t\r{_BOX}"
# What is put before each line: a time, a rank, a Docker step or service, a Nix derivation's name
# or a quotation mark, and pytest's E.
_MARGIN = re.compile(
    rb"\n(?:[ \t]{0,16}(?:\d{4}-\d\d-\d\d[T ][\d:.,]+Z?|\d\d:\d\d:\d\d[\d.]*"
    rb"|\[(?:rank)?[\d:.TZ /+-]{1,40}\]:?|#\d+ \d+\.\d+|[\w.-]{1,80} {1,40}\||[\w.+-]{0,80}>"
    rb"|E(?=  )) ){1,3}"
)


class Passage(NamedTuple):
    """A line with a cue, or the lines that one was wrapped over."""

    number: int
    cues: set[str]
    readings: Iterable[str]
    site: str
    """The last site-packages folder that the log has named so far, or ""."""


def passages_with(cues: Sequence[str], log: BinaryIO) -> Iterator[Passage]:
    number, site = 1, ""
    for data in _blocks(log):
        block, done = _Block(data), 0
        for first, last, found in block.places_of(cues):
            end = block.lines.ends[last] + last
            site, done = _last_site(data, done, end) or site, end
            for own, readings in block.readings(first, last, found):
                yield Passage(number + first, own, readings, site)
        number += data.count(b"\n")
        site = _last_site(data, done, len(data)) or site


def site_in(text: str) -> str:
    """The last site-packages folder that a text names, or ""."""
    data = text.encode(errors="surrogateescape")
    return _last_site(data, 0, len(data))


class _Block:
    """Part of a log, searched without margins or spaces so that no line break hides a cue."""

    def __init__(self, data: bytes) -> None:
        bare = _MARGIN.sub(b"\n", b"\n" + data)[1:]
        self._squeezed = bare.replace(_BOX.encode(), b"").translate(None, b" \t\r")
        self._cued: set[int] = set()
        self.lines = _Lines(data, bare)
        self._wrapped = Wrapped(functools.lru_cache(256)(self.lines.row))

    def places_of(self, cues: Sequence[str]) -> list[tuple[int, int, set[str]]]:
        """The first and the last line of each, with the cues that lie there."""
        places: list[tuple[int, int, set[str]]] = []
        for first, last, cue in sorted(self._hits(cues)):
            if not all(map(self._wrapped.may_continue, range(first, last))):
                continue
            self._cued.update(range(first, last + 1))
            if places and first <= places[-1][1]:
                start, end, found = places.pop()
                places.append((start, max(end, last), found | {cue}))
            else:
                places.append((first, last, {cue}))
        return places

    def readings(
        self, first: int, last: int, cues: set[str]
    ) -> Iterator[tuple[set[str], Iterable[str]]]:
        if self.lines.row(first).text:
            yield cues, self._wrapped.readings(first, last, self._cued.__contains__)
            return
        line = self.lines.bare[first]
        for start, end in sorted({span for cue in cues for span in _spans(cue.encode(), line)}):
            yield cues, [_text(line[start:end]).strip()]

    def _hits(self, cues: Sequence[str]) -> Iterator[tuple[int, int, str]]:
        text = self._squeezed.replace(b"\n", b"")
        ends: list[int] = []
        for cue in cues:
            sought = cue.replace(" ", "").encode()
            at = text.find(sought)
            while at >= 0:
                ends = ends or list(accumulate(map(len, self._squeezed.split(b"\n"))))
                first = bisect_right(ends, at)
                yield first, bisect_right(ends, at + len(sought) - 1), cue
                at = text.find(sought, max(at, ends[first] - len(sought)) + 1)


class _Lines:
    """A block's lines, with and without their margins. Most blocks are never split."""

    def __init__(self, shown: bytes, bare: bytes) -> None:
        self._shown, self._bare = shown, bare

    @functools.cached_property
    def shown(self) -> list[bytes]:
        return self._shown.split(b"\n")

    @functools.cached_property
    def bare(self) -> list[bytes]:
        return self._bare.split(b"\n")

    @functools.cached_property
    def ends(self) -> list[int]:
        """Not counting the line feeds."""
        return list(accumulate(map(len, self.shown)))

    def row(self, at: int) -> Row:
        """Empty also for one that no screen has wrapped: it is long, or a progress bar."""
        there = 0 <= at < len(self.shown) and len(self.shown[at]) <= _REACH
        if not there or b"\r" in self.bare[at].rstrip():
            return Row("", 0, False)
        text, width = _text(self.bare[at]), len(_text(self.shown[at]).rstrip(_BLANKS))
        return Row(text.strip(_BLANKS), width, text[:1] == " " and text[1:2] not in _BLANKS)


def _blocks(log: BinaryIO) -> Iterator[bytes]:
    """Whole lines. A line that is longer than a block comes in pieces that overlap."""
    rest = b""
    wide: bool | None = None
    while data := log.read(_BLOCK):
        if wide is None:  # PowerShell redirects to UTF-16. The cues are ASCII.
            wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            data = data[2:] if wide else data.removeprefix(codecs.BOM_UTF8)
        data = rest = _COLOUR.sub(b"", rest + (data.replace(b"\0", b"") if wide else data))
        end = data.rfind(b"\n") + 1
        if len(data) - end > _BLOCK:
            space = data.rfind(b" ", -_REACH)  # Not in the middle of a name.
            yield data[:space] if space > 0 else data
            rest = data[-2 * _REACH :]
        elif len(data) >= _BLOCK:
            end = _after_short_line(data, end)
            yield data[:end]
            rest = data[end:]
    yield rest


def _after_short_line(data: bytes, end: int) -> int:
    """A place shortly before `end` where a wrapped message is least likely to go on."""
    lines = data[max(end - 2 * _REACH, 0) : end].split(b"\n")[1:-1]
    shortest = min(range(len(lines)), key=lambda at: len(lines[at]), default=0)
    return end - sum(len(line) + 1 for line in lines[shortest + 1 :])


def _spans(cue: bytes, line: bytes) -> Iterator[tuple[int, int]]:
    at = line.find(cue)
    while at >= 0:
        low, high = max(at - _REACH, 0), min(at + _REACH, len(line))
        # A progress bar ends its lines with a bare CR.
        if (found := line.find(b"\r", at, high)) >= 0:
            high = found
        yield max(low, line.rfind(b"\r", low, at) + 1), high
        at = line.find(cue, max(high - len(cue), at) + 1)


def _last_site(block: bytes, start: int, end: int) -> str:
    at = block.rfind(b"-packages/", start, end)
    found = at >= 0 and _SITE.search(block, max(at - 500, 0), at + len("-packages"))
    return _text(found[0]) if found else ""


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")
