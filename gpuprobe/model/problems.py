"""How a file at fault comes to be loaded: the part of a problem that is public and stored."""

from typing import NamedTuple

from gpuprobe.model.build import Origin


class Undecided(NamedTuple):
    """Why it is not known whether a failure makes an import fail."""

    doubts: tuple[str, ...]
    """The code that was not understood, each with its place."""
    modules: tuple[str, ...]
    """Those whose real import would tell."""
    unproved: bool
    """That code may prevent the failure altogether."""
    arguments: tuple[str, ...] = ()
    """What points `gpuprobe imports` at this build."""


class Use(NamedTuple):
    """How a file at fault comes to be loaded."""

    file: str
    origin: Origin
    chain: tuple[str, ...]
    required: bool
    spare: bool
    """It is a variant of which another loads, or a feature that is merely suggested."""
    program: bool
    feature: str | None
    back_end: bool
    files: tuple[str, ...]
    """Every file that the cause affects, entry points included."""
    after: str = ""
    """Another package of its distribution, after whose import it loads."""
    undecided: Undecided | None = None
