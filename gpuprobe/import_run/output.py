"""What a child prints, split by the step that printed it."""

from __future__ import annotations

import os
import re

KEPT_BYTES = 16_000
"""Of each step. The end is kept, since that is where a crash speaks."""

STARTUP = -1
"""The step before the first import."""


class Output:
    """The end of what a child printed in each step."""

    def __init__(self, mark: str) -> None:
        self._mark = re.compile(re.escape(mark).encode() + rb"([0-9]+);")
        self._step = STARTUP
        self._printed = {STARTUP: b""}

    def read(self, pipe: int) -> bool:
        """Take what is waiting in `pipe`. False once it is closed."""
        chunk = os.read(pipe, 1 << 16)
        text = self._printed[self._step] + chunk
        while found := self._mark.search(text):
            self._printed[self._step] = text[: found.start()][-KEPT_BYTES:]
            self._step, text = int(found[1]), text[found.end() :]
        self._printed[self._step] = text[-KEPT_BYTES:]
        return bool(chunk)

    def of(self, step: int) -> str:
        return self._printed.get(step, b"").decode(errors="backslashreplace")
