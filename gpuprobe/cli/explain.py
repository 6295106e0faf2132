"""`gpuprobe explain`."""

import argparse
import sys
from collections.abc import Sequence
from functools import partial

from gpuprobe.api.explain import explain, explain_log, rules
from gpuprobe.cli.output import Writers, add_output_flags, emit_result
from gpuprobe.cli.streams import is_terminal, tell
from gpuprobe.model.errors import InputError
from gpuprobe.model.explanation import Diagnosis
from gpuprobe.report.diagnoses import diagnoses_text
from gpuprobe.report.escape import code_block
from gpuprobe.report.json import enveloped
from gpuprobe.report.rules import index_text, page_markdown, rule_markdown, rule_text

_rules_json = partial(enveloped, "rules")
_ALL_RULES: Writers = {"text": index_text, "json": _rules_json, "markdown": page_markdown}
_ONE_RULE: Writers = {
    "text": rule_text,
    "json": lambda rule: _rules_json([rule]),
    "markdown": rule_markdown,
}
_DIAGNOSES: Writers = {
    "text": diagnoses_text,
    "json": partial(enveloped, "diagnoses"),
    "markdown": lambda diagnoses: code_block(diagnoses_text(diagnoses)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "examples:\n"
        "  gpuprobe explain undefined-symbol\n"
        "  python -c 'import torch' 2>&1 | gpuprobe explain -\n"
        "\nexit status: 0 explained, 1 nothing in the log is recognised, 2 unknown rule"
    )
    parser.add_argument(
        "topic",
        nargs="?",
        metavar="RULE|-",
        help="a rule; `-` for a traceback or build log on stdin; or an error message in quotes. "
        "Without it, the rules are listed",
    )
    add_output_flags(parser, tuple(_ALL_RULES))


def run(arguments: argparse.Namespace) -> int:
    topic = arguments.topic
    if topic is None:
        emit_result(rules(), _ALL_RULES, arguments)
    elif topic == "-" or " " in topic.strip():
        diagnoses = _read_stdin() if topic == "-" else explain_log(topic)
        emit_result(diagnoses, _DIAGNOSES, arguments)
        return 0 if diagnoses else 1
    else:
        emit_result(explain(topic), _ONE_RULE, arguments)
    return 0


def _read_stdin() -> Sequence[Diagnosis]:
    if sys.stdin is None:
        raise InputError("standard input is closed")
    if is_terminal(sys.stdin):
        tell("Paste the error, then press Ctrl-D.")
        return explain_log(b"".join(sys.stdin.buffer))  # By lines, so that one Ctrl-D ends it.
    try:
        return explain_log(sys.stdin.buffer)
    except OSError as error:
        raise InputError(f"cannot read standard input: {error.strerror}") from None
