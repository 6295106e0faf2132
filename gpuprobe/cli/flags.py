"""The flags of `check`, which other commands share."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from gpuprobe.model.options import Options

if TYPE_CHECKING:
    import argparse

_PLURAL_FIELDS = {"import": "imports", "host": "hosts", "gpu": "gpus"}


class Flag(NamedTuple):
    """A command-line flag that sets one field of `Options`."""

    name: str
    value: str | None
    """What the help calls its value; None for a switch."""
    help: str
    repeatable: bool = False

    @property
    def field(self) -> str:
        """Its name in `Options`."""
        return _PLURAL_FIELDS.get(self.name) or self.name.replace("-", "_")


FLAGS = {
    "what is judged": (
        Flag("import", "MODULE", "judge only what importing MODULE loads", True),
        Flag(
            "python",
            "EXE",
            "the interpreter, read and not run; default: the build's own, else this one",
        ),
        Flag("library-path", "DIRS", "use DIRS in place of LD_LIBRARY_PATH"),
        Flag("env", "NAME=VALUE", "add a variable to those of the image or the shell", True),
        Flag("sysroot", "DIR|IMAGE", "another root file system: a folder or an image"),
        Flag("platform", "OS/ARCH", "which image of an index: linux/arm64; default: the host's"),
        Flag(
            "runtime",
            "NAME",
            "what gives an image its driver: cdi, legacy, gke, apptainer or enroot",
        ),
    ),
    "the host": (
        Flag(
            "host",
            "FILE",
            "another machine: what `host --format json` saved, a folder of those, "
            "`kubectl get nodes -o json`, or `nixos`; - is stdin",
            True,
        ),
        Flag("cpu", "LEVEL|NAME", "the CPU: x86-64-v2, haswell, cortex-a72 or the like"),
        Flag("page-size", "SIZE", "an Arm host's pages: 4K, 16K or 64K"),
        Flag("driver", "VERSION|none", "NVIDIA's driver: 580.65.06"),
        Flag("gpu", "GPU", "a GPU: sm_86, 8.6, gfx942, or a name such as H100 or MI300X", True),
        Flag("require-gpu", None, "no usable driver or GPU is an error"),
    ),
    "what the build is meant to be": (
        Flag("expect", "FLAVOUR", "cuda, cuda=12.8, rocm or cpu"),
        Flag("expect-arch", "LIST", "GPU architectures that it must support"),
        Flag("min-cpu", "LEVEL", "a CPU level that it is known to need"),
    ),
    "what fails the check": (
        Flag("strict", None, "warnings fail too"),
        Flag(
            "ignore",
            "RULE[:GLOB]",
            "drop a rule's findings, or those whose file or subject matches GLOB",
            True,
        ),
        Flag("baseline", "FILE", "accept the findings that FILE records"),
        Flag("write-baseline", "FILE", "record and accept today's findings"),
    ),
}
ALL_FLAGS = tuple(flag for group in FLAGS.values() for flag in group)
IMAGE_FLAGS = ("env", "platform")
LOADING_FLAGS = (
    "python",
    "library-path",
    *IMAGE_FLAGS,
    "runtime",
    "sysroot",
    "host",
    "cpu",
    "page-size",
    "driver",
)
"""Those that decide which file the loader finds."""


def add_check_flags(parser: argparse.ArgumentParser, only: Collection[str] | None = None) -> None:
    """Adds all the flags, or `only` those named: ("python", "library-path")."""
    from argparse import BooleanOptionalAction

    for title, flags in FLAGS.items():
        group = parser.add_argument_group(title)
        for flag in (each for each in flags if only is None or each.name in only):
            add = partial(group.add_argument, f"--{flag.name}", dest=flag.field)
            if flag.value is None:
                add(action=BooleanOptionalAction, help=flag.help)
            elif flag.repeatable:
                add(action="append", metavar=flag.value, help=f"{flag.help} (repeatable)")
            else:
                add(metavar=flag.value, help=flag.help)
    parser.add_argument(
        "--no-config", action="store_true", help="do not read [tool.gpuprobe] in ./pyproject.toml"
    )


def options_from(arguments: argparse.Namespace) -> Options:
    given = {flag.field: getattr(arguments, flag.field, None) for flag in ALL_FLAGS}
    return Options.of(**{field: value for field, value in given.items() if value is not None})
