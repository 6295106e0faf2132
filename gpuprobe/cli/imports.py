"""`gpuprobe imports`."""

import argparse
import sys
from dataclasses import replace

from gpuprobe.api.active import active_environment
from gpuprobe.api.imports import DEFAULT_TIMEOUT, active_python, run_imports_check
from gpuprobe.cli.flags import add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags, emit_report, remark
from gpuprobe.cli.progress import progress_line
from gpuprobe.cli.pyproject import is_setting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] [MODULE...]"
    parser.epilog = (
        "This runs the modules' code, and the interpreter that --python names (default: "
        "gpuprobe's where that has the modules, else the active environment's).\n\n"
        "example:\n  gpuprobe imports torch --python .venv/bin/python\n\n"
        "exit status: 0 no error, 1 errors, 2 it could not check"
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
    parser.add_argument(
        "--undecided",
        action="store_true",
        help="import only the modules that the static check could not decide, and settle those "
        "warnings; with no MODULE, every installed package is checked",
    )
    add_check_flags(parser)
    add_output_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.modules and is_setting(arguments, "--import"):
        arguments.imports = None  # What is typed wins.
    modules, timeout, undecided = arguments.modules, arguments.timeout, arguments.undecided
    options = options_from(arguments)
    if options.python is None and options.sysroot is None and (active := active_environment()):
        if python := active_python(active, modules, options, timeout, undecided):
            options = replace(options, python=python)
            remark(f"using the active environment's Python, {python}", arguments)
        else:
            remark(f"using its own Python, {sys.executable}; --python names another", arguments)
    with progress_line(after=0) as progress:
        report = run_imports_check(
            modules, options, timeout, arguments.driver_stubs, progress, undecided
        )
    if undecided and not report.imports and not any(each.error for each in report.paths):
        remark("nothing is undecided, so nothing was imported", arguments)
    return emit_report(report, arguments)
