"""Refuses bad options before any work is done."""

from __future__ import annotations

from collections.abc import Iterable

from gpuprobe.host.roots import with_settings
from gpuprobe.images.forms import refuse_password
from gpuprobe.model.errors import InputError
from gpuprobe.model.options import Options
from gpuprobe.resolve import cpu
from gpuprobe.resolve.gpu import facts as cuda


def validate(options: Options, paths: Iterable[str] = ()) -> None:
    """Raises `InputError`."""
    for path in paths:
        refuse_password(path)
    cpu.stated_floor(options)
    cuda.validate_options(options)
    if options.platform is not None:
        from gpuprobe.images.platforms import Platform

        Platform.parse(options.platform)
    if options.runtime is not None:
        from gpuprobe.model.container import Runtime

        Runtime.parse(options.runtime)
    with_settings({}, options)
    for name in options.imports:
        if not is_module_name(name):
            raise InputError(f"--import {name!r}: not a module name")


def is_module_name(name: str) -> bool:
    """importlib takes more than identifiers: setuptools-stubs, 2to3. A path or a flag is a slip."""
    parts = (f"_{part}".replace("-", "_").replace("+", "_") for part in name.split("."))
    return all(part != "_" and part.isidentifier() for part in parts) and name[0] != "-"
