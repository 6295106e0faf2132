"""An image as a target's root, and as the builds in it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace

from gpuprobe.fs.local import RootedFS
from gpuprobe.host.roots import in_root, with_settings
from gpuprobe.images.forms import Source, source_of
from gpuprobe.images.opening import open_image
from gpuprobe.images.platforms import Choice, Platform
from gpuprobe.inventory.contents import Contents
from gpuprobe.inventory.contents import python_path as python_path
from gpuprobe.model.build import Interpreter
from gpuprobe.model.errors import PlatformError
from gpuprobe.model.host import Host
from gpuprobe.model.image import Image, ImageKind
from gpuprobe.model.options import Options
from gpuprobe.resolve.caches import Caches
from gpuprobe.resolve.target import Target

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def image_caches(
    name: str, source: Source, options: Options, host: Host, progress: Callable[[str], None] | None
) -> Caches | None:
    """For the image that `host` would pull. None for an archive of something else."""
    platform = Platform.parse(options.platform or host.machine or os.uname().machine)
    opened = open_image(
        name, source, Choice(platform, bool(options.platform)), progress or (lambda _: None)
    )
    if opened is None:
        return None
    image, fs = opened
    # No path starts with the name of a root that is in no folder.
    return Caches(fs, fs.folder if isinstance(fs, RootedFS) else f"image:{name}", image=image)


def for_architecture(
    name: str,
    opened: dict[str | None, Caches],
    options: Options,
    host: Host,
    progress: Callable[[str], None] | None,
) -> Caches:
    """Each host pulls its own platform of an index. One that has none is judged on the first."""
    if host.machine not in opened:
        opened[host.machine] = first = next(iter(opened.values()))
        image, source = first.image, source_of(name)
        if host.machine and not options.platform and source and image and image.layers:
            own = replace(options, platform=host.machine)
            if image.platform.split("/")[:2] != [*Platform.parse(host.machine)[:2]]:
                with suppress(PlatformError):
                    opened[host.machine] = image_caches(name, source, own, host, progress) or first
    return opened[host.machine]


def started(target: Target, image: Image) -> Target:
    """The target as a container of the image has it. Nothing of the host's variables is left.

    Only `--platform`, `--sysroot` and a bare root may stand for a machine of another architecture.
    """
    host = in_root(target.host, variables_of(image, target.options))
    host = replace(host, closed_devices=())  # Its user and its groups are not this process's.
    if image.kind is not ImageKind.ROOT and not target.options.platform:
        host = replace(host, machine=target.host.machine)
    options = replace(target.options, sysroot=image.name)
    return Target(host, options, target.caches, target.host)


def variables_of(image: Image, options: Options) -> Mapping[str, str]:
    variables = dict(with_settings({"PATH": _DEFAULT_PATH, **image.env}, options))
    if path := variables.get("LD_LIBRARY_PATH"):
        # A relative or empty entry is taken from the working directory.
        folder = image.working_dir.rstrip("/")
        entries = (
            each if each[:1] in ("/", "$") or not (each or folder) else f"{folder}/{each or '.'}"
            for each in path.split(":")
        )
        variables["LD_LIBRARY_PATH"] = ":".join(entries)
    return variables


def python_of(image: Image, options: Options, caches: Caches) -> Interpreter | None:
    """The one that the image's PATH gives."""
    return Contents(image, caches.store, variables_of(image, options), None).python


def contents_of(path: str, options: Options, caches: Caches) -> Contents:
    """`path` is as the user gave it."""
    assert caches.image
    image = caches.image._replace(name=path)
    contents = Contents(image, caches.store, variables_of(image, options), options.python)
    if options.imports:
        contents.read_python()
    else:
        contents.read_all()
    return contents
