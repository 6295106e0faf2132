"""`gpuprobe tree`."""

import argparse
from dataclasses import asdict
from functools import partial

from gpuprobe.api.inquiry import tree
from gpuprobe.cli.flags import LOADING_FLAGS, add_check_flags, options_from
from gpuprobe.cli.output import add_output_flags, emit_result
from gpuprobe.cli.settings import set_fleet_aside
from gpuprobe.report.inquiry import tree_text
from gpuprobe.report.json import enveloped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAG...] FILE"
    parser.epilog = (
        "example:\n"
        "  gpuprobe tree result/lib/libkernels.so\n"
        "\nexit status: 0 every library is found, 1 one is not, 2 it could not look"
    )
    parser.add_argument("file", metavar="FILE", help="a program, library or extension module")
    parser.add_argument(
        "--all", action="store_true", help="also show a library wherever it is needed again"
    )
    add_check_flags(parser, LOADING_FLAGS)
    add_output_flags(parser, ("text", "json"))


def run(arguments: argparse.Namespace) -> int:
    set_fleet_aside(arguments)
    root = tree(arguments.file, **asdict(options_from(arguments)))
    text = partial(tree_text, repeats=arguments.all)
    emit_result(root, {"text": text, "json": partial(enveloped, "tree")}, arguments)
    return 0 if root.complete else 1
