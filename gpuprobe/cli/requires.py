"""`gpuprobe requires`."""

import argparse

from gpuprobe.api.requires import requirements_document, run_requires
from gpuprobe.cli.flags import IMAGE_FLAGS, add_check_flags, options_from
from gpuprobe.cli.output import Writers, add_output_flags, emit_result
from gpuprobe.cli.progress import progress_line
from gpuprobe.report.nix import requirements_nix
from gpuprobe.report.requirements import as_markdown, as_text

_WRITERS: Writers = {
    "text": as_text,
    "json": requirements_document,
    "nix": requirements_nix,
    "markdown": as_markdown,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] PATH..."
    parser.epilog = (
        "The answer is the same whichever machine asks. `check` and `diff` take what "
        "--format json saves in place of the build.\n\n"
        "example:\n  gpuprobe requires .venv --format json -o needs.json\n\n"
        "exit status: 0, or 2 where a path could not be read"
    )
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="as for `check`; the answer covers them all"
    )
    add_check_flags(parser, only=("import", "python", "min-cpu", "require-gpu", *IMAGE_FLAGS))
    add_output_flags(parser, tuple(_WRITERS))


def run(arguments: argparse.Namespace) -> int:
    with progress_line() as progress:
        needs = run_requires(arguments.paths, options_from(arguments), progress)
    emit_result(needs, _WRITERS, arguments)
    return 0
