"""The result of `gpuprobe fix`."""

from dataclasses import dataclass, field

from gpuprobe.fixes.actions import Action
from gpuprobe.model.finding import Finding, NotChecked


@dataclass(frozen=True)
class Step:
    """One line of a repair."""

    shell: str
    """For a POSIX shell. It asks nothing."""
    why: str
    verified: bool
    """The build was checked again against the real files that the step would leave."""
    action: Action = field(compare=False)
    """The same, typed, and in the target's own paths."""
    findings: tuple[Finding, ...] = field(default=(), compare=False)
    """What it mends."""
    dockerfile: str = ""
    """For an image, the same as a line of its Dockerfile. `shell` then runs inside the image."""


@dataclass(frozen=True)
class Plan:
    """The steps that mend a build's errors, in the order in which to run them."""

    steps: tuple[Step, ...]
    remaining: tuple[Finding, ...]
    """The errors that no step mends. Under `strict`, the warnings too."""
    not_checked: tuple[NotChecked, ...] = ()
    hosts: tuple[str, ...] = ("local",)
    left_warnings: int = 0
    """How many warnings have a step that `strict` would add."""
