"""`gpuprobe imports`."""

import argparse

from gpuprobe.api.imports import DEFAULT_TIMEOUT, run_imports_check
from gpuprobe.cli.flags import add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags, emit_report
from gpuprobe.cli.progress import progress_line
from gpuprobe.cli.pyproject import is_setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] [MODULE...]"
    parser.epilog = (
        "This runs the modules' code, and the interpreter that --python names (default: "
        "gpuprobe's).\nexit status: 0 no error, 1 errors, 2 it could not check"
    )
    parser.add_argument(
        "modules",
        nargs="*",
        metavar="MODULE",
        help="imported in order, in one process; with none, the interpreter's site-packages and "
        "PYTHONPATH get the static check alone",
    )
    group = parser.add_argument_group("the real import")
    group.add_argument(
        "--timeout",
        type=float,
        default=DEFAULT_TIMEOUT,
        metavar="SECONDS",
        help=f"for each module; default: {DEFAULT_TIMEOUT:g}",
    )
    group.add_argument(
        "--driver-stubs", metavar="DIR", help="import against the toolkit's stub libcuda.so in DIR"
    )
    add_check_flags(parser)
    add_output_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.modules and is_setting(arguments, "--import"):
        arguments.imports = None  # What is typed wins.
    with progress_line(after=0) as progress:
        report = run_imports_check(
            arguments.modules,
            options_from(arguments),
            arguments.timeout,
            arguments.driver_stubs,
            progress,
        )
    return emit_report(report, arguments)
