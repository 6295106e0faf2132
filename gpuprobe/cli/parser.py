"""argparse, with errors of one line and no exit of its own."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from gpuprobe.cli.streams import show
from gpuprobe.model.errors import InputError
from gpuprobe.model.phrases import suggestion


class HelpShown(Exception):
    """The help was shown, and nothing is left to do."""


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Without a width, argparse imports shutil and its compressors on every start.
    return argparse.RawDescriptionHelpFormatter(prog, max_help_position=28, width=96)


class Parser(argparse.ArgumentParser):
    """One command's parser, which raises where argparse would exit."""

    def __init__(self, prog: str, description: str) -> None:
        # An abbreviation in a script would break when a later release adds a flag.
        super().__init__(
            prog=prog, description=description, allow_abbrev=False, formatter_class=_formatter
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
