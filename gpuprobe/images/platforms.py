"""Platforms, as an image's index and `--platform` name them."""

from __future__ import annotations

from typing import NamedTuple

from gpuprobe.model.errors import InputError

_ARCHITECTURES = {"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "i686": "386"}
_FIRST_VARIANTS = {"amd64": "v1", "arm64": "v8"}


class Platform(NamedTuple):
    """In Go's words: linux/amd64, linux/arm64/v8."""

    os: str
    architecture: str
    variant: str = ""

    @classmethod
    def parse(cls, text: str) -> Platform:
        """As Docker does, it also takes a bare architecture, and the names of `uname -m`."""
        parts = text.strip().lower().split("/")
        parts = ["linux", *parts] if len(parts) == 1 else parts
        if len(parts) > 3 or not all(parts) or parts[1] == "linux":
            raise InputError(f"--platform {text[:80]!r}: not a platform, such as linux/arm64")
        return cls(parts[0], _ARCHITECTURES.get(parts[1], parts[1]), *parts[2:])

    def accepts(self, other: Platform) -> bool:
        """With no variant, it takes any."""
        return self[:2] == other[:2] and (not self.variant or self.is_exactly(other))

    def is_exactly(self, other: Platform) -> bool:
        first = _FIRST_VARIANTS.get(self.architecture, "")
        return self[:2] == other[:2] and (self.variant or first) == (other.variant or first)

    def __str__(self) -> str:
        return "/".join(filter(None, self))


class Choice(NamedTuple):
    """Which of several images is wanted."""

    platform: Platform
    insisted: bool = False
    """The user named it. Otherwise an image with only one platform is taken as it is."""
    tag: str = ""
