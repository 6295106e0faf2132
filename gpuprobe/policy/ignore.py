"""`--ignore RULE[:GLOB]`."""

from __future__ import annotations

import fnmatch
from collections.abc import Iterable

from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import Finding, Rule
from gpuprobe.model.replaced import all_accepted, symbols_of


class Ignores:
    """The patterns that the user has given for each rule."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._globs: dict[Rule, list[str]] = {}
        for text in texts:
            rules, colon, glob = text.partition(":")
            if colon and not glob.strip():
                raise InputError(f"{text!r} has no pattern after its colon")
            for rule in rules.split(","):
                self._globs.setdefault(Rule.parse(rule), []).append(glob.strip() or "*")

    def cover(self, finding: Finding) -> bool:
        """True if the patterns match the finding, or all those that it replaces."""
        return self._match(finding) or all_accepted(finding, self.cover_part)

    def cover_part(self, part: Finding) -> bool:
        """For a finding that was replaced. Any of its symbols may once have been its subject."""
        globs = self._globs.get(part.rule, ())
        return self.cover(part) or any(_matches(s, g) for s in symbols_of(part) for g in globs)

    def _match(self, finding: Finding) -> bool:
        """True if the patterns match the finding's subject, or every file that has the fault."""
        globs = self._globs.get(finding.rule, ())
        if any(_matches(finding.subject, glob) for glob in globs):
            return True

        def covered(path: str) -> bool:
            # Saved requirements name a file from its build, with no "/" before its first folder.
            rooted = path if path.startswith("/") else f"/{path}"
            return any(
                _matches(path, glob) or _matches(rooted, "*/" + _tail(glob)) for glob in globs
            )

        affected = finding.details.get("files") or [finding.file]
        is_culprit = finding.file not in affected or finding.file.endswith(f"/{finding.subject}")
        # The other files only suffer from a culprit.
        return (is_culprit and covered(finding.file)) or all(map(covered, affected))


def _tail(glob: str) -> str:
    """A pattern may start at any folder of a path; one that ends in "/" takes all below."""
    return glob.removeprefix("./") + ("*" if glob.endswith("/") else "")


def _matches(text: str, glob: str) -> bool:
    return text == glob or fnmatch.fnmatchcase(text, glob)
