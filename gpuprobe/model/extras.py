"""The optional parts of gpuprobe, and what to say where one is not installed."""

import shlex
import sys

from gpuprobe.model.errors import InputError

PACKAGES = {"online": ("tomli-w", "uv"), "registry": ("oras",)}
"""Of each extra in pyproject.toml."""


def missing_extra(name: str, purpose: str) -> InputError:
    """The command names the packages, since a name such as gpuprobe[online] asks the index."""
    command = shlex.join([sys.executable or "python3", "-m", "pip", "install", *PACKAGES[name]])
    return InputError(f"{purpose} needs gpuprobe's extra `{name}`; add it with `{command}`")
