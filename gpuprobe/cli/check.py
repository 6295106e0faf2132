"""`gpuprobe check`."""

from __future__ import annotations

from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

from gpuprobe.api.check import all_saved, run_check
from gpuprobe.cli.flags import add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags, emit_report
from gpuprobe.cli.progress import progress_line
from gpuprobe.cli.pyproject import is_setting

if TYPE_CHECKING:
    import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] PATH..."
    parser.epilog = (
        "exit status: 0 no error (under --strict, no warning either), 1 errors, "
        "2 it could not check"
    )
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH",
        help="a Nix result, a venv, a conda environment, a prefix, site-packages, a folder, a "
        "wheel, one file, or what `requires --format json` saved; each has its own verdict",
    )
    add_check_flags(parser)
    add_output_flags(parser)


def without_flags(paths: list[str]) -> argparse.Namespace:
    """What the parser makes of paths alone. Importing and building one takes milliseconds."""
    return cast("argparse.Namespace", SimpleNamespace(paths=paths, format="text", output=None))


def run(arguments: argparse.Namespace) -> int:
    if is_setting(arguments, "--import") and all_saved(arguments.paths):
        arguments.imports = None  # `requires` took that setting when it saved them.
    with progress_line() as progress:
        report = run_check(arguments.paths, options_from(arguments), progress=progress)
    return emit_report(report, arguments)
