"""`gpuprobe why`."""

import argparse
from dataclasses import asdict
from functools import partial

from gpuprobe.api.inquiry import why
from gpuprobe.cli.flags import LOADING_FLAGS, add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags, emit_result
from gpuprobe.cli.settings import set_fleet_aside
from gpuprobe.report.inquiry import symbols_text
from gpuprobe.report.json import enveloped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] SYMBOL PATH..."
    parser.epilog = (
        "example:\n"
        "  gpuprobe why c10::cuda::SetDevice .venv\n"
        "\nexit status: 0 some symbol matches, 1 none does, 2 it could not look"
    )
    parser.add_argument("symbol", metavar="SYMBOL", help="mangled, demangled, or a part of either")
    parser.add_argument("paths", nargs="+", metavar="PATH", help="a build, as for check")
    add_check_flags(parser, ("import", *LOADING_FLAGS))
    add_output_flags(parser, ("text", "json"))


def run(arguments: argparse.Namespace) -> int:
    set_fleet_aside(arguments)
    symbols = why(arguments.symbol, *arguments.paths, **asdict(options_from(arguments)))
    text = partial(symbols_text, asked=arguments.symbol)
    emit_result(symbols, {"text": text, "json": partial(enveloped, "symbols")}, arguments)
    return 0 if symbols else 1
