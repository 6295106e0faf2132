"""What a check says: findings, and what it could not check."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from gpuprobe.model.errors import InputError
from gpuprobe.model.phrases import suggestion


class Rule(StrEnum):
    """A rule's public id."""

    MISSING_LIBRARY = "missing-library"
    UNDEFINED_SYMBOL = "undefined-symbol"
    MISSING_VERSION = "missing-version"
    BAD_ELF = "bad-elf"
    WRONG_ARCHITECTURE = "wrong-architecture"
    PYTHON_ABI = "python-abi"
    WHEEL_TAG = "wheel-tag"
    EXEC_STACK = "exec-stack"
    PAGE_SIZE = "page-size"
    STATIC_TLS = "static-tls"
    LOAD_ORDER = "load-order"
    FILE_CONFLICT = "file-conflict"
    NUMPY_ABI = "numpy-abi"
    UNMET_REQUIREMENT = "unmet-requirement"
    MISSING_MODULE = "missing-module"
    DUPLICATE_RUNTIME = "duplicate-runtime"
    FLAVOUR_MISMATCH = "flavour-mismatch"
    UNEXPECTED_BUILD = "unexpected-build"
    CLOSURE_BLOAT = "closure-bloat"
    CPU_LEVEL = "cpu-level"
    DRIVER_MISSING = "driver-missing"
    DRIVER_TOO_OLD = "driver-too-old"
    DRIVER_MISMATCH = "driver-mismatch"
    DRIVER_UNREACHABLE = "driver-unreachable"
    STUB_DRIVER = "stub-driver"
    GPU_UNSUPPORTED = "gpu-unsupported"
    PTX_TOO_NEW = "ptx-too-new"
    CUDA_MIX = "cuda-mix"
    CUDA_ROCM_MIX = "cuda-rocm-mix"
    COMPONENT_VERSION = "component-version"
    MISSING_TOOLCHAIN = "missing-toolchain"
    IMAGE_REQUIREMENT = "image-requirement"
    HOST_COMPILER = "host-compiler"
    NVCC_BROKEN = "nvcc-broken"
    IMPORT_FAILED = "import-failed"
    SMOKE_FAILED = "smoke-failed"

    @classmethod
    def parse(cls, text: str) -> Rule:
        """An id as people type it. Raises `InputError`."""
        name = text.strip().lower().replace("_", "-")
        if name not in list(cls):
            hint = suggestion(name, cls) or "; `gpuprobe explain` lists the rules"
            raise InputError(f"unknown rule {text[:100]!r}{hint}")
        return cls(name)


class Severity(StrEnum):
    """How grave a finding is."""

    ERROR = "error"
    """This will fail on that host."""
    WARNING = "warning"
    """It fails only if something optional is used, or the evidence is short of proof."""
    NOTE = "note"

    @property
    def rank(self) -> int:
        """0 for the gravest."""
        return ("error", "warning", "note").index(self)


@dataclass(frozen=True)
class Finding:
    """One root cause. Its texts hold scanned names as they are: each format escapes them."""

    rule: Rule
    severity: Severity
    file: str
    """The absolute path of the file at fault, or "" where no file is."""
    subject: str
    """What is missing or wrong: a SONAME, a mangled symbol, a level. It holds no folder."""
    message: str
    """The cause in a sentence that stands alone."""
    fix: str
    details: Mapping[str, Any] = field(default_factory=dict, hash=False)
    """The evidence whole, as JSON values. `files` lists every file affected."""
    evidence: tuple[tuple[str, str], ...] = ()
    """Labelled lines ("needs", "but", "loaded") that the text shows in place of `message`."""
    host: str = "local"
    path: str = ""
    """The checked path, as the user gave it."""
    actions: tuple[Mapping[str, Any], ...] = field(default=(), compare=False)
    """The alternatives that `fix` puts in words, the best first, as JSON values."""


class Topic(StrEnum):
    """A whole area that can go unchecked, such as a column of the table of hosts."""

    MUSL = "loading under musl"
    CPU = "the CPU level"
    DRIVER = "the NVIDIA driver"
    DRIVER_VERSION = "the driver's version"
    GPUS = "GPU architectures"

    def not_checked(self, why: str) -> NotChecked:
        return NotChecked(self.value, why, topic=self)


@dataclass(frozen=True)
class NotChecked:
    """Something that the verdict does not cover."""

    what: str
    why: str
    hosts: tuple[str, ...] = field(default=(), compare=False)
    """The hosts that it holds for; none stands for all. A check leaves this to the run."""
    topic: Topic | None = field(default=None, compare=False)
    """Set where a whole area is left out, and not just a part of one."""


Outcome = Finding | NotChecked
"""What a check yields."""
