"""The place where a real import crashed."""

from typing import NamedTuple


class CrashSite(NamedTuple):
    """The file, instruction and function at which an import crashed."""

    library: str
    """Empty for code that was made at run time."""
    offset: int
    code: str
    """The bytes from there on, in hexadecimal."""
    instruction: str = ""
    """Empty where it cannot be decoded, as on other architectures than x86-64 and Arm."""
    function: str = ""
    features: tuple[str, ...] = ()
    """What the instruction needs above the baseline: ("SSE4.1",)."""
    level: str | None = None
