"""`--format` and `--output`: where a command's result goes, and in what form."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gpuprobe.cli.streams import complain, show, style_of, tell
from gpuprobe.fs.local import LOCAL
from gpuprobe.model.errors import InputError
from gpuprobe.model.report import Report
from gpuprobe.report.formats import FORMATS, render
from gpuprobe.report.style import Style, Verbosity
from gpuprobe.report.summary import summary_text

if TYPE_CHECKING:
    import argparse

Writers = Mapping[str, Callable[..., Any]]
"""A function of the result for each format. That of "text" also takes `style`, and that of "json"
gives the document."""
_LEVELS = {
    Verbosity.QUIET: "show only errors, warnings and the verdict",
    Verbosity.VERBOSE: "show every note in full",
}


def add_output_flags(
    parser: argparse.ArgumentParser, formats: Sequence[str] = FORMATS, *, findings: bool = False
) -> None:
    """The first format is the default. Leave `formats` out in a command that emits a `Report`.

    Such a command has --quiet and --verbose, and so has one that shows `findings` otherwise.
    """
    group = parser.add_argument_group("output")
    group.add_argument(
        "--format",
        choices=formats,
        default=formats[0],
        type=str.lower,
        metavar="FORMAT",
        help=f"{', '.join(formats)}; default: {formats[0]}",
    )
    group.add_argument(
        "-o", "--output", metavar="FILE", type=_destination, help="write to FILE, not to stdout"
    )
    if formats is FORMATS:
        group.add_argument(
            "--also-write",
            metavar="FORMAT=FILE",
            type=_copy,
            action="append",
            help="write the same report in another format too; repeatable",
        )
    parser.set_defaults(writes_report=formats is FORMATS)
    for level, summary in _LEVELS.items() if findings or formats is FORMATS else ():
        names = f"-{level[0]}", f"--{level}"
        group.add_argument(
            *names, action="store_const", const=level, dest="verbosity", help=summary
        )


def _style(arguments: argparse.Namespace) -> Style:
    verbosity = getattr(arguments, "verbosity", None) or Verbosity.NORMAL
    return style_of(None if arguments.output else sys.stdout)._replace(verbosity=verbosity)


def remark(line: str, arguments: argparse.Namespace) -> None:
    """Says on standard error what the run has chosen to do, unless it is to be quiet."""
    if not _style(arguments).quiet:
        tell(f"gpuprobe: {line}")


def emit(text: str, arguments: argparse.Namespace) -> None:
    """Writes a command's whole result to `--output`, or else to standard output."""
    _write(text, arguments.output, arguments)


def _write(text: str, path: str | None, arguments: argparse.Namespace) -> None:
    if text and not text.endswith("\n"):
        text += "\n"
    if path:
        from gpuprobe.fs.user_files import write_atomically

        _refuse_to_replace_input(path, arguments)
        write_atomically(path, text)
    else:
        show(text)


def emit_result(result: object, writers: Writers, arguments: argparse.Namespace) -> None:
    """Writes a result that is no `Report` in the chosen format."""
    write = writers[arguments.format]
    if arguments.format == "json":
        from gpuprobe.report.json import json_text

        emit(json_text(write(result)), arguments)
    elif arguments.format == "text":
        emit(write(result, style=_style(arguments)), arguments)
    else:
        emit(write(result), arguments)


def emit_report(report: Report, arguments: argparse.Namespace) -> int:
    """Writes a report in the chosen format, and returns the exit status."""
    unchecked = [path.error for path in report.paths if path.error]
    for problem in unchecked:
        complain(problem)
    said_all = len(report.paths) == len(unchecked) == 1
    if arguments.output or arguments.format != "text" or not said_all:
        emit(render(report, arguments.format, **_style(arguments)._asdict()), arguments)
    for form, path in getattr(arguments, "also_write", None) or ():
        _write(render(report, form, verbosity=_style(arguments).verbosity), path, arguments)
    if arguments.output and not said_all:
        tell(f"{report.verdict.upper()}  {summary_text(report)}; see {arguments.output}")
    return report.verdict.exit_code


def _copy(text: str) -> tuple[str, str]:
    form, _, path = text.partition("=")
    if form.lower() not in FORMATS or not (path and _destination(path)):
        raise InputError(f"--also-write {text}: give FORMAT=FILE, with one of {', '.join(FORMATS)}")
    return form.lower(), path


def _destination(path: str) -> str:
    """Fails before the run, which may be long. "" stands for standard output."""
    if path in ("-", "/dev/stdout"):
        return ""
    from gpuprobe.fs.user_files import ensure_writable

    ensure_writable(path)
    return path


def _refuse_to_replace_input(path: str, arguments: argparse.Namespace) -> None:
    output = LOCAL.real(path)
    for name in ("paths", "path", "file", "old", "new", "hosts", "baseline", "write_baseline"):
        given = getattr(arguments, name, None) or ()
        if output in map(LOCAL.real, [given] if isinstance(given, str) else given):
            raise InputError(f"{path}: the output would replace a file of this run")
