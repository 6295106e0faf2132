"""Baselines: findings that were accepted once, known again after a rebuild elsewhere."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from gpuprobe.formats import shapes
from gpuprobe.formats.documents import BASELINE, decode, parse_object
from gpuprobe.fs.local import LOCAL
from gpuprobe.fs.user_files import ensure_writable, reading, write_atomically
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Finding, Rule, Severity
from gpuprobe.model.options import Options
from gpuprobe.model.replaced import all_accepted, symbols_of
from gpuprobe.model.report import Report

_STORE_HASH = re.compile(r"\b[0-9a-z]{32}-")


class Accepted(NamedTuple):
    """A finding without the folders that it was found in. An empty set stands for any."""

    rule: Rule
    severity: Severity
    subject: str
    files: frozenset[str] = frozenset()
    symbols: frozenset[str] = frozenset()
    hosts: frozenset[str] = frozenset()
    reason: object = None
    """What the user has noted beside it."""

    def covers(self, other: Accepted) -> bool:
        """False for a finding that is graver, or takes in another file, symbol or host."""
        # The subject of a finding about many symbols is one of them, and changes as they go.
        same_cause = other.subject == self.subject or other.subject in self.symbols
        return (
            other.rule is self.rule
            and same_cause
            and other.severity.rank >= self.severity.rank
            and (not self.files or other.files <= self.files)
            and (not self.symbols or other.symbols <= self.symbols)
            and (not self.hosts or other.hosts <= self.hosts)
        )


class Baseline:
    """The baseline of one run: the one to read, or the one to write."""

    def __init__(self, options: Options) -> None:
        self._target = target = options.write_baseline
        if target is None:
            self._accepted = read_baseline(options.baseline or "")
            return
        ensure_writable(target)
        if LOCAL.read_bytes(target, 1):
            try:
                read_baseline(target)
            except InputError as error:
                raise InputError(f"--write-baseline will not replace {error}") from None

    def accept(self, report: Report, ignored: Callable[[Finding], bool]) -> list[Finding]:
        """The findings that it covers. One that is being written covers them all.

        Of the findings that one replaces, some may be `ignored` and the others covered.
        """
        folders = {path.path: path.folders for path in report.paths}
        # Notes fail nothing, so a baseline has no need to hide them.
        grave = [each for each in report.findings if each.severity is not Severity.NOTE]

        def key(finding: Finding) -> Accepted:
            return portable(finding, folders.get(finding.path, ()))

        def covered(finding: Finding) -> bool:
            whole = self._covers(finding, key(finding))
            return whole or all_accepted(finding, lambda part: ignored(part) or covered(part))

        if self._target is None:
            return list(filter(covered, grave))
        if any(path.error for path in report.paths):
            return []  # What was accepted for the path that could not be checked would be lost.
        _write_baseline(self._target, map(key, grave))
        return grave

    def _covers(self, finding: Finding, key: Accepted) -> bool:
        """By one entry, or by an entry for each of its libraries or symbols."""
        if any(old.covers(key) for old in self._accepted):
            return True
        anywhere = key._replace(files=frozenset())
        libraries = (_portable_path(each, ()) for each in finding.details.get("libraries", ()))
        parts = [anywhere._replace(subject=each) for each in libraries] or [
            anywhere._replace(subject=each, symbols=frozenset([each])) for each in key.symbols
        ]
        files: set[str] = set()
        for part in parts:
            if not (entries := [old for old in self._accepted if old.covers(part)]):
                return False
            files.update(*(old.files or key.files for old in entries))
        return bool(files) and key.files <= files


def portable(finding: Finding, folders: Sequence[str]) -> Accepted:
    """`folders` are those of the checked path, most specific first."""
    files = [finding.file, *finding.details.get("files", ())]
    if not folders:  # Saved requirements, which stand for their build.
        files = ["." if file and file == finding.path else file for file in files]
    return Accepted(
        finding.rule,
        finding.severity,
        _STORE_HASH.sub("", finding.subject),
        frozenset(_portable_path(file, folders) for file in files if file),
        frozenset(symbols_of(finding)),
        frozenset([finding.host]),
    )


def _portable_path(path: str, folders: Sequence[str]) -> str:
    if not folders and not os.path.isabs(path):
        return _STORE_HASH.sub("", path)  # It is named from the build already.
    for folder in folders:
        if path.startswith(folder + "/"):
            return _STORE_HASH.sub("", path[len(folder) + 1 :])
    return "." if path in folders else _STORE_HASH.sub("", os.path.basename(path))


def _accepted(rule: str, **fields: Any) -> Accepted:
    sets: Any = {key: frozenset(each) for key, each in fields.items() if type(each) is tuple}
    return Accepted(Rule.parse(rule), **(fields | sets))


_SET = shapes.abbreviated(shapes.list_of(shapes.TEXT), lambda one: [one])._replace(
    write=sorted, required=False
)
_ENTRY = shapes.record(
    _accepted,
    rule=shapes.TEXT,
    subject=shapes.TEXT,
    severity=shapes.one_of(Severity),
    hosts=_SET,
    files=_SET,
    symbols=_SET,
    reason=shapes.ANY,
)
_DOCUMENT = shapes.record(dict, accepted=shapes.list_of(_ENTRY))


def read_baseline(path: str) -> tuple[Accepted, ...]:
    with reading(path) as data:
        # Format 1 of baselines lets the last of two equal keys count.
        document = parse_object(decode(data), unique_keys=False)
        return tuple(_DOCUMENT.read(BASELINE.members(document), "")["accepted"])


def _write_baseline(path: str, accepted: Iterable[Accepted]) -> None:
    hosts: dict[Accepted, frozenset[str]] = {}
    for each in accepted:
        key = each._replace(hosts=frozenset())
        hosts[key] = hosts.get(key, frozenset()) | each.hosts
    entries = (_ENTRY.write(each._replace(hosts=names)) for each, names in hosts.items())
    head = {"schema": BASELINE.schema, "kind": "baseline"}
    document = {**head, "accepted": sorted(entries, key=json.dumps)}
    write_atomically(path, json.dumps(document, indent=2) + "\n")
