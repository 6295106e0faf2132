"""Answers to `tree` and `why`."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class TreeNode:
    """A library in a dependency tree, with those that it needs."""

    name: str
    """As it was asked for."""
    path: str | None
    """None where no search found it."""
    via: str | None
    """The loader's rule that found it."""
    needs: tuple[TreeNode, ...] = ()
    repeated: bool = False
    """Its own needs are shown where the loader first met it."""
    problem: str | None = None
    searched: tuple[tuple[str, str], ...] = ()
    """For one that is missing, each place with the rule that names it."""

    @property
    def complete(self) -> bool:
        return self.problem is None and all(each.complete for each in self.needs)


@dataclass(frozen=True)
class SymbolUse:
    """One file's reference to a symbol, or its definition of it."""

    file: str
    version: str | None = None
    weak: bool = False
    bound_to: str | None = None
    """For a file that needs it, the file that the loader would take it from."""


@dataclass(frozen=True)
class SymbolStory:
    """The files that need, define and hide one symbol."""

    mangled: str
    demangled: str
    needed_by: tuple[SymbolUse, ...]
    defined_by: tuple[SymbolUse, ...]
    hidden_in: tuple[str, ...]
    """Files that define it without exporting it."""
