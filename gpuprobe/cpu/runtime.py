"""What a call does, where its name alone says so."""

import functools
from enum import StrEnum

from gpuprobe.tables import rows

GUARD_ACQUIRE = b"__cxa_guard_acquire"


class CallEffect(StrEnum):
    """What a well-known function does other than return."""

    ENDS = "ends"
    THROWS = "throws"
    ESCAPES = "escapes"
    ASKS = "asks"
    MAKES_STRING = "makes-string"
    COPIES_STRING = "copies-string"


@functools.cache
def _names() -> list[tuple[CallEffect, tuple[bytes, ...]]]:
    return [
        (CallEffect(effect), tuple((name + "\0").partition("*")[0].encode() for name in names))
        for effect, *names in rows("cpu/runtime.txt")
    ]


@functools.lru_cache(maxsize=4096)
def effect_of(symbol: bytes) -> CallEffect | None:
    return next((effect for effect, names in _names() if (symbol + b"\0").startswith(names)), None)
