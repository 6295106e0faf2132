"""What a container image says of itself."""

from __future__ import annotations

from collections.abc import Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from gpuprobe.model.finding import NotChecked


class ImageKind(StrEnum):
    """What an image was made for. Unpacked, it keeps its kind where its files show that."""

    OCI = "oci"
    """Docker's too."""
    SIF = "sif"
    ENROOT = "enroot"
    ROOT = "root"
    """A root file system with no configuration."""


class Layer(NamedTuple):
    """One layer of an image."""

    number: int
    """From 1, the lowest."""
    digest: str
    instruction: str = ""
    """The Dockerfile line that made it, where the image's history has it."""


class Image(NamedTuple):
    """An image's configuration. Its files are a `FileSystem`."""

    name: str
    """As the user gave it."""
    kind: ImageKind
    platform: str = ""
    """As it states it: "linux/amd64"."""
    env: Mapping[str, str] = MappingProxyType({})
    labels: Mapping[str, str] = MappingProxyType({})
    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()
    working_dir: str = "/"
    user: str = ""
    layers: tuple[Layer, ...] = ()
    scripts: tuple[str, ...] = ()
    """Shell files that its runtime reads at the start, and that do more than `env` shows."""
    gaps: tuple[NotChecked, ...] = ()
    """What was left out in reading it."""
