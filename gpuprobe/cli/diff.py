"""`gpuprobe diff`."""

import argparse
from functools import partial

from gpuprobe.api.diff import demangle, run_diff
from gpuprobe.cli.flags import IMAGE_FLAGS, add_check_flags, options_from
from gpuprobe.cli.output import Writers, add_output_flags, emit_result
from gpuprobe.cli.progress import progress_line
from gpuprobe.report.difference import as_markdown, as_text, document

_WRITERS: Writers = {"text": as_text, "json": document, "markdown": as_markdown}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] OLD NEW"
    parser.epilog = (
        "Store hashes and folder names are ignored.\n\n"
        "example:\n  gpuprobe diff old.whl new.whl\n\n"
        "exit status: 1 NEW needs more or supports less, else 0; 2 it could not compare"
    )
    parser.add_argument(
        "old", metavar="OLD", help="a build, or what `requires --format json` saved"
    )
    parser.add_argument("new", metavar="NEW", help="likewise")
    add_check_flags(parser, only=("import", "python", *IMAGE_FLAGS))
    add_output_flags(parser, tuple(_WRITERS))


def run(arguments: argparse.Namespace) -> int:
    with progress_line() as progress:
        found = run_diff(arguments.old, arguments.new, options_from(arguments), progress)
    writers = {name: partial(write, demangle=demangle) for name, write in _WRITERS.items()}
    emit_result(found, writers, arguments)
    return int(found.worse)
