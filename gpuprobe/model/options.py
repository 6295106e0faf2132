"""What the user asked of a check."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Options:
    """The flags of `gpuprobe check`, spelled as the user typed their values."""

    imports: Sequence[str] = ()
    python: str | None = None
    library_path: str | None = None
    """In place of LD_LIBRARY_PATH; "" for none."""
    sysroot: str | None = None
    hosts: Sequence[str] = ()
    cpu: str | None = None
    driver: str | None = None
    gpus: Sequence[str] = ()
    require_gpu: bool = False
    expect: str | None = None
    expect_arch: str | None = None
    min_cpu: str | None = None
    strict: bool = False
    ignore: Sequence[str] = ()
    baseline: str | None = None
    write_baseline: str | None = None
    page_size: str | int | None = None
    platform: str | None = None
    env: Sequence[str] = ()
    """Each is NAME=VALUE."""
    runtime: str | None = None

    @classmethod
    def of(cls, **fields: Any) -> Options:
        """From what programs pass: path objects, and one string where a list is meant."""

        def plain(value: Any) -> Any:
            return os.fspath(value) if isinstance(value, os.PathLike) else value

        for name, value in fields.items():
            if name in ("imports", "hosts", "gpus", "ignore", "env"):
                one = isinstance(value, str | os.PathLike)
                fields[name] = tuple(map(plain, [value] if one else value))
        return cls(**{name: plain(value) for name, value in fields.items()})
