"""What each architecture's decoder tells the search."""

from enum import IntEnum
from typing import Any, NamedTuple

Instruction = Any
"""An architecture's own record. Each has `ip`, `next_ip` and `near_branch_target`, which is 0
unless it names where it goes."""

LOOP_BYTES = 128
"""The longest loop that may run through a table of functions."""


class ControlFlow(IntEnum):
    """Where an instruction sends control."""

    NEXT = 0
    CALL = 1
    JUMP = 2
    BRANCH = 3
    INDIRECT_CALL = 4
    INDIRECT_JUMP = 5
    RETURN = 6
    TRAP = 7
    INVALID = 8
    CPUID = 9
    """Asks the CPU what it has."""
    EXTENSION = 10
    """Goes on to the next instruction, on a CPU with the right features."""


class DecodedFunction(NamedTuple):
    """A function's calls, and its instructions above the baseline."""

    callees: tuple[int, ...]
    """Where its direct calls, and its jumps to other code, lead."""
    size: int = 0
    sites: dict[str, int] | None = None
    """For each feature, the first instruction that needs it."""
    cpuid: bool = False
    loops: tuple[int, ...] = ()
    """The ends of short loops that call through a pointer."""


class Share(NamedTuple):
    """How many of a file's sampled functions use a feature's encoding."""

    feature: str
    wide: int
    """Sampled functions that use the feature's form."""
    total: int
    """Those that use it or the form that it replaces."""

    def reaches(self, share: float, fewest: int = 5) -> bool:
        return self.wide >= max(fewest, share * self.total)
