"""The links of the chain that leads to a file."""

from __future__ import annotations


class ImportStep(str):
    """A link that is an import. It reads "import torch"."""

    module: str

    @classmethod
    def of(cls, module: str) -> ImportStep:
        step = cls(f"import {module}")
        step.module = module
        return step
