"""How much following one import may cost."""

from __future__ import annotations

import time

from gpuprobe.model import limits

_STEPS_A_LOOK = 64


class ExhaustedError(Exception):
    """The source is too much to follow."""


class Budget:
    def __init__(self) -> None:
        self._left = self._next_look = limits.IMPORT_STEPS
        self._deadline = time.process_time() + limits.IMPORT_SECONDS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < self._next_look:
            if self._left < 0 or time.process_time() > self._deadline:
                raise ExhaustedError
            self._next_look = max(self._left - _STEPS_A_LOOK, 0)
