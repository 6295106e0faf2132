"""The flags of `check`, which other commands share."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.model.options import Options

if TYPE_CHECKING:
    import argparse


class Flag(NamedTuple):
    """A command-line flag that sets one field of `Options`."""

    name: str
    field: str
    value: str | None
    """What the help calls its value; None for a switch."""
    help: str
    repeatable: bool = False


FLAGS = {
    "what is judged": (
        Flag("import", "imports", "MODULE", "judge only what importing MODULE loads", True),
        Flag(
            "python",
            "python",
            "EXE",
            "the interpreter, read and not run; default: the build's own, else this one",
        ),
        Flag("library-path", "library_path", "DIRS", "in place of LD_LIBRARY_PATH"),
        Flag("sysroot", "sysroot", "DIR", "another root file system, such as an unpacked image"),
    ),
    "the host": (
        Flag(
            "host",
            "hosts",
            "FILE",
            "a saved profile, a folder of them, or `nixos`, in place of this machine",
            True,
        ),
        Flag("cpu", "cpu", "LEVEL|NAME", "the CPU: x86-64-v2, haswell, ..."),
        Flag("driver", "driver", "VERSION|none", "NVIDIA's driver: 580.65.06"),
        Flag("gpu", "gpus", "GPU", "a GPU: sm_86, 8.6 or a name such as H100", True),
        Flag("require-gpu", "require_gpu", None, "no usable driver or GPU is an error"),
    ),
    "what the build is meant to be": (
        Flag("expect", "expect", "FLAVOUR", "cuda, cuda=12.8, rocm or cpu"),
        Flag("expect-arch", "expect_arch", "LIST", "GPU architectures that it must support"),
        Flag("min-cpu", "min_cpu", "LEVEL", "a CPU level that it is known to need"),
    ),
    "what fails the check": (
        Flag("strict", "strict", None, "warnings fail too"),
        Flag(
            "ignore",
            "ignore",
            "RULE[:GLOB]",
            "drop a rule's findings, or those whose file or subject matches GLOB",
            True,
        ),
        Flag("baseline", "baseline", "FILE", "accept the findings that FILE records"),
        Flag("write-baseline", "write_baseline", "FILE", "record and accept today's findings"),
    ),
}
ALL_FLAGS = tuple(flag for group in FLAGS.values() for flag in group)
LOADING_FLAGS = ("python", "library-path", "sysroot", "host", "cpu", "driver")
"""Those that decide which file the loader finds."""


def add_check_flags(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    """Adds all the flags, or `only` those named: ("python", "library-path")."""
    from argparse import BooleanOptionalAction

    for title, flags in FLAGS.items():
        group = parser.add_argument_group(title)
        for flag in flags:
            if only is not None and flag.name not in only:
                continue
            name = f"--{flag.name}"
            if flag.value is None:
                action = BooleanOptionalAction
                group.add_argument(name, dest=flag.field, action=action, help=flag.help)
            else:
                group.add_argument(
                    name,
                    dest=flag.field,
                    metavar=flag.value,
                    action="append" if flag.repeatable else "store",
                    help=flag.help + (" (repeatable)" if flag.repeatable else ""),
                )
    parser.add_argument(
        "--no-config", action="store_true", help="do not read [tool.gpuprobe] in ./pyproject.toml"
    )


def options_from(arguments: argparse.Namespace) -> Options:
    given = {}
    for flag in ALL_FLAGS:
        value = getattr(arguments, flag.field, None)
        if value is not None:
            given[flag.field] = tuple(value) if flag.repeatable else value
    return Options(**given)  # type: ignore[arg-type]
