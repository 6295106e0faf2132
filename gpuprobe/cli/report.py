"""`gpuprobe report`."""

import argparse

from gpuprobe.api.bug_report import gather_bug_report
from gpuprobe.cli.flags import IMAGE_FLAGS, add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags, emit
from gpuprobe.cli.progress import progress_line
from gpuprobe.cli.streams import complain
from gpuprobe.report.bug_report import render_bug_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] [PATH]"
    parser.epilog = (
        "It prints no user or host name, and only the variables that bear on loading or the GPU."
        "\n\n"
        "exit status: 0 no error, 1 errors, 2 it could not check"
    )
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="as for `check`; default: the active environment"
    )
    flags = ("import", "python", "library-path", "require-gpu", "runtime", *IMAGE_FLAGS)
    add_check_flags(parser, only=flags)
    add_output_flags(parser, ("markdown",))


def run(arguments: argparse.Namespace) -> int:
    with progress_line() as progress:
        gathered = gather_bug_report(arguments.path, options_from(arguments), progress)
    if problem := gathered.report.paths[0].error:
        complain(problem)
    emit(render_bug_report(gathered), arguments)
    return gathered.report.verdict.exit_code
