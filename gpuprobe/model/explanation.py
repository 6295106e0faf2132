"""What `gpuprobe explain` says. Texts about rules may hold Markdown's code spans."""

from dataclasses import dataclass

from gpuprobe.model.finding import Rule


@dataclass(frozen=True)
class Explanation:
    """One rule."""

    rule: Rule
    family: str
    summary: str
    meaning: str
    severity: str
    messages: tuple[str, ...]
    """Errors that other programs print for it."""
    causes: tuple[str, ...]
    fixes: tuple[str, ...]
    commands: tuple[str, ...]
    """What to run next."""


@dataclass(frozen=True)
class Sighting:
    """One error message in a log."""

    line: int
    text: str
    file: str
    subject: str
    demangled: str
    means: str


@dataclass(frozen=True)
class Diagnosis:
    """One kind of error in a log."""

    rule: Rule
    also: tuple[Rule, ...]
    """Other rules that show in the same words."""
    sightings: tuple[Sighting, ...]
    """The first few that differ."""
    more: bool
    """Whether the log holds others of the kind."""
    causes: tuple[str, ...]
    commands: tuple[str, ...]
