"""`pylock.toml` (PEP 751), and `uv.lock` by way of it."""

from __future__ import annotations

import os
import tomllib
from collections.abc import Collection
from typing import Any

from gpuprobe.formats.documents import decode
from gpuprobe.fs.user_files import reading
from gpuprobe.index.uv import Uv, UvError
from gpuprobe.model.errors import InputError
from gpuprobe.packages.metadata import normal_name


class Lock:
    """Its packages that have wheels. Of a `uv.lock`, those that `uv sync` would install."""

    def __init__(self, path: str, uv: Uv) -> None:
        self.set_aside: dict[str, str] = {}
        folder = os.path.dirname(os.path.abspath(path))
        with reading(path) as data:
            text = _exported(path, uv) if path.lower().endswith(".lock") else decode(data)
            try:
                self._document = tomllib.loads(text)
                listed = self._document["packages"]
                self._packages = [each for each in listed if self._has_wheel(each, folder)]
            except tomllib.TOMLDecodeError as error:
                raise InputError(f"is not valid TOML: {error}") from None
            except (KeyError, TypeError, AttributeError):
                raise InputError("is not a lock file: it needs [[packages]] with names") from None

    def arguments(self, uv: Uv, without: Collection[str]) -> list[str]:
        """For `uv pip install`."""
        import tomli_w

        kept = [each for each in self._packages if normal_name(each["name"]) not in without]
        return ["-r", uv.write("pylock.toml", tomli_w.dumps({**self._document, "packages": kept}))]

    def _has_wheel(self, package: dict[str, Any], folder: str) -> bool:
        """Its paths are made absolute, since uv reads a copy."""
        name, archive = normal_name(package["name"]), package.get("archive", {})
        for file in (archive, *package.get("wheels", ())):
            if "path" in file:
                file["path"] = os.path.join(folder, file["path"])
        source = package.keys() & {"directory", "vcs"}
        location = archive.get("path", archive.get("url", "")).partition("?")[0]
        if source or not (package.get("wheels") or location.endswith(".whl")):
            self.set_aside[name] = "it is source code, not a wheel"
            return False
        return True


def _exported(path: str, uv: Uv) -> str:
    folder, name = os.path.split(os.path.abspath(path))
    if name != "uv.lock":
        raise InputError("uv reads it only under the name uv.lock")
    flags = ("--frozen", "--no-build", "--format", "pylock.toml", "--directory", folder)
    try:
        return uv.run("reading uv.lock", "export", *flags)
    except UvError as error:
        raise InputError(str(error)) from None
