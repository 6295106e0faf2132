"""`gpuprobe fix`."""

import argparse

from gpuprobe.api.fix import run_fix
from gpuprobe.cli.check import default_path
from gpuprobe.cli.flags import add_check_flags, options_from
from gpuprobe.cli.output import Writers, add_output_flags, emit_result
from gpuprobe.cli.progress import progress_line
from gpuprobe.report.plan import as_script, as_text, document

_WRITERS: Writers = {"text": as_text, "sh": as_script, "json": document}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] [PATH]"
    parser.epilog = (
        "To apply the plan, save it, read it, and then source it:\n"
        "  gpuprobe fix .venv --format sh -o fix.sh\n"
        "  . ./fix.sh\n\n"
        "exit status: 0 every error has a step, 1 some have none, 2 it could not check"
    )
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="as for `check`; default: the active environment"
    )
    parser.add_argument(
        "--online",
        action="store_true",
        help="fetch the wheels that a step would install, and check again with them; where no "
        "suitable release is known, try several",
    )
    add_check_flags(parser)
    add_output_flags(parser, tuple(_WRITERS), findings=True)


def run(arguments: argparse.Namespace) -> int:
    path = default_path(arguments) if arguments.path is None else arguments.path
    with progress_line() as progress:
        plan = run_fix(path, options_from(arguments), progress, arguments.online)
    emit_result(plan, _WRITERS, arguments)
    return int(bool(plan.remaining))
