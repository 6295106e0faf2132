"""The formats of a report. Each is the module of its name here, imported when it is used."""

import importlib

from gpuprobe.model.errors import InputError
from gpuprobe.model.report import Report
from gpuprobe.report.style import Style, Verbosity

FORMATS = ("text", "json", "markdown", "sarif", "junit", "github")
# The others are for programs, and always whole.
_FOR_PEOPLE = ("text", "markdown", "github")


def render(
    report: Report,
    format: str = "text",
    *,
    colour: bool = False,
    width: int | None = None,
    verbosity: str = "normal",
) -> str:
    """The report as `gpuprobe check --format` writes it.

    `verbosity` is "quiet", "normal" or "verbose". `colour` and `width` are for text alone.
    """
    if format not in FORMATS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(FORMATS)}")
    if verbosity not in list(Verbosity):
        raise InputError(f"unknown verbosity {verbosity!r}; choose from {', '.join(Verbosity)}")
    style = Style(colour, width) if format == "text" else Style()
    style = style._replace(verbosity=Verbosity(verbosity))
    write = importlib.import_module(f"gpuprobe.report.{format}").render
    text: str = write(report, style) if format in _FOR_PEOPLE else write(report)
    return text
