"""`gpuprobe check`."""

from __future__ import annotations

import os
from dataclasses import replace
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

from gpuprobe.api.check import is_saved, run_check
from gpuprobe.cli.flags import ALL_FLAGS, add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags, emit_report, remark
from gpuprobe.cli.progress import progress_line
from gpuprobe.cli.pyproject import is_setting
from gpuprobe.model.errors import InputError
from gpuprobe.model.finding import NotChecked
from gpuprobe.model.report import Report

if TYPE_CHECKING:
    import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] [PATH...]"
    parser.epilog = (
        "examples:\n"
        "  gpuprobe check .venv --import torch\n"
        "  gpuprobe check .venv --gpu H100 --driver 580.65.06\n"
        "  gpuprobe check dist/*.whl --cpu x86-64-v2 --strict\n\n"
        "exit status: 0 no error (under --strict, no warning either), 1 errors, "
        "2 it could not check"
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a Nix result, a venv, a conda environment, a prefix, site-packages, a folder, a "
        "wheel, one file, an image or docker://REFERENCE, a requirements.txt, pylock.toml or "
        "uv.lock, or what `requires --format json` saved; each has its own verdict; "
        "default: the active environment",
    )
    parser.add_argument(
        "--skip-unsupported",
        action="store_true",
        help="list a PATH of a kind that gpuprobe does not check, such as a build for Windows, as "
        "not checked, and do not exit 2 for it",
    )
    add_check_flags(parser)
    add_output_flags(parser)


def plain_arguments(words: list[str]) -> argparse.Namespace | None:
    """What the parser makes of paths and of `--flag VALUE`; None for anything else.

    Importing and building a parser takes a twentieth of a small check.
    """
    flags = {f"--{each.name}": each for each in ALL_FLAGS if each.value}
    given: dict[str, Any] = {"paths": [], "format": "text", "output": None}
    pending = iter(words)
    for word in pending:
        if not word.startswith("-"):
            given["paths"].append(word)
        elif (flag := flags.get(word)) and not (value := next(pending, "-")).startswith("-"):
            given[flag.field] = [*given.get(flag.field, ()), value] if flag.repeatable else value
        else:
            return None
    return cast("argparse.Namespace", SimpleNamespace(**given)) if given["paths"] else None


def run(arguments: argparse.Namespace) -> int:
    arguments.paths = arguments.paths or [default_path(arguments)]
    if is_setting(arguments, "--import") and all(map(is_saved, arguments.paths)):
        arguments.imports = None  # `requires` took that setting when it saved them.
    options = options_from(arguments)
    with progress_line() as progress:
        report = run_check(arguments.paths, options, progress=progress)
    # An expectation and a new baseline must cover every path.
    whole = options.expect or options.expect_arch or options.write_baseline
    if getattr(arguments, "skip_unsupported", False) and not whole:
        report = _skip_unsupported(report)
    return emit_report(report, arguments)


def default_path(arguments: argparse.Namespace) -> str:
    """The active environment, unless a flag speaks of another."""
    from gpuprobe.api.active import active_environment

    active, python = active_environment(), arguments.python or ""
    if active is None:
        raise InputError("give a PATH to check: no venv or conda environment is active")
    if arguments.sysroot is not None:
        raise InputError("give a PATH to check in the --sysroot, or / for all of it")
    if "/" in python and not os.path.abspath(python).startswith(os.path.join(active, "")):
        raise InputError(f"give a PATH to check: {python} is not in the active environment")
    remark(f"checking the active environment, {active}", arguments)
    return active


def _skip_unsupported(report: Report) -> Report:
    gaps = (
        NotChecked("a skipped path", each.error or "") for each in report.paths if each.unsupported
    )
    kept = tuple(each for each in report.paths if not each.unsupported)
    return replace(report, paths=kept, not_checked=(*report.not_checked, *gaps))
