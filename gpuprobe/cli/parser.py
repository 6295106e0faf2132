"""argparse, with errors of one line and no exit of its own."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from gpuprobe.cli.streams import help_width, show
from gpuprobe.model.errors import InputError
from gpuprobe.model.phrases import suggestion
from gpuprobe.report.style import Style


class HelpShown(Exception):
    """The help was shown, and nothing is left to do."""


class _Formatter(argparse.HelpFormatter):
    """Wraps as a report does: argparse's own breaks `x86-64-v2` and commands."""

    def __init__(self, prog: str) -> None:
        # Without a width, argparse imports shutil and its compressors on every start.
        super().__init__(prog, max_help_position=26, width=help_width())

    def _split_lines(self, text: str, width: int) -> list[str]:
        return Style(width=width).paragraph(text).splitlines()

    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """Each line is a paragraph, but for an indented one, which is an example."""
        wrap = Style(width=width).paragraph
        return "\n".join(e if e.startswith(" ") else wrap(e, indent) for e in text.splitlines())


class Parser(argparse.ArgumentParser):
    """One command's parser, which raises where argparse would exit."""

    def __init__(self, prog: str, description: str) -> None:
        # An abbreviation in a script would break when a later release adds a flag.
        super().__init__(
            prog=prog, description=description, allow_abbrev=False, formatter_class=_Formatter
        )

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        """Flags may stand between the paths."""
        if "--" in words:  # Before Python 3.12.8, intermixed parsing loses this mark.
            arguments, unknown = self.parse_known_args(words)
        else:
            arguments, unknown = self.parse_known_intermixed_args(words)
        if unknown:
            word = unknown[0].partition("=")[0]
            hint = suggestion(word, self._option_string_actions) if word[:1] == "-" else ""
            if hint:
                raise InputError(f"unknown flag {word}{hint}")
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return arguments

    def action_of(self, flag: str) -> argparse.Action | None:
        return self._option_string_actions.get(flag)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def print_help(self, file: Any = None) -> NoReturn:
        show(self.format_help())
        raise HelpShown
