"""`gpuprobe host`."""

import argparse

from gpuprobe.api.host import SMOKE_SECONDS, host_profile, probe_host, run_host_check
from gpuprobe.cli.flags import add_check_flags, options_from
from gpuprobe.cli.output import Writers, add_output_flags, emit_report, emit_result
from gpuprobe.cli.pyproject import is_setting
from gpuprobe.model.errors import InputError
from gpuprobe.report.formats import FORMATS
from gpuprobe.report.host import as_markdown, as_text
from gpuprobe.report.nix import host_nix

_WRITERS: Writers = {
    "text": as_text,
    "json": host_profile,
    "markdown": as_markdown,
    "nix": host_nix,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--check] [--smoke] [FLAG...]"
    parser.epilog = (
        "By itself it describes this machine: --format json is the profile that `check --host` "
        "takes, and --format nix the settings of a Nix builder.\n\n"
        "examples:\n"
        "  gpuprobe host --format json -o node.json\n"
        "  gpuprobe host --check --smoke\n\n"
        "exit status: 0 no error, 1 errors (with --check or --smoke), 2 it could not check"
    )
    group = parser.add_argument_group("checks of this machine")
    group.add_argument(
        "--check",
        action="store_true",
        help="check that the driver, nvcc and the C++ compiler work together",
    )
    group.add_argument(
        "--toolkit", metavar="DIR", help="the CUDA toolkit; default: CUDA_HOME, else nvcc's on PATH"
    )
    group.add_argument("--smoke", action="store_true", help="run one small kernel on each GPU")
    group.add_argument(
        "--timeout",
        type=float,
        default=SMOKE_SECONDS,
        metavar="SECONDS",
        help=f"for each GPU's smoke test; default: {SMOKE_SECONDS:g}",
    )
    add_check_flags(parser, only=("require-gpu", "strict", "ignore", "baseline", "write-baseline"))
    add_output_flags(parser, (*FORMATS, "nix"), findings=True)


def run(arguments: argparse.Namespace) -> int:
    if arguments.check or arguments.smoke:
        if arguments.format not in FORMATS:
            raise InputError("--format nix describes the machine; leave out --check and --smoke")
        options = options_from(arguments)
        report = run_host_check(
            options, arguments.toolkit, arguments.check, arguments.smoke, arguments.timeout
        )
        return emit_report(report, arguments)
    _refuse_flags_of_a_check(arguments)
    emit_result(probe_host(arguments.toolkit), _WRITERS, arguments)
    return 0


def _refuse_flags_of_a_check(arguments: argparse.Namespace) -> None:
    """`gpuprobe host --require-gpu` must not pass for having checked nothing."""
    if arguments.format not in _WRITERS:
        raise InputError(f"--format {arguments.format} is for findings; add --check or --smoke")
    for flag in ("--require-gpu", "--strict", "--write-baseline"):
        if getattr(arguments, flag[2:].replace("-", "_")) and not is_setting(arguments, flag):
            raise InputError(f"{flag} is for a check of the machine; add --check or --smoke")
