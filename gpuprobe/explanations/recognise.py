"""From a pasted traceback or build log to rules."""

import functools
import re
import shlex
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from gpuprobe.elf.demangle import demangle
from gpuprobe.explanations.lines import Passage, passages_with, site_in
from gpuprobe.explanations.tables import Message, explanations, messages
from gpuprobe.model.explanation import Diagnosis, Sighting
from gpuprobe.model.finding import Rule

_SIGHTINGS = 5
_QUOTED = 300
# A name starts only where a word does, which keeps matching linear.
_IN_NAME = r"""[^\s'"`(\[:=]"""
_NAMES = {
    "<file>": rf"(?<!{_IN_NAME})(?P<file>{_IN_NAME}++)",
    "<subject>": rf"(?<!{_IN_NAME})(?P<subject>{_IN_NAME}++)",
    # lld prints the name demangled.
    "<symbol>": r"(?P<subject>[\w$]++(?:\.\w++|::[\w$~]++)*+)",
}
_ENVIRONMENT = re.compile(r"(.+)/lib(?:64)?/python[0-9.t]+/site-packages")


class _Found(NamedTuple):
    """A passage of the log that matches a known message."""

    row: int
    """Of the table of messages."""
    match: re.Match[str]
    passage: Passage


def recognise(log: BinaryIO) -> tuple[Diagnosis, ...]:
    """Each kind of error that the log holds, in the order in which they first appear."""
    table = messages()
    seen: dict[int, dict[str, _Found]] = {}
    for passage in passages_with(list(_rows_by_cue()), log):
        if found := _best_match(passage):
            kind = seen.setdefault(found.row, {})
            if len(kind) <= _SIGHTINGS:
                names = found.match.groupdict()
                kind.setdefault(names.get("subject") or names.get("file") or "", found)
    rows = [row for row in seen if not table[row].vague] or list(seen)
    return tuple(_diagnosis(table[row], list(seen[row].values())) for row in rows)


@functools.cache
def _rows_by_cue() -> dict[str, int]:
    return {cue: row for row, message in enumerate(messages()) for cue in message.cues}


def _best_match(passage: Passage) -> _Found | None:
    """The first message in the table that a reading fits, by the reading that names the most."""
    candidates = sorted((_rows_by_cue()[cue], cue) for cue in passage.cues)
    best, best_rank = None, (len(messages()), 0)
    for text in passage.readings:
        for row, cue in candidates:
            if cue in text and (match := _compiled(messages()[row].pattern).search(text)):
                if (rank := (row, match.groups().count(None))) < best_rank:
                    best, best_rank = _Found(row, match, passage), rank
                break
        if best_rank == (candidates[0][0], 0):
            break
    return best


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"(?<!\?P)<[a-z]+>", lambda mark: _NAMES[mark[0]], pattern))


def _diagnosis(message: Message, seen: list[_Found]) -> Diagnosis:
    rule = explanations()[Rule(message.rule)]
    sightings = [_sighting(message, each.passage.number, each.match) for each in seen]
    site = site_in(seen[0].match.string) or seen[0].passage.site
    path = _path_to_check(site, sightings[0].file)
    # Names from the log go in last and in one step, so that none is read as a mark.
    commands = (
        command.replace(" PATH", " {path}").format(
            path=shlex.quote(path), subject=shlex.quote(sightings[0].subject)
        )
        for command in message.next or rule.commands
    )
    return Diagnosis(
        rule.rule,
        tuple(map(Rule, message.also)),
        tuple(sightings[:_SIGHTINGS]),
        len(sightings) > _SIGHTINGS,
        (*_causes_in_name(sightings[0]), *(message.causes or rule.causes)),
        tuple(commands),
    )


def _sighting(message: Message, line: int, match: re.Match[str]) -> Sighting:
    names = match.groupdict()
    file, subject = names.get("file") or "", names.get("subject") or ""
    if file.endswith(("error", "Error")):  # "ImportError: undefined symbol: ..." names none.
        file = ""
    name = demangle(subject)
    means = message.means.format(file=file or "A file", subject=subject, name=name)
    return Sighting(line, _quoted(message, match.string), file, subject, name, means)


def _quoted(message: Message, text: str) -> str:
    if len(text) <= _QUOTED:
        return text
    cue = min(text.find(cue) for cue in message.cues if cue in text)
    start = max(cue - _QUOTED // 2, 0)
    end = start + _QUOTED
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


def _causes_in_name(sighting: Sighting) -> Iterator[str]:
    """What a C++ name gives away about how its file was built."""
    if not sighting.subject.startswith("_Z"):
        return
    if "cxx11" in sighting.subject:
        yield "The name has the new `std::string`: the library may have `_GLIBCXX_USE_CXX11_ABI=0`."
    elif "std::string" in sighting.demangled:
        yield "The name has the old `std::string`: the file has `_GLIBCXX_USE_CXX11_ABI=0`."


def _path_to_check(site: str, file: str) -> str:
    """The environment that the log speaks of, else the file that it names, else "PATH"."""
    if site:
        environment = _ENVIRONMENT.fullmatch(site)
        return environment[1] if environment and not site.startswith("/usr/") else site
    return "PATH" if not file.startswith("/") or file.startswith(("/lib", "/usr/lib")) else file
